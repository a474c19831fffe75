# CUDA=cu13 takes cuDNN for CUDA 13 instead.
CUDA ?= cu12
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = pyproject.toml setup.py build_ffi.py $(wildcard pycudnn/_ffi/*.[ch])

.PHONY: demo test differential lint dist check-dist clean

demo: $(VENV)/installed
	$(BIN)/python samples/quickstart.py $(IMAGE)

test: $(VENV)/installed-test
	$(BIN)/python -m pytest $(ARGS)

# For example: make differential ARGS="--seconds 3600 --seed 7"
differential: $(VENV)/installed-test
	PYTHONPATH=tests:tests/helpers $(BIN)/python -m differential.long_run $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# The wheel is built from the sdist, so a file that the sdist lacks is missed here first.
dist: $(VENV)/installed-build
	rm -rf dist *.egg-info
	$(BIN)/python -m build

check-dist: dist
	PYTHON=$(PYTHON) .ci/check-install dist/*-abi3-*.whl

clean:
	rm -rf $(VENV) build dist *.egg-info pycudnn/_ffi/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(NATIVE) | $(BIN)/python
	@echo "Installing pycudnn and cuDNN into $(VENV). The first time, this fetches over 1 GB."
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA)]'
	@touch $@

# Building needs nothing of CUDA.
$(VENV)/installed-build: | $(BIN)/python
	$(BIN)/python -m pip install --quiet build
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
