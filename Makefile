PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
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

bench: .venv/installed-reference
	PYTHON=$(BIN)/python benchmarks/run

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
