PYTHON ?= python3
PREFIX ?= $(HOME)/.local
BIN := .venv/bin
APP := $(PREFIX)/share/runbus/venv
PIP := -m pip install --quiet --disable-pip-version-check -c constraints.txt
MAC_TESTS := $(addprefix tests/,node agent server services system transport/ssh code cli/local)
CHECK_PYTHON := $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "runbus needs Python 3.11 or later: make $(MAKECMDGOALS) PYTHON=python3.12")'

.PHONY: install uninstall demo style quick test test-mac lint bench bench-short chaos soak year picture

demo: .venv/installed
	@$(BIN)/runbus demo

# Only the two commands go on PATH. What an earlier build left behind would be installed too.
install:
	@$(CHECK_PYTHON)
	@case "$(PREFIX)" in /*) ;; *) echo 'PREFIX must be an absolute path, such as "$$HOME/.local".' >&2; exit 1 ;; esac
	@echo "Installing runbus in $(APP)"
	@rm -rf build
	@$(PYTHON) -m venv "$(APP)"
	@"$(APP)/bin/python" $(PIP) .
	@mkdir -p "$(PREFIX)/bin"
	@ln -sf "$(APP)/bin/runbus" "$(APP)/bin/runbus-agent" "$(PREFIX)/bin/"
	@echo "runbus and runbus-agent are in $(PREFIX)/bin"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "Add that folder to PATH in your shell's start-up file." ;; esac

uninstall:
	rm -rf "$(APP)" "$(PREFIX)/bin/runbus" "$(PREFIX)/bin/runbus-agent"

style: .venv/installed-lint
	$(BIN)/lint-imports --no-logo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Whole files go to each worker, so that a file's hub starts once.
# A replaced worker would repeat a test that crashed.
quick: style .venv/installed-test
	$(BIN)/pytest --quick -q -n 3 --dist loadfile --max-worker-restart 0

# A worker that runs out of tests takes some of another's, so that none is left alone with the slow ones.
test: .venv/installed-test
	$(BIN)/pytest -n 3 --dist worksteal

# The node's and the controller's tests, with runbus taking Linux for macOS.
test-mac: .venv/installed-test
	$(BIN)/python -m tests.support.mac -n 3 --dist worksteal $(or $(ARGS),$(MAC_TESTS))

lint: style .venv/installed-types
	$(BIN)/pyright

bench: .venv/installed-test
	$(BIN)/python -m benchmarks

chaos soak: .venv/installed-test
	$(BIN)/python -m tests.chaos $@ $(ARGS)

year: .venv/installed-test
	PYTHONPATH=tests $(BIN)/python -m support.year $(ARGS)

picture: .venv/installed-test
	PYTHONPATH=tests $(BIN)/python tests/console/picture.py

bench-short: .venv/installed-test
	$(BIN)/python -m benchmarks --short

# The target is pip, because a Python that lacks its venv package fails after it has made bin/python.
$(BIN)/pip:
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(PIP) -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(PIP) -e '.[$*]'
	@touch $@
