# Every target first sets up .env, where it is missing or out of date: see tools/setup.sh.
export SOILMAP_ENV ?= $(CURDIR)/.env
RUN = bash tools/run.sh
READY = $(SOILMAP_ENV)/ready

.PHONY: setup demo test lint zip reference bench

setup: $(READY)

$(READY): pyproject.toml tools/setup.sh
	@bash tools/setup.sh

demo: setup
	@$(RUN) python -m soilmap.tools.demo

test: setup
	$(RUN) python -m pytest $(ARGS)

lint: setup
	$(RUN) python -m ruff check .
	$(RUN) python -m ruff format --check .
	$(RUN) sh -c 'cd "$$SOILMAP_PARENT" && python -m mypy --config-file soilmap/pyproject.toml --cache-dir soilmap/.mypy_cache --exclude "soilmap/(test|build|dist)/" -p soilmap'
	$(RUN) python -m bandit -q -r __init__.py provider.py algorithms core

zip:
	@python3 tools/archive.py

reference: setup
	$(RUN) python -m soilmap.tools.reference

bench: setup
	@bash tools/install_peers.sh
	$(RUN) python -m soilmap.benchmarks $(ARGS)
