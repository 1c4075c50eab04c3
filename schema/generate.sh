#!/usr/bin/env bash
# Regenerate dotms_schema/ from the .fbs files. Needs flatc 25.12 or later; FLATC names another binary.
# One module per table, and no object API, so that loading a model imports only the tables it uses.
set -euo pipefail
cd "$(dirname "$0")"
flatc=${FLATC:-flatc}
"$flatc" --version
rm -rf dotms_schema
"$flatc" --python --python-no-type-prefix-suffix --no-warnings current.fbs v0.fbs
