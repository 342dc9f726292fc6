PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A command to run the tests under, such as one that cuts the network.
ISOLATE ?=

.PHONY: install demo test test-lowest lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/exorobust demo

# Each of the two workers gets one thread: the numerical libraries read this only as they load.
test: install
	$(ISOLATE) env OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

# The same tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv $(VENV)-lowest
	sed -nE 's/^    "([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*",$$/\1==\3/p' pyproject.toml | grep -v setuptools >$(VENV)-lowest/lowest.txt
	$(VENV)-lowest/bin/pip install --quiet --constraint $(VENV)-lowest/lowest.txt --editable ".[dev]"
	touch $(VENV)-lowest/.installed
	$(MAKE) test VENV=$(VENV)-lowest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
