#!/usr/bin/env bash
# Build and test the committed tree with the lowest version of each package that pyproject.toml allows.
# Usage: tests/minimum_versions.sh [PYTEST_ARGUMENT...]
# PYTHON must be the oldest that dotms supports, since old packages have no wheels for newer ones.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1

git clone --quiet "$root" "$work/clone"
"${PYTHON:-python3.11}" -m venv "$work/venv"
PATH=$work/venv/bin:$PATH
cd "$work/clone"

python - <<'PYTHON' | tee "$work/lowest.txt"
import re, tomllib
with open("pyproject.toml", "rb") as file:
    config = tomllib.load(file)
project = config["project"]
groups = [config["build-system"]["requires"], project["dependencies"], *project["optional-dependencies"].values()]
requirements = {requirement for group in groups for requirement in group if not requirement.startswith("dotms[")}
print(*sorted(re.sub("[>~]=", "==", requirement) for requirement in requirements), sep="\n")
PYTHON
pip install --quiet --no-compile --only-binary :all: --requirement "$work/lowest.txt"
pip install --quiet --no-deps --no-build-isolation .
python -c 'import dotms._core.engine'
pytest -q "$@"
