PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Prints ComfyUI's folder, or nothing.
FIND := $(BIN)/python -I -c "from fibo_model.cli.comfyui import find_comfyui; print(find_comfyui() or '')"

.PHONY: test lint web demo comfyui bench gpu setup

test: lint web
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tests/support/typecheck.py

# The formatter, linter, type checker and unit tests for web/. Only these need Node.
web:
	@if command -v npm >/dev/null; then $(MAKE) --no-print-directory node_modules && npm run -s lint && npm test -s; \
	else echo "SKIPPED: the JavaScript checks need Node 20.19 or later."; fi

node_modules: package-lock.json
	npm ci --no-audit --no-fund --loglevel error
	touch $@

demo: $(VENV)/core
	$(BIN)/fibo demo --out demo.png

comfyui: $(VENV)/dev
	@test -n "$$($(FIND))" || VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/comfy install
	$(MAKE) setup
	@root="$$($(FIND))"; ls -d "$$root"/custom_nodes/*/fibo_model >/dev/null 2>&1 || ln -s "$(CURDIR)" "$$root/custom_nodes/ComfyUI-FIBO"
	$(BIN)/python "$$($(FIND))/main.py" $$($(BIN)/python -c "import torch; print('' if torch.accelerator.is_available() else '--cpu')") $(ARGS)

bench: setup
	$(BIN)/python benchmarks/table.py $(ARGS)

# Needs neither a network nor ComfyUI, only an interpreter with the dev dependencies: make gpu BIN=/its/bin
gpu:
	$(BIN)/python benchmarks/gpu.py

setup: $(VENV)/dev
	@root="$$($(FIND))" && { test -z "$$root" || cmp -s "$$root/requirements.txt" $(VENV)/comfyui.txt \
		|| { $(BIN)/python -m pip install -q -r "$$root/requirements.txt" && cp "$$root/requirements.txt" $(VENV)/comfyui.txt; }; }

$(VENV)/core: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q torchvision -e .
	touch $@

$(VENV)/dev: $(VENV)/core
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
