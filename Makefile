# Each target sets itself up in .venv and build/, from nothing but a C compiler, make and Python 3.11 or later.

PYTHON ?= python3
VENV := .venv
PIP := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check

# Found before the virtual environment goes on PATH.
BASE_PYTHON := $(shell command -v $(PYTHON))
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/build/python

C_FILES = $(shell find bench examples include python src tests -name '*.[ch]' -o -name '*.cu')

.PHONY: build demo test bench lint clean
.NOTPARALLEL:

build: $(VENV)/has-build
	@$(VENV)/bin/cmake -S . -B build -G Ninja --log-level=WARNING -DCMAKE_REQUIRE_FIND_PACKAGE_Python=ON \
		-DCMAKE_MAKE_PROGRAM="$(CURDIR)/$(VENV)/bin/ninja" -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/bin/python"
	@$(VENV)/bin/ninja -C build

demo: build
	@$(VENV)/bin/python examples/softmax.py
	@build/softmax examples/softmax.py

# make test ARGS="-k cuda --arch sm_75"
test: build $(VENV)/has-test $(VENV)/has-torch $(VENV)/has-libraries $(VENV)/has-nvcc
	@$(VENV)/bin/python -m pytest -q -n auto --tally $(ARGS)

# make bench ARGS="softmax transpose"
bench: build $(VENV)/has-torch $(VENV)/has-libraries $(VENV)/has-nvcc
	@if build/python/eft/bin/eft info | grep -q '^cuda:0'; then $(PIP) --group triton; else $(PIP) --group numba; fi
	@$(VENV)/bin/python bench/run.py $(ARGS)

# Needs clang-format and clang-tidy 14. The mock driver includes the cuda.h that comes with nvcc.
lint: build $(VENV)/has-lint $(VENV)/has-nvcc
	clang-format --dry-run --Werror $(C_FILES)
	@nvcc="$$(realpath "$$(build/python/eft/bin/eft info | sed -n 's/^nvcc *//p')")"; \
		echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P "$$(nproc)" \
		clang-tidy -p build --quiet --extra-arg="-isystem$${nvcc%/*}/../include" 2>/dev/null
	$(VENV)/bin/python -m ruff format --check
	$(VENV)/bin/python -m ruff check
	$(VENV)/bin/python -m mypy

clean:
	rm -rf build dist $(VENV)

# It sees the system's packages, so that a PyTorch that is already there is not downloaded again.
$(VENV)/has-pip:
	@test -n "$(BASE_PYTHON)" || { echo "$(PYTHON) was not found; set PYTHON to Python 3.11 or later" >&2; false; }
	"$(BASE_PYTHON)" -m venv --system-site-packages $(VENV)
	$(PIP) 'pip>=25.1'
	@touch $@

# These must be in .venv/bin, whatever the system has.
$(VENV)/has-build: pyproject.toml $(VENV)/has-pip
	$(PIP) --ignore-installed --group build
	$(PIP) numpy
	@touch $@

$(VENV)/has-test $(VENV)/has-lint: $(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(PIP) --group $*
	@touch $@

# PyTorch cannot load without its CUDA libraries, but it can without Triton, which is another gigabyte.
$(VENV)/has-torch: $(VENV)/has-pip
	$(PIP) --no-deps torch
	$(VENV)/bin/python -c 'import importlib.metadata as m; print(*m.requires("torch"), sep="\n")' > $@.txt
	grep -v -e '^triton' -e 'extra ==' $@.txt | $(PIP) --no-warn-conflicts -r /dev/stdin
	@touch $@

$(VENV)/has-libraries: pyproject.toml $(VENV)/has-pip
	$(PIP) --no-deps --group libraries
	@touch $@

# The `cuda` extra, where there is no CUDA toolkit.
$(VENV)/has-nvcc: pyproject.toml $(VENV)/has-pip
	command -v nvcc > /dev/null || $(VENV)/bin/python -c 'import sys, tomllib; \
		print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]["cuda"], sep="\n")' \
		< pyproject.toml | $(PIP) -r /dev/stdin
	@touch $@
