PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Two files at a time. The tests of one file may share a sandbox, so they stay together and in order.
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile

# A folder of the real charts, unpacked, each under its own name.
export CHARTS

.PHONY: demo test slow setup lint docs bench conformance

demo: $(READY)
	@$(BIN)/node-topology demo $(if $(CHARTS),--charts "$(CHARTS)")

test: $(READY)
	$(PYTEST) -m "not slow"

slow: $(READY)
	$(PYTEST) -m slow

setup: $(READY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m node_topology.settings.reference > docs/configuration.md

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

conformance: $(READY)
	$(BIN)/python -m conformance $(if $(ONLY),--only $(ONLY)) $(if $(CHARTS),--charts "$(CHARTS)") \
		$(if $(CLUSTER),--cluster "$(CLUSTER)")

$(READY): pyproject.toml requirements.txt requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@echo "Installing the Python packages into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
	@touch $@
