"""`dotms.convert`."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from dotms._errors import InputError, UnsupportedError
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._model import Model, edited, stored_graph
from dotms._read.file import Paths
from dotms._runtime.inputs import Inputs
from dotms._tools.lint.api import LintFinding, lint

_RELEASE = "2.0.0"  # The one that has been run. Later ones mend some of its defects.


class Converted(Model):
    """The result of `dotms.convert`: a `Model`, with what is known of how right it is."""

    error: float | None
    """The largest error in any output, as [the check](convert.md#the-check) measures it. None if not checked."""
    float_error: float | None
    """The same before the weights were made smaller."""
    notes: tuple[str, ...]
    """Why it was not checked, or what else to know."""
    findings: tuple[LintFinding, ...]
    """What `dotms.lint` finds, and could not be avoided."""


def convert(
    source: str | os.PathLike[str],
    *,
    inputs: Inputs | Callable[[Model], Inputs] | None = None,
    shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None = None,
    nhwc: bool = False,
    weights: Literal["float16", "int8", "int4"] | None = None,
    max_memory: int = DEFAULT_MAX_MEMORY,
) -> Converted:
    """Translate an ONNX file, and check the result against onnxruntime. Nothing is written until you `save` it.

    The check runs on `inputs`, as the result takes them or from a function of it, or else on random ones. `shapes`
    fixes open sizes, in the source's layout: by input, in the inputs' order, or by a size's name. `nhwc` puts the
    channels of rank-4 inputs last. `weights` stores them in fewer bits. A model that cannot be translated, or whose
    translation departs from it, raises `UnsupportedError`.
    """
    if weights not in (None, "float16", "int8", "int4"):
        raise InputError(f"weights must be 'float16', 'int8' or 'int4', not {weights!r}")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UnsupportedError(
            'converting needs the extra "onnx": run `pip install ".[onnx]"` in a clone of dotms, '
            "or `pip install onnx onnxruntime`"
        )
    from dotms._convert.assemble import assemble
    from dotms._convert.source import read_source
    from dotms._convert.verify import largest_error, sample_of, verified_error
    from dotms._convert.weights import compressed

    read = read_source(Path(source).absolute())
    model = edited(assemble(read, shapes or {}, nhwc=nhwc, max_memory=max_memory), None)
    sample = sample_of(read, model, inputs(model) if callable(inputs) else inputs, max_memory)
    graph = compressed(stored_graph(model), weights) if weights else stored_graph(model)
    float_error, notes = verified_error(read, model, sample, max_memory)
    result = Converted(graph, Paths(read.path, read.weight_files))
    result.float_error = result.error = float_error
    if weights and float_error is not None:
        result.error = largest_error(result, sample, max_memory)
    result.notes, result.findings = tuple(notes), lint(result, release=_RELEASE).findings
    return result
