# make train ARGS="+experiment=smoke"    make test ARGS="-k reader"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A requirement and pip flags, used only if the environment has no torch.
TORCH ?=

.PHONY: install train test quick test-gpu lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python scripts/install_torch.py $(TORCH)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python scripts/compile_kernels.py
	touch $@

train: install
	$(BIN)/python -m enso.train $(ARGS)

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

quick: install
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

test-gpu: install
	ENSO_TEST_GPU=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 8 tests/training/test_devices.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy enso
