PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/opgen build
	$(BIN)/opgen opt examples/embedding.mlir
	$(BIN)/opgen run examples/embedding.mlir --verify

test: .venv/developing
	$(BIN)/pytest -q -n auto

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/opgen build --check

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q generator generated lowerings
	touch $@

.venv/developing: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
