PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
# PyTorch's CPU builds. On Linux the default index would bring several GB of CUDA libraries.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test

demo: $(VENV)/installed-mujoco
	$(BIN)/python examples/quickstart.py

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy sb3_pda
	$(BIN)/python -m pytest -n auto --dist worksteal

# A torch that is installed already, or lies among pip's `find-links`, saves the download.
$(VENV)/has-torch:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --no-deps --no-index '$(TORCH)' 2>/dev/null || $(INSTALL) --no-deps --index-url $(TORCH_INDEX) '$(TORCH)'
	touch $@

$(VENV)/installed-%: setup.cfg $(VENV)/has-torch
	$(INSTALL) --editable '.[$*]'
	touch $@
