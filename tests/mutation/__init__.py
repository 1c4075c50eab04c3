"""A seeded, structure-aware mutation harness. CONTRIBUTING.md says how to run it."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
