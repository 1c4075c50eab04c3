"""A seeded, structure-aware mutation harness. docs/limits.md says how to run it."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
