PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint envs/pins.txt

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/snakemake --cores $(CORES)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("atrophygraph needs Python 3.15 or later: try make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml envs/pins.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml envs/pins.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.installed
