# `make demo` and `make test` need only Python 3.11 or later. Both set up .venv first.
PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: demo test lint
demo: .venv/installed
	mkdir -p $(DEMO)
	$(BIN)/pmaxf generate outliers --rows 1000000 --columns 50 -o $(DEMO)/problem.h5
	$(BIN)/mpiexec -n 2 $(BIN)/pmaxf maxf $(DEMO)/problem.h5 -o $(DEMO)/result.h5
	$(BIN)/pmaxf verify $(DEMO)/problem.h5 $(DEMO)/result.h5

test: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -m "not cluster" -n auto --maxprocesses 8 --dist worksteal $(PYTEST_ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

include cluster.mk
