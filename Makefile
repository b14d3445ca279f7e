PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-check benchmark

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
