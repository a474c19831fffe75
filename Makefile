# CUDA=cu13 takes cuDNN for CUDA 13 instead.
CUDA ?= cu12
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = pyproject.toml setup.py build_ffi.py $(wildcard pycudnn/_ffi/*.[ch])

.PHONY: demo test lint clean

demo: $(VENV)/installed
	$(BIN)/python samples/quickstart.py $(IMAGE)

test: $(VENV)/installed-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist *.egg-info pycudnn/_ffi/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(NATIVE) | $(BIN)/python
	@echo "Installing pycudnn and cuDNN into $(VENV). The first time, this fetches over 1 GB."
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA)]'
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
