PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: run setup test lint

run: .venv/has-training
	$(BIN)/python run.py $(ARGS)

setup: .venv/has-extras

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/python -m pytest $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-training: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-extras: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[deepspeed,vllm,dev]'
	touch $@ .venv/has-training
