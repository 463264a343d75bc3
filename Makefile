PYTHON ?= python3
MODEL ?= local
BIN := .venv/bin
BASE := .venv/base-installed
DEV := .venv/dev-installed

STUDIES := $(basename $(notdir $(wildcard inherit_mas/app/studies/*.toml)))

.PHONY: run test test-slow lint docs speed wheel pins $(STUDIES)

run: $(BASE) ## evolve one example task on MODEL, by default the embedded one; a second run inherits it all
	@test "$(MODEL)" != local || echo "The first run downloads 6.2 GB, and then takes about ten minutes on two cores."
	@echo "First one attempt. Then evolution, which inherits that attempt and goes on from it."
	$(BIN)/inherit-mas run example --model $(MODEL) --limit 1 --candidates 1
	$(BIN)/inherit-mas run example --model $(MODEL) --limit 1 --candidates 2
	$(BIN)/inherit-mas show
	$(BIN)/inherit-mas audit

# Tests start many processes, and without bytecode each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

test: $(DEV) ## the quick tests
	$(BIN)/pytest -q -n 2 -m "not slow and not long"

test-slow: $(DEV) ## all the others: long ones, real models, real installs, a browser, a cluster and fifty kills
	$(BIN)/pytest -q -n 2 -m "slow or long"

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/mkdocs build

docs: $(DEV) ## write the generated pages, and build the manual into site/
	$(BIN)/python -m tests.reference
	$(BIN)/mkdocs build

$(STUDIES): $(BASE) ## for example: make paper-workbench ARGS="--limit 10"
	$(BIN)/inherit-mas study $@ $(ARGS)

speed: $(BASE) ## the engine's own cost, beside bare litellm and LangGraph
	$(INSTALL) ".[bench]"
	$(BIN)/python -m experiments.engine_speed

wheel: $(BASE)
	$(BIN)/uv build --wheel

pins: $(BASE) ## pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile -q --upgrade --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o constraints.txt

# uv, because it installs in seconds. Compiled bytecode saves more than it costs at the first import of litellm.
INSTALL := $(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt -e

$(BASE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt uv
	$(INSTALL) ".[local]"
	touch $@

$(DEV): $(BASE)
	$(INSTALL) ".[local,mcp,dask,designer,documents,embeddings,serve,trace,dev]"
	touch $@
