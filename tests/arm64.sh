#!/usr/bin/env bash
# Cross-compile the C core for ARM64 and test it under QEMU, on a processor with dot products and on one without.
# Needs Debian 12 or later, and installs the cross compiler and QEMU if they are missing.
#
#   tests/arm64.sh                runs tests/native and, where they are present, the conformance cases
#   tests/arm64.sh ARGUMENT...    runs the ARM64 Python with these arguments instead, in a copy of the project
#
#   ARM64_CPUS="cortex-a72"       the processors to emulate
#   ARM64_WHEEL=FILE              takes the core from this wheel, instead of compiling it with GCC
#   ARM64_FOLDER=FOLDER           keeps the ARM64 system there, for the next time
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
work=${ARM64_FOLDER:-$(mktemp -d)}
[[ -v ARM64_FOLDER ]] || trap 'rm -rf "$work"' EXIT
sysroot=$work/sysroot
python=$sysroot/usr/bin/python

install_tools() {
    local packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user) as_root=()
    dpkg -s "${packages[@]}" &>/dev/null && return
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --no-install-recommends "${packages[@]}"
}

# With a state of its own, apt resolves ARM64 packages without touching the system's.
unpack_python() {
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg -x "$package" "$sysroot"; done
    [[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
}

install_wheels() {
    local version
    version=$(readlink "$sysroot/usr/bin/python3")
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-compile --target "$work/wheels" \
        --only-binary :all: --python-version "${version#python}" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        click flatbuffers numpy onnxruntime pytest setuptools
}

# onnxruntime reads this, and crashes on the host's. It describes a Neoverse N1.
write_cpuinfo() {
    mkdir -p "$sysroot/proc"
    for ((core = 0; core < $(nproc --all); core++)); do
        printf '%s\t: %s\n' processor $core Features "fp asimd crc32 atomics fphp asimdhp cpuid asimdrdm asimddp" \
            "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x4 "CPU part" 0xd0c "CPU revision" 1
        echo
    done >"$sysroot/proc/cpuinfo"
}

# Tests start Python through sys.executable, so that must name something that this machine can run.
write_launcher() {
    printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" -0 "$0" "%s" "$@"\n' "$sysroot" "$sysroot/usr/bin/python3" >"$python"
    chmod +x "$python"
}

build_core() {
    if [[ -v wheel ]]; then
        unzip -qo "$wheel" 'dotms/_core/*.so' -d interpreter
    else
        CPPFLAGS="-Werror -idirafter $sysroot/usr/include" "$python" setup.py --quiet build_ext --inplace
    fi
    "$python" -c 'import dotms._core.engine, dotms._core.entropy' # The build succeeds even if they do not compile.
}

[[ ! -v ARM64_WHEEL ]] || wheel=$(realpath "$ARM64_WHEEL")
install_tools
[[ -x $python ]] || { unpack_python && install_wheels && write_cpuinfo && write_launcher; }

mkdir -p "$work/project"
cd "$work/project"
rm -rf benchmarks cli interpreter models schema tests
tar -C "$project" --exclude='*.so' --exclude=__pycache__ -c benchmarks cli interpreter models schema tests \
    pyproject.toml README.md setup.py | tar -x
export PYTHONPATH=$work/wheels:$PWD/interpreter:$PWD/cli:$PWD/schema
unset PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX OPENBLAS_CORETYPE
QEMU_CPU=cortex-a72 build_core

conformance=$project/../shared/conformance/run.py
for cpu in ${ARM64_CPUS:-cortex-a72 neoverse-n1}; do
    echo "On $cpu:"
    export QEMU_CPU=$cpu
    if (($#)); then
        "$python" "$@"
    else
        "$python" -m pytest -q tests/native
        [[ ! -f $conformance ]] || "$python" "$conformance" --backend native
    fi
done
