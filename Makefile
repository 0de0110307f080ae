PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup
HAS_GPU := $(BIN)/python -c 'import torch; exit(not torch.cuda.is_available())'

.PHONY: run setup test test-quick test-gpu lint bench

run: .venv/has-training
	$(BIN)/python run.py $(ARGS)

setup: .venv/has-extras

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m tests.stored.released_names

test-quick: lint
	$(PYTEST) -m "not slow" $(ARGS)

test: lint
	$(PYTEST) $(ARGS)

test-gpu: setup
	FAITHFUL_RL_TEST_GPU=1 $(BIN)/python -m pytest tests/gpu $(ARGS)

bench: .venv/has-bench
	@if $(HAS_GPU); then $(MAKE) --silent .venv/has-vllm; fi
	$(BIN)/python -m tests.speed.bench $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-training: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-extras: pyproject.toml constraints.txt tests/vllm_cpu/build.sh | $(BIN)/python
	$(INSTALL) '.[deepspeed,vllm,slurm,dev]'
	$(HAS_GPU) || tests/vllm_cpu/build.sh .venv
	touch $@ .venv/has-training

.venv/has-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[bench]'
	touch $@ .venv/has-training

.venv/has-vllm: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[vllm]'
	touch $@
