# Each target builds its environment in .venv with uv, on the Python that .python-version names.
# Where uv is not installed, it is installed into .uv first.
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint lab papers benchmarks docs

demo: $(READY)
	$(BIN)/dropkit demo -o demo

test: $(READY)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(READY)
	$(BIN)/dropkit lab

# DATA names a directory of the public data sets (docs/papers.md). Without it the notebooks simulate.
papers: $(READY)
	$(BIN)/python -m scripts.papers $(DATA)

benchmarks: $(READY)
	$(BIN)/python -m benchmarks

docs: $(READY)
	$(BIN)/python -m scripts.sync
	$(BIN)/python -m scripts.screenshots

# An editable install copies the plugin, so a change to that installs again.
$(READY): pyproject.toml .python-version widgets/labextension/static/plugin.js | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --editable '.[dev]'
	touch $@

# Outside the checkout, because pyenv's python3 fails where .python-version names a Python that it lacks.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv
