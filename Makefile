PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: install demo test lint check-install

install: $(READY)

$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/striate train digits

# Threads that spin while they wait would take the other worker's core.
test: $(READY)
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-install: $(READY)
	.ci/check-install $(BIN)/python
