PYTHON ?= python3
BIN := .venv/bin
CORE := stage bellman solvers certificate
# Tests of other packages that are the ones to reach parts of the core.
CORE_USERS := tests/undiscounted tests/equilibria/test_accuracy.py tests/equilibria/test_shocks.py \
	tests/learning/test_history.py tests/report/test_advice.py
UNCOMPILED := NUMBA_DISABLE_JIT=1 $(BIN)/pytest -n auto

.PHONY: demo test test-uncompiled coverage lint wheel-check benchmark soak bounds-check oldest-check

demo: .venv/.library
	$(BIN)/markovgames solve examples/duopoly.csv

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadfile

# Plain Python checks every index and runs every line as written.
test-uncompiled: .venv/.dev
	$(UNCOMPILED) $(wildcard tests/stage tests/bellman tests/certificate)

coverage: .venv/.dev
	$(UNCOMPILED) --timeout 0 $(CORE:%=tests/%) $(CORE_USERS) \
		$(addprefix --cov=,$(wildcard $(CORE:%=src/markovgames/%)))

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Solves a table with the built wheel, in an environment and a folder of its own.
wheel-check: .venv/.dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . > /dev/null; \
	cp examples/duopoly.csv "$$scratch"; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	cd "$$scratch"; \
	venv/bin/pip install --quiet --no-compile ./*.whl; \
	venv/bin/markovgames --version; \
	venv/bin/markovgames solve duopoly.csv

soak: .venv/.dev
	$(BIN)/python tests/soak.py

bounds-check: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n auto --dist loadfile

oldest-check: .venv/.dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python tests/oldest.py > "$$scratch/oldest.txt"; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" install --quiet --constraint "$$scratch/oldest.txt" --editable ".[test]"; \
	NUMBA_CACHE_DIR="$$scratch/cache" "$$scratch/venv/bin/pytest" -n auto --dist loadfile

benchmark: .venv/.benchmark
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.library: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
