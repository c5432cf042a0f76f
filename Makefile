PYTHON ?= python3
VENV ?= .venv
NAME := training
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.has-core
	$(BIN)/qmal compare demo

test: $(VENV)/.has-dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.has-benchmark
	$(BIN)/python -m benchmarks.$(NAME)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
