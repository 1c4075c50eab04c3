"""The facts of a model's inputs, with names for their dynamic dimensions."""

from collections import Counter
from collections.abc import Sequence

from dotms._errors import InvalidModelError
from dotms._infer.graph import Inference, infer_graph
from dotms._ir.dims import Dim, broadcast_names, named, substitute
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor

# Files do not name dimensions. These are what each position usually means.
_USUAL_NAMES = {
    2: ("batch", "length"),
    3: ("batch", "length", "features"),
    4: ("batch", "height", "width", "channels"),
}
_NCHW_NAMES = ("batch", "channels", "height", "width")
_MOST_RENAMINGS = 8  # A chain of inputs that each broadcast with the next would need a pass for each.


def input_facts(inputs: Sequence[Tensor], shapes: Sequence[Sequence[int]]) -> list[Fact]:
    """Each negative size gets a name of its own."""
    uses: Counter[str] = Counter()

    def fresh(shape: Sequence[int], axis: int) -> Dim:
        is_nchw = len(shape) == 4 and shape[1] > 0 and shape[3] < 0
        usual = _NCHW_NAMES if is_nchw else _USUAL_NAMES.get(len(shape), ("batch",))
        stem = usual[axis] if axis < len(usual) else f"dim{axis}"
        uses[stem] += 1
        return named(stem if uses[stem] == 1 else f"{stem}_{uses[stem]}")

    facts = []
    for tensor, shape in zip(inputs, shapes, strict=True):
        if tensor.dtype is None:
            raise InvalidModelError(f"input {tensor.name!r} is neither numeric nor a string")
        facts.append(Fact(tensor.dtype, tuple(size if size >= 0 else fresh(shape, i) for i, size in enumerate(shape))))
    return facts


def infer_for_display(graph: Graph, shapes: Sequence[Sequence[int]]) -> tuple[list[Fact], Inference]:
    """Infer with one name for input dimensions that the graph broadcasts together.

    They are equal in any ordinary use, though one could be 1. So this is for people to read, not for passes.
    """
    inputs = input_facts(graph.inputs, shapes)
    inference = infer_graph(graph, inputs)
    for _ in range(_MOST_RENAMINGS):
        tensors = (fact for known in inference.facts for fact in known.values() if isinstance(fact, Fact))
        pairs = {tuple(names) for fact in tensors for dim in fact.shape if (names := broadcast_names(dim))}
        if not pairs:
            break
        renamed = {later: named(earlier) for earlier, later in sorted(pairs)}
        inputs = [fact.like(shape=tuple(substitute(dim, renamed) for dim in fact.shape)) for fact in inputs]
        inference = infer_graph(graph, inputs)
    return inputs, inference
