PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP := $(shell find csrc -name '*.h' -o -name '*.cpp')

# A process for each core. Their idle OpenMP threads must sleep, not spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 8

.PHONY: build demo test fuzz lint format bench bench-word2vec bench-scaling bench-ranks \
	bench-small-ops bench-ops bench-thresholds bench-loading bench-phrases bench-queries \
	bench-builds notebooks docs wheel clean

build: $(VENV)/.built

demo: build
	$(BIN)/python examples/demo.py $(ARGS)

test: build $(VENV)/.extra-test
	$(PYTEST) $(ARGS)

fuzz: build $(VENV)/.extra-test
	$(PYTEST) -m hypothesis --hypothesis-profile fuzz $(ARGS)

lint: build $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/.extra-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(CPP)

bench: build $(VENV)/.extra-bench $(VENV)/.openvino
	$(BIN)/python benchmarks/run.py $(ARGS)

bench-word2vec: build $(VENV)/.extra-bench $(VENV)/.fasttext
	$(BIN)/python benchmarks/word_vectors.py $(ARGS)

bench-phrases bench-queries bench-scaling bench-ranks bench-small-ops bench-ops bench-thresholds: \
		bench-%: build $(VENV)/.extra-bench
	$(BIN)/python benchmarks/$(subst -,_,$*).py $(ARGS)

bench-builds: build
	$(BIN)/python benchmarks/builds.py $(ARGS)

bench-loading: build $(VENV)/.extra-vision
	$(BIN)/python benchmarks/loading.py $(ARGS)

notebooks: build $(VENV)/.extra-notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -q --nbmake --nbmake-timeout 60 --durations 3 examples/*.ipynb

docs: build $(VENV)/.extra-docs
	$(BIN)/mkdocs build --strict

wheel: $(BIN)/python
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf build dist tinydnn/_core.pyi $(VENV)/.built

# Prints one of pyproject.toml's requirement lists, with the TOML reader that pip carries.
requirements = $(BIN)/python -c "from pip._vendor import tomli; \
	print(*tomli.load(open('pyproject.toml', 'rb'))$(1), sep='\n')"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The build requirements live in the venv, so that a rebuild compiles only what changed.
$(VENV)/.tools: pyproject.toml | $(BIN)/python
	$(call requirements,['build-system']['requires']) > $@.txt
	$(BIN)/pip install -q -r $@.txt cmake ninja
	touch $@

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(call requirements,['project']['optional-dependencies']['$*']) > $@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@

# Its only dependencies are NumPy and a telemetry package, which is left out.
$(VENV)/.openvino: | $(BIN)/python
	$(BIN)/pip install -q --no-deps 'openvino>=2025.1'
	touch $@

# It is compiled as it installs, so the other benchmarks do without it.
$(VENV)/.fasttext: | $(BIN)/python
	$(BIN)/pip install -q 'fasttext>=0.9.3'
	touch $@

$(VENV)/.built: $(VENV)/.tools CMakeLists.txt $(wildcard cmake/*) csrc/bindings/stub_patterns.txt $(CPP)
	@echo "Compiling tinydnn; the first build takes a few minutes."
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation \
		--config-settings=build-dir=build -e .
	cp build/_core.pyi tinydnn/
	touch $@
