"""The facts of a model's inputs, with names for their dynamic dimensions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dotms._errors import InputError, InvalidModelError
from dotms._infer.graph import Inference, infer_graph
from dotms._ir.dims import (
    Dim,
    Undetermined,
    collecting_equations,
    is_arithmetic,
    is_nonnegative,
    named,
    names_in,
    solve_for,
    substitute,
)
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ops.array.joining import Concat

# Files do not name dimensions. These are what each position usually means.
_USUAL_NAMES = {2: ("batch", "length"), 3: ("batch", "length", "features"), 4: ("batch", "height", "width", "channels")}
_NCHW_NAMES = ("batch", "channels", "height", "width")
_SEQUENCE_NAMES = ("batch", "length", "length", "length")
_PAST = "past"
_MOST_PASSES = 3  # Each may settle sizes that hid further equations. A decoder takes two.
_LONGEST_CHAIN = 8  # Of names that stand for other names. The next pass takes what is beyond it.
_EXAMPLE_SIZE = 32


def input_facts(inputs: Sequence[Tensor], shapes: Sequence[Sequence[int]]) -> list[Fact]:
    """Each negative size gets a name of its own."""
    uses: Counter[str] = Counter()

    def fresh(shape: Sequence[int], axis: int) -> Dim:
        return _numbered(_usual_name(shape, axis), uses)

    facts = []
    for tensor, shape in zip(inputs, shapes, strict=True):
        if tensor.dtype is None:
            raise InvalidModelError(f"input {tensor.name!r} is neither numeric nor a string")
        facts.append(Fact(tensor.dtype, tuple(size if size >= 0 else fresh(shape, i) for i, size in enumerate(shape))))
    return facts


def infer_for_display(graph: Graph, shapes: Sequence[Sequence[int]]) -> tuple[list[Fact], Inference]:
    """Infer with input dimensions in terms of each other, where the graph equates them or broadcasts them together.

    Those that broadcast are equal in any ordinary use, though one could be 1. So this is for people, not for passes.
    """
    inputs = input_facts(graph.inputs, shapes)
    order = {name: position for position, name in enumerate(_free_names(inputs))}
    for remaining in reversed(range(_MOST_PASSES)):
        with collecting_equations() as equations:
            inference = infer_graph(graph, inputs)
        if not (remaining and (solved := _solve(equations, order))):
            break
        inputs = _substituted(inputs, solved)
    names = _final_names(graph, shapes, inputs, inference)
    if all(name == str(final) for name, final in names.items()):
        return inputs, inference
    inputs = _substituted(inputs, names)
    return inputs, infer_graph(graph, inputs)


def complete_shapes(
    inputs: Sequence[Fact], shapes: Sequence[Sequence[int]], grow: Mapping[str, int]
) -> list[tuple[int, ...]]:
    """Replace the negative sizes by ones that suit the others. `inputs` are those of `infer_for_display`."""
    free = _free_names(inputs)
    if unknown := [name for name in grow if name not in free]:
        raise InputError(f"the model has no open size {unknown[0]!r}; it has {', '.join(free) or 'none'}")
    dims = [
        fact.shape if fact.rank == len(shape) else [_example_size("", axis) for axis in range(len(shape))]
        for fact, shape in zip(inputs, shapes, strict=True)
    ]
    given = (pair for row in zip(dims, shapes, strict=True) for pair in zip(*row, strict=True))
    sizes: dict[str, Dim] = {}
    for dim, size in sorted((pair for pair in given if pair[1] >= 0), key=lambda pair: len(names_in(pair[0]))):
        if unsettled := sorted(set(names_in(dim)) - sizes.keys()):
            sizes |= dict.fromkeys(unsettled[:-1], 1)
            if isinstance(solution := solve_for(unsettled[-1], substitute(dim, sizes) - size), int):
                if solution < 0:
                    raise InputError(f"the shapes do not suit each other: {dim} is {size}, so {unsettled[-1]} < 0")
                sizes[unsettled[-1]] = solution
    sizes = {name: _example_size(name, axis) for name, (_, axis) in free.items()} | sizes
    grown = {name: size + grow.get(name, 0) for name, size in sizes.items()}

    def complete(dim: Dim, size: int) -> int:
        after = int(substitute(dim, grown))
        return max(0, after if size < 0 else size + after - int(substitute(dim, sizes)))

    return [tuple(map(complete, *row)) for row in zip(dims, shapes, strict=True)]


def _example_size(name: str, axis: int) -> int:
    return 3 if name == "channels" else _EXAMPLE_SIZE if axis else 1


def _usual_name(shape: Sequence[int], axis: int) -> str:
    is_nchw = len(shape) == 4 and shape[1] > 0 and shape[3] < 0
    usual = _NCHW_NAMES if is_nchw else _USUAL_NAMES.get(len(shape), ("batch",))
    return usual[axis] if axis < len(usual) else f"dim{axis}"


def _numbered(stem: str, uses: Counter[str]) -> Dim:
    uses[stem] += 1
    return named(stem if uses[stem] == 1 else f"{stem}_{uses[stem]}")


def _free_names(inputs: Sequence[Fact]) -> dict[str, tuple[int, int]]:
    """The input and the axis where each name first stands alone."""
    places: dict[str, tuple[int, int]] = {}
    for position, fact in enumerate(inputs):
        for axis, dim in enumerate(fact.shape):
            if names_in(dim) == [str(dim)]:
                places.setdefault(str(dim), (position, axis))
    return places


def _substituted(inputs: Sequence[Fact], values: Mapping[str, Dim]) -> list[Fact]:
    return [fact.like(shape=tuple(substitute(dim, values) for dim in fact.shape)) for fact in inputs]


def _solve(equations: Iterable[tuple[Dim, Dim]], order: Mapping[str, int]) -> dict[str, Dim]:
    """Later names in terms of earlier ones, and a sum in terms of its parts. The simplest equations go first."""
    solved: dict[str, Dim] = {}
    for zero in sorted((a - b for a, b in equations), key=lambda zero: len(names_in(zero))):
        for _ in range(_LONGEST_CHAIN):
            if solved.keys().isdisjoint(names := names_in(zero)):
                break
            try:
                zero = substitute(zero, solved)
            except (Undetermined, ZeroDivisionError):  # A divisor became 0, so the equation says nothing.
                zero = 0
        else:
            continue
        for name in sorted(names, key=order.__getitem__, reverse=True) if is_arithmetic(zero) else ():
            if (value := solve_for(name, zero)) is not None and names_in(value) and is_nonnegative(value):
                solved[name] = value
                break
    for name in reversed(solved):  # A value has only names that were solved after it.
        solved[name] = substitute(solved[name], solved)
    return solved


def _final_names(
    graph: Graph, shapes: Sequence[Sequence[int]], inputs: Sequence[Fact], inference: Inference
) -> dict[str, Dim]:
    """Number the remaining names anew, and keep those of images away from caches and masks."""
    pasts, ops = set(_cache_lengths(graph, inputs, inference)), {node.op.name for node in graph.nodes}
    only_attends = {"MatMulFusion", "Softmax"} <= ops and not any(op.startswith("Conv") for op in ops)
    uses: Counter[str] = Counter()
    names = {}
    for name, (position, axis) in _free_names(inputs).items():
        fact = inputs[position]
        has_past = any(pasts.intersection(names_in(dim)) for dim in fact.shape)
        is_no_image = fact.rank == 4 and (only_attends or has_past)
        stem = _SEQUENCE_NAMES[axis] if is_no_image else _usual_name(shapes[position], axis)
        names[name] = _numbered(_PAST if name in pasts else stem, uses)
    return names


def _cache_lengths(graph: Graph, inputs: Sequence[Fact], inference: Inference) -> Iterator[str]:
    """The names of the sizes that the graph appends something else to, and returns."""
    returned = {dim for fact in inference.outputs if isinstance(fact, Fact) for dim in fact.shape}
    inner = {name for name, (_, axis) in _free_names(inputs).items() if axis}
    for subgraph, known in zip(graph.subgraphs, inference.facts, strict=True):
        for node in subgraph.nodes:
            if isinstance(node.op, Concat) and node.inputs and node.outputs:
                first, joined = known.get(node.inputs[0]), known.get(node.outputs[0])
                if isinstance(first, Fact) and isinstance(joined, Fact):
                    old, new = first.shape[node.op.axis], joined.shape[node.op.axis]
                    if str(old) in inner and new in returned and str(old) not in names_in(new - old):
                        yield str(old)
