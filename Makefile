PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint examples

run: .venv/installed
	$(BIN)/formulasmith discover bernoulli --time 30

# The tests start many processes, each of which would otherwise compile the source again if bytecode is not kept.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q formulas grammar evaluate search src
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The notebooks and the examples in the docs, at a small budget.
examples: .venv/installed-dev
	$(BIN)/python .ci/examples.py

# mypy and import-linter cannot follow the package-dir mapping, so they read the folders through links.
lint: .venv/installed-dev
	ln -sf ../../formulas ../../grammar ../../evaluate ../../search src/formulasmith/
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
