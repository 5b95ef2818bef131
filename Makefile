PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

# The editable install links each file, so it is renewed whenever a file is added or removed.
PACKAGE := $(shell find pipeline receipts schemas stages -type f -not -path '*/__pycache__/*' -not -path '*/published/*' | sort | cksum | cut -d' ' -f1)
INSTALLED := .venv/installed-$(PACKAGE)

.PHONY: repro test lint lock

# dvc.lock names one run, so this repository keeps none, and DVC does not allow it in .gitignore.
repro: $(INSTALLED)
	$(BIN)/dvc repro
	git clean --force --quiet dvc.lock

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy -p rshd

.venv/locked: requirements.lock
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -r requirements.lock
	touch $@

$(INSTALLED): .venv/locked pyproject.toml
	rm -rf .venv/installed-* build/__editable__*
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation -e . --config-settings editable_mode=strict
	touch $@

# Torch's own GPU libraries differ by platform, and torch pins them itself.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/python -m pip install --quiet --no-compile torch==2.13.0 triton==3.7.1 '.[dev]'
	.venv-lock/bin/python -m pip list --format=freeze --exclude rshd --exclude pip \
		| grep -Ev '^(nvidia-(cu|nccl|nv)|cuda-)' | sed 's/+.*//; /^triton/s/$$/; sys_platform == "linux"/' > requirements.lock
	rm -rf .venv-lock
