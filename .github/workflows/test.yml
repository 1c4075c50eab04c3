name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make wheels
      - name: Check that each wheel is under 3 MB
        run: test -z "$(find dist -size +2999999c)"
      - uses: actions/upload-artifact@v6
        with:
          name: wheels
          path: dist/
          if-no-files-found: error

  test-wheel:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, platform: manylinux_2_17_x86_64, python: "3.14" }
          - { os: ubuntu-24.04-arm, platform: manylinux_2_17_aarch64, python: "3.12" }
          - { os: windows-2025, platform: win_amd64, python: "3.13" }
          - { os: macos-15, platform: macosx_11_0_arm64, python: "3.13" }
          - { os: macos-15-intel, platform: macosx_10_15_x86_64, python: "3.11" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v7
        with:
          name: wheels
          path: dist
      - name: Install the wheel # The dev extra leaves out LiteRT on Intel Macs, and its tests are then skipped.
        run: python -m pip install "$(echo dist/*-${{ matrix.platform }}.whl)[dev]"
      - name: Check that the core loads
        run: python -c "import dotms._core.engine, dotms._core.entropy" && dotms --version
      - run: python -m pytest -q

  test-source: # Built by the machine's GCC or Clang, and by Zig on Windows.
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15, macos-15-intel]
        python: ["3.12"]
        include:
          - { os: ubuntu-24.04, python: 3.14t }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --verbose . pytest
      - name: Check that the core was built # The install succeeds without it.
        run: python -W error -c "import dotms._core.engine, dotms._core.entropy" && dotms --version
      - run: python -m pytest -q tests/native tests/api/test_embedding.py

  minimum-versions:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: tests/minimum_versions.sh
