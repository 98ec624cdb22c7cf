# Needs Python 3.15 or later and a C compiler. Everything else is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# cython-lint runs pycodestyle by name.
export PATH := $(abspath $(BIN)):$(PATH)
CYTHON := src/fastclick/_core.pyx $(shell find src/fastclick/native -name '*.pxi')
BUILD_INPUTS := pyproject.toml setup.py $(CYTHON) $(wildcard src/fastclick/native/*.h)

.PHONY: build demo test lint fuzz faults clean

build: $(VENV)/.built

demo: build
	$(BIN)/fastclick demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/cython-lint $(CYTHON)
	$(BIN)/mypy
	$(BIN)/lint-imports

# Under sanitizers; needs Linux and gcc.
fuzz: $(VENV)/.dev
	PYTHON=$(BIN)/python tests/fuzz/run --rounds 3000

faults: $(VENV)/.dev
	FASTCLICK_FAULTS=170 $(BIN)/pytest -s tests/engine/test_faults.py

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/fastclick/_core.c src/fastclick/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.built
