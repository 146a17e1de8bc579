PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.installed
PEERS := $(VENV)/peers
PIP := -m pip --disable-pip-version-check

.PHONY: demo test campaign bench lint install pin

demo: $(READY)
	@$(VENV)/bin/rowcall demo

test: $(READY)
	$(VENV)/bin/pytest -q -rfEs -n auto --maxprocesses 8 $(ARGS)

campaign: $(READY)
	$(VENV)/bin/python -m tests.campaign $(ARGS)

bench: $(READY) $(PEERS)/.installed
	@$(VENV)/bin/python -m tests.benchmarks $(ARGS)

$(PEERS)/.installed: tests/benchmarks/peers/requirements.txt | $(READY)
	@echo "Installing the peers into $(PEERS)."
	@$(VENV)/bin/python -m venv $(PEERS)
	@$(PEERS)/bin/python $(PIP) install --quiet --requirement $<
	@touch $@

lint: $(READY)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Rowcall needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@echo "Installing Rowcall into $(VENV). The first time takes about a minute."
	@test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/python $(PIP) --version >/dev/null 2>&1 || $(VENV)/bin/python -m ensurepip >/dev/null
	@$(VENV)/bin/python $(PIP) install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Pins whatever pyproject.toml has gained, and drops what it has lost. `make pin UPGRADE=1` moves every pin to the newest.
pin:
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	extras=$$($(PYTHON) -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"].keys() - {"teradata"}, sep=",")'); \
	"$$scratch/bin/python" $(PIP) install --quiet --no-compile $(if $(UPGRADE),,--constraint constraints.txt) --editable ".[$$extras]"; \
	"$$scratch/bin/python" $(PIP) list --format freeze --exclude rowcall --exclude pip --exclude setuptools > "$$scratch/pins"; \
	{ echo '# Written by `make pin`.'; cat "$$scratch/pins"; } > constraints.txt
