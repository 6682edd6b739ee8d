PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO_INSTALLED := .venv/installed-demo
PIP_INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: install check test test-slow lint demo soak chaos mistakes bench guest charts test-octodns test-terraform bench-terraform

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing reconciler and its development tools in .venv. This takes a few minutes."
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@ $(DEMO_INSTALLED)

# The demo needs few of the development tools, and should not wait for the rest.
$(DEMO_INSTALLED): pyproject.toml constraints.txt
	@echo "Installing reconciler in .venv."
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[notify]' filelock py-rattler trustme
	touch $@

# The tests that need no server.
QUICK := tests/model tests/planning tests/engine tests/store tests/reporting tests/providers/dns \
	tests/simulation/test_histories.py $(addprefix tests/manifests/test_, \
	errors.py files_as_saved.py references.py schema.py sources.py unions.py units.py)

check: lint
	$(BIN)/python -m compileall -q reconciler
	$(BIN)/pytest --numprocesses 2 --dist loadfile -k 'not postgres' $(QUICK) $(ARGS)

# Helm, tofu and the servers are Go programs, and need about a fifth less CPU with this.
test test-slow chaos mistakes test-terraform: export GOGC = 400

test: $(INSTALLED)
	$(BIN)/python -m compileall -q reconciler
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m 'not slow' $(ARGS)
	@echo "'make test-slow' runs the longest scenarios, more of Helm 3, and the image."

test-slow: $(INSTALLED)
	$(BIN)/python -m compileall -q reconciler
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m slow $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(DEMO_INSTALLED)
	$(BIN)/python -m testbed.demo $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.simulation.soak $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m chaos $(ARGS)

mistakes: $(INSTALLED)
	$(BIN)/python -m compileall -q reconciler
	$(BIN)/python -m mistakes $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

guest: $(INSTALLED)
	$(BIN)/python -m testbed.guest $(ARGS)

charts: $(INSTALLED)
	$(BIN)/python -m tests.providers.kubernetes.releases.compare $(ARGS)

test-octodns: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 tests/providers/octodns/conformance.py $(ARGS)

# The aws plugin has a default address for every service, so it runs with nothing but loopback.
ISOLATED := unshare --net --map-current-user --keep-caps sh -c 'ip link set lo up && exec "$$@"' -

test-terraform: $(INSTALLED)
	$(BIN)/python -m testbed.terraform
	$(BIN)/pytest tests/providers/terraform/test_beside_opentofu.py tests/providers/opentofu/slow $(ARGS)
	$(ISOLATED) $(BIN)/pytest tests/providers/terraform/isolated $(ARGS)

bench-terraform: $(INSTALLED)
	$(BIN)/python -m testbed.terraform
	$(ISOLATED) $(BIN)/python -m benchmarks.terraform
	$(BIN)/python -m benchmarks.roots
