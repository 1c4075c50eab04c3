# Every target sets up what it needs in .venv. PYTHON names the interpreter to build it with (3.11 or later).
PYTHON ?= python3
BIN := .venv/bin

# An editable install follows changes to Python files by itself, but not to these.
BUILD_INPUTS := pyproject.toml setup.py interpreter/zig_build.py interpreter/dotms/__init__.py $(shell find interpreter -name '*.[ch]' -o -name '*.def')

.PHONY: demo test lint wheels samples schema

demo: .venv/installed-images
	$(BIN)/dotms run models/digits.ms -i models/seven.png --top 3

test: .venv/installed-dev
	$(BIN)/pytest -q

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy --config-file benchmarks/mypy.ini

# `make wheels PLATFORMS=win_amd64` builds only that one. interpreter/zig_build.py lists them.
PLATFORMS ?= $(shell cd interpreter && $(PYTHON) -B -c 'import zig_build; print(*zig_build.TARGETS)')

wheels: .venv/installed-wheels
	set -e; for platform in $(PLATFORMS); do rm -rf build/$$platform; \
		DOTMS_PLATFORM=$$platform $(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .; done

.venv/installed-wheels: interpreter/zig_build.py | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check 'setuptools>=70.1' \
		"$$(cd interpreter && $(PYTHON) -B -c 'import zig_build; print(zig_build.REQUIREMENT)')"
	@touch $@

samples: .venv/installed-samples
	$(BIN)/python models/make_samples.py
	PYTHONPATH=tests $(BIN)/python -m support.xor_v0

schema:
	schema/generate.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The stem is the extra to install.
.venv/installed-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
