PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-check benchmark soak bounds-check oldest-check

demo: .venv/.library
	$(BIN)/markovgames solve examples/duopoly.csv

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadfile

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
	venv/bin/markovgames solve duopoly.csv

soak: .venv/.dev
	$(BIN)/python tests/soak.py

# Cached kernels would skip the checks, so this run has a cache of its own.
bounds-check: .venv/.dev
	set -e; cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; \
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" $(BIN)/pytest -n auto --dist loadfile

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
