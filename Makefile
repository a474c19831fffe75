# CUDA=cu13 takes cuDNN for CUDA 13 instead.
CUDA ?= cu12
PYTHON ?= python3
VENV ?= .venv
OUTPUT = edges.png
BIN = $(VENV)/bin
NATIVE = pyproject.toml setup.py build_ffi.py $(wildcard pycudnn/_ffi/*.[ch])
OLD_CUDNN = $(VENV)/cudnn-9.10.2
# The tests that need a second cuDNN skip until `make old-cudnn` has installed it.
PYTEST = PYCUDNN_OLD_CUDNN=$$(realpath -eq $(OLD_CUDNN)) $(BIN)/python -m pytest

.PHONY: demo test old-cudnn matrix differential lint docs dist check-dist clean

# For example: make demo IMAGE=photo.jpg OUTPUT=edges.png
demo: $(VENV)/installed-demo
	$(BIN)/python samples/quickstart.py $(if $(IMAGE),"$(IMAGE)") --output "$(OUTPUT)"

test: $(VENV)/installed-test
	$(PYTEST) $(ARGS)

old-cudnn: $(OLD_CUDNN)

# Plans for every card on both cuDNNs, and compiles every kernel. `make test` runs a cut of this.
matrix: $(VENV)/installed-test $(OLD_CUDNN)
	PYCUDNN_MATRIX=whole $(PYTEST) tests/engines/test_matrix.py $(ARGS)

# For example: make differential ARGS="--seconds 3600 --seed 7"
differential: $(VENV)/installed-test
	PYTHONPATH=tests:tests/helpers $(BIN)/python -m differential.long_run $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# A warning is an error. The site's first page is the README.
docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html
	$(BIN)/python .ci/check-site build/site

# The wheel is built from the sdist, so a file that the sdist lacks is missed here first.
# auditwheel gives it the manylinux tag of the oldest glibc that it runs on.
dist: $(VENV)/installed-build
	rm -rf dist *.egg-info
	$(BIN)/python -m build
	PATH=$(abspath $(BIN)):$$PATH auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

check-dist: dist
	PYTHON=$(PYTHON) .ci/check-install dist/*manylinux*.whl

clean:
	rm -rf $(VENV) build dist *.egg-info pycudnn/_ffi/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(NATIVE) | $(BIN)/python
	@echo "Installing pycudnn and cuDNN into $(VENV). The first time, this fetches over 1 GB."
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA)]'
	@touch $@

$(OLD_CUDNN): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ nvidia-cudnn-cu12==9.10.2.21

# Building needs nothing of CUDA.
$(VENV)/installed-build: Makefile | $(BIN)/python
	$(BIN)/python -m pip install --quiet build auditwheel patchelf
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
