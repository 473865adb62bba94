PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin

.PHONY: install demo test lint bench drill

install: .venv/.installed

.venv/.installed: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv sync --python $(BIN)/python --locked --inexact --quiet --compile-bytecode
	$(BIN)/python -m compileall -q services workers migrations store model
	touch $@

demo: install
	$(BIN)/cholewise demo

# A third worker uses the cores while others wait on timeouts; BLAS threads would only compete with the workers.
# With bytecode files, the workers share the test modules whose assertions pytest has rewritten.
test: install
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -W ignore::FutureWarning -m benchmarks

drill: install
	$(BIN)/python -m tests.drill
