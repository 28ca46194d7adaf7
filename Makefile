PYTHON ?= python3
CORES ?= 2

.PHONY: demo test test-slow lint benchmark gpu

demo: .venv/installed
	@.venv/bin/pconv job demo $(CORES)

test: .venv/installed
	.venv/bin/pytest --numprocesses $(CORES) --dist worksteal

test-slow: .venv/installed
	.venv/bin/pytest -m slow --numprocesses $(CORES) --dist worksteal
	.venv/bin/python -m scripts.kill_build

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check --target-version py312 .
	.venv/bin/python -m scripts.check_layers
	scripts/check_python312.sh
	.venv/bin/mypy
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/snakemake --lint

benchmark: .venv/baseline
	.venv/bin/python -m benchmarks

gpu: .venv/baseline
	.venv/bin/python -m benchmarks.gpu

# torch-mimicry's requirements are too old to install, and its networks need none of them.
.venv/baseline: .venv/installed
	.venv/bin/pip install --quiet --no-deps torch-mimicry==0.1.16
	touch $@

# The target is a copy of the constraints, to distinguish a torch that `make` installed from the user's.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python scripts/select_constraints.py constraints.txt $@ > .venv/constraints.txt
	.venv/bin/pip install --quiet --constraint .venv/constraints.txt --editable '.[dev]'
	cp constraints.txt $@
