PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A command to run the tests under, such as one that cuts the network.
ISOLATE ?=

.PHONY: install demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/exorobust demo

# Each of the two workers gets one thread: the numerical libraries read this only as they load.
test: install
	$(ISOLATE) env OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
