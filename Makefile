PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench bench-short chaos soak

demo: .venv/installed
	@$(BIN)/runbus demo

test: .venv/installed-test
	$(BIN)/pytest -n 3

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/installed-test
	$(BIN)/python -m benchmarks

chaos soak: .venv/installed-test
	$(BIN)/python -m tests.chaos $@ $(ARGS)

bench-short: .venv/installed-test
	$(BIN)/python -m benchmarks --short

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "runbus needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
