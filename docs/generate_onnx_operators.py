"""Write onnx-operators.md from the translations. It runs ONNX's node tests to count them, which takes a minute."""

import functools
import runpy
from collections import Counter, defaultdict
from pathlib import Path

import onnx

import dotms._convert.operators  # noqa: F401 (importing it registers the translations)
from dotms._convert.operators.registry import EXPANDED, TRANSLATIONS

PAGE = Path(__file__).with_name("onnx-operators.md")

FAMILIES = {
    "elementwise": "Arithmetic, logic and activations",
    "bits": "Bitwise logic",
    "arrays": "Constants and shapes",
    "indexing": "Gathering and scattering",
    "reductions": "Reductions",
    "linear": "Matrix products",
    "convolution": "Convolutions",
    "pooling": "Pooling",
    "normalization": "Normalizations",
    "resampling": "Resizing",
    "sampling": "Sampling",
    "recurrent": "Recurrent layers",
    "signals": "Fourier transforms",
    "control": "Branches, loops and sequences",
}

TABLES = """\
<!-- Made by generate_onnx_operators.py. Edit that script, not this page. -->
# ONNX operators

`dotms convert` translates {count} operators of the default domain. It refuses any other, and names the nodes. A model's
own functions are expanded. int64 becomes int32. A float16 operator computes in float32, and its result is rounded once.

| Family | Operators |
| --- | --- |
{families}
| Through ONNX's own definitions | {expanded} |

## Notes

| Operators | Note |
| --- | --- |
{notes}
"""

COUNTS = """
## Node tests

onnx {version} has {total:,} node tests for these operators in the types that the format has, not counting the
`_expanded` duplicates. {passed:,} pass at their own tolerances. Of the rest:

- {refused} are refused: Dropout that may be in training mode, and the Scan of opset 8.
- {rounded} of DFT and STFT want more digits near zero than float32 keeps, and fail in onnxruntime too. Their error is
  under 5e-7 of the largest output.
- {disputed} of AveragePool counts the padding that `ceil_mode` adds. dotms does not count it, and nor does onnxruntime.
"""


def listing(names):
    return ", ".join(sorted(names, key=str.casefold))


def tables():
    """The part that does not depend on the installed onnx."""
    families, notes = defaultdict(list), defaultdict(list)
    for name, translation in sorted(TRANSLATIONS.items()):
        is_shared = isinstance(translation, functools.partial)  # Its docstring is not about one operator.
        module = (translation.func if is_shared else translation).__module__
        families[FAMILIES[module.rpartition(".")[2]]].append(name)
        if translation.__doc__ and not is_shared:
            notes[translation.__doc__.splitlines()[0]].append(name)
    return TABLES.format(
        count=len(TRANSLATIONS) + len(EXPANDED),
        families="\n".join(f"| {title} | {listing(families[title])} |" for title in FAMILIES.values()),
        expanded=listing(EXPANDED),
        notes="\n".join(f"| {listing(names)} | {note} |" for note, names in notes.items()),
    )


def counts():
    tests = runpy.run_path(str(PAGE.parents[1] / "tests" / "convert" / "test_onnx_nodes.py"))
    found = Counter(map(tests["outcome"], tests["cases"]()))
    del found["no such type"]
    figures = {kind: found[kind] for kind in ("passed", "refused", "rounded", "disputed")}
    return COUNTS.format(version=onnx.__version__, total=found.total(), **figures)


if __name__ == "__main__":
    PAGE.write_text(tables() + counts(), encoding="utf-8")
