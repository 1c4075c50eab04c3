#!/usr/bin/env bash
# Count the instructions of one warm run on an emulated Neoverse N1, beside onnxruntime. They are estimates, not speeds.
# Usage: count.sh NETWORK_FOLDER...      It takes the variables of tests/arm64.sh.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 -shared -fPIC "$here/count.c" -o "$scratch/count.so"
mapfile -t folders < <(realpath "$@")
export QEMU_PLUGIN=$scratch/count.so COUNT_FILE=$scratch/count OPENBLAS_NUM_THREADS=1
ARM64_CPUS=neoverse-n1 "$here/../../tests/arm64.sh" benchmarks/instructions.py "${folders[@]}"
