PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
RAY := .venv/.ray
CMUX := .venv/.cmux
CLIS := .venv/clis

.PHONY: demo test test-install test-cmux test-ray test-real-clis soak lint bench schemas docs

demo: $(INSTALLED)
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo/run.sh

# With no bytecode cache, each worker would rewrite and compile every test file in every run.
test: $(INSTALLED)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist worksteal

# Each test starts a cmux of its own, on a private socket.
test-cmux: $(CMUX)
	$(BIN)/pytest -n 2 -m cmux tests/backends

# Starts Ray clusters on the loopback address.
test-ray: $(RAY)
	$(BIN)/pytest -n 2 -m ray tests/backends tests/ray

# Needs npm. The CLIs get dummy keys, and talk only to a mock on the loopback address.
test-real-clis: $(INSTALLED) $(CLIS)/package.json
	PATH="$(CURDIR)/$(CLIS)/node_modules/.bin:$$PATH" $(BIN)/pytest -n 2 -m real_cli tests/real_clis

test-install: $(INSTALLED)
	$(BIN)/pytest -m install tests/install

# Needs Linux and tmux.
soak: $(INSTALLED)
	$(BIN)/python -m tests.faults.soak --kills 1000
	$(BIN)/python -m tests.faults.contention

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Linux. A peer that is missing (parallel, tsp, pueue, tmux, Ray) is named and skipped.
bench: $(INSTALLED)
	$(BIN)/python benchmarks/run.py

schemas: $(INSTALLED)
	$(BIN)/python -m okstra.contracts.schemas schemas

# Writes the pages on commands and keys. The rest of docs/ is written by hand.
docs: $(INSTALLED)
	$(BIN)/python -m okstra.cli.reference docs/reference

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(CMUX): $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt cmux
	touch $@

$(RAY): $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	touch $@

$(CLIS)/package.json: tests/real_clis/package.json | $(INSTALLED)
	mkdir -p $(CLIS)
	cp $< $@
	npm install --prefix $(CLIS) --no-audit --no-fund || { rm $@; exit 1; }
