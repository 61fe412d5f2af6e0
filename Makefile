PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The benchmarks' peer has an environment of its own, since it needs Python 3.12 or older.
PEER := .venv/mediapipe
OLDER_PYTHON ?= $(shell command -v python3.12 || echo python3.11)
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow lint bench

demo: .venv/installed
	$(BIN)/python train.py --config=configs/demo.py --workdir=runs/demo
	$(BIN)/python eval.py --workdir=runs/demo
	$(BIN)/audd report runs/demo --out runs/demo/report.html

test: .venv/installed-test
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-test
	$(PYTEST) -m slow

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-reference $(PEER)/installed
	PYTHON=$(BIN)/python PEER_PYTHON=$(PEER)/bin/python benchmarks/run

$(PEER)/installed:
	$(OLDER_PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --no-compile mediapipe==0.10.21
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile -e .
	touch $@

.venv/gpu-compiler: benchmarks/gpu/requirements.txt | $(BIN)/pip
	rm -rf $@
	$(BIN)/pip install -q --no-compile --no-deps --target $@ -r $<

# One of pyproject.toml's extras.
.venv/installed-%: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile -e '.[$*]'
	touch $@ .venv/installed
