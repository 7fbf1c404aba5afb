PYTHON ?= python3
VENV ?= .venv
PINS ?= requirements.lock
BIN := $(VENV)/bin
SWARM := $(BIN)/swarm --config agents.yaml --home $(VENV)/state
# The tests start swarm hundreds of times, so its bytecode must be kept.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 3 --dist worksteal

TASK ?= Read orders.csv and tell me the status of order 4471.
# The task travels in the environment, unexpanded, so that neither make nor the shell reads its quotes or its $.
export TASK_TEXT := $(value TASK)
unexport TASK
MAKEOVERRIDES :=

.PHONY: run test test-slow test-all test-lowest test-live test-vm lint docs

# `swarm check` names the `local` extra only if the model in use needs it and it is missing.
run: $(VENV)/.has-swarm
	@if $(SWARM) check 2>&1 | grep -qF 'the extra `local`'; then $(call install,[local]); fi
	@$(SWARM) run -- "$$TASK_TEXT"

# Every feature, without the soaks, the browser and the slow servers.
test: $(VENV)/.has-test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.has-test
	$(PYTEST) -m slow

test-all: $(VENV)/.has-test
	$(PYTEST)

# `make test` with every dependency at the lowest version that pyproject.toml allows.
test-lowest:
	mkdir -p $(VENV)
	grep -oE '[a-z0-9.-]+(\[\w+\])?>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' > $(VENV)/lowest.txt
	$(MAKE) test VENV=$(VENV)/lowest PINS=$(VENV)/lowest.txt

# Asks the models that CONFIG names, or else those of your API keys.
test-live: $(VENV)/.has-test
	SWARM_LIVE=1 SWARM_LIVE_CONFIG='$(CONFIG)' $(BIN)/python -m pytest -v -s tests/live

# Runs the units, the image and the container back end in a Debian guest. Needs root, mmdebstrap and QEMU.
test-vm: $(VENV)/.has-test
	SWARM_VM=$(VENV)/vm $(BIN)/python -m pytest -v --timeout 3600 tests/vm

lint: $(VENV)/.has-lint $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-swarm
	$(BIN)/python docs/reference.py

install = echo 'Installing swarm$(1) into $(VENV).' >&2 && $(BIN)/python -m pip install -q -c $(PINS) -e '.$(1)'

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'swarm needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12' >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.has-swarm: pyproject.toml requirements.lock | $(BIN)/pip
	@$(call install,)
	@touch $@

$(VENV)/.has-%: pyproject.toml requirements.lock | $(BIN)/pip
	@$(call install,[$*])
	@touch $@
