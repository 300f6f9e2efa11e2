PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PROJECT := $(INSTALL) --no-build-isolation --editable

.PHONY: demo test check docs benchmark oldest

demo: .venv/base
	$(BIN)/propriety score examples/breast_cancer_forecasts.csv --outcome malignant
	$(BIN)/propriety compare examples/breast_cancer_forecasts.csv --outcome malignant --report report.html
	$(BIN)/propriety fit ising examples/wine_high_low.csv
	@echo "Open report.html to see the comparison with its pictures."

test: .venv/dev
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/mkdocs build --strict

oldest:
	$(PYTHON) .ci/installed.py oldest

benchmark: .venv/peers
	$(BIN)/python benchmarks/run.py $(ARGS)

.venv/base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) hatchling editables
	$(PROJECT) .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/dev .venv/peers: .venv/base
	$(PROJECT) '.[$(@F)]'
	@touch $@
