PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal

.PHONY: install demo test test-slow test-all lint manual check-privacy check-arm check-installs check-lowest check-sanitizers

install: .venv/installed

.venv/installed: pyproject.toml setup.py $(wildcard gcmpc/kernel/csrc/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[plot,cluster,onnx,serve,dev]"
	@# pip would compile on one core, and the libraries' own tests too.
	$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib gcmpc || true
	touch $@

demo: install
	$(BIN)/gcmpc demo

test: install
	$(PYTEST) -m "not slow and not privacy"

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

check-privacy: install
	$(PYTEST) -m privacy

manual: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-arm check-installs check-lowest check-sanitizers: check-%: install
	.ci/$*
