# The tested version, or else the default one, which pip refuses if it is older.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# These measure accuracy and error rates, and run two at a time.
STATISTICAL_BENCHMARKS := traps suite suite-large accuracy intervals sites markers small_studies ordinal sampling treatment pairs pathways directions exploring subtypes identity cells resuming
# These measure time, and run alone.
TIMED_BENCHMARKS := against_r speed libraries studies commands growth reading web_app

.PHONY: app demo test test-slow lint docs benchmarks

demo: .venv/runtime
	$(BIN)/polyomic demo --out polyomic-demo --overwrite

app: .venv/runtime
	$(BIN)/polyomic app

test: .venv/installed
	$(BIN)/pytest -q -n auto --dist loadgroup -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -q -n auto --dist loadgroup -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyrefly check
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	$(BIN)/mkdocs build --strict

benchmarks: .venv/peers
	$(MAKE) --jobs 2 --output-sync $(addprefix benchmark-,$(STATISTICAL_BENCHMARKS))
	$(MAKE) --jobs 1 $(addprefix benchmark-,$(TIMED_BENCHMARKS))

benchmark-suite-large:
	$(MAKE) benchmark-suite TABLES=--large

benchmark-%: .venv/peers
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python benchmarks/$*.py $(TABLES)

.venv/peers: .venv/installed
	$(BIN)/pip install --quiet omicau==0.4.0 mofapy2==0.7.5 snfpy==0.2.2
	touch $@

.venv/runtime: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt -e '.[app]'
	touch $@

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
# This oracle of the tests would hold scikit-learn back, and works with the newer one.
	$(BIN)/pip install --quiet --no-deps scikit-survival==0.28.0
	touch $@ .venv/runtime
