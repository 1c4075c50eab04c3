"""Shapes, data movement and indexing."""

from itertools import takewhile

import numpy as np

from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor
from dotms._tools.lint.rule import BOTH, FROM_2_0, ONLY_2_0, READ, SEEN, UP_TO_2_0, Family
from dotms._tools.lint.site import Site, Wiring

family = Family("Shapes, data movement and indexing")

_ARITHMETIC = ("AddFusion", "SubFusion", "MulFusion", "DivFusion")


def _folded(wiring: Wiring) -> set[Tensor]:
    """What the official runtime computes at load, in float32, from the Shape of a tensor with declared sizes."""
    if "folded" not in wiring.memo:
        folded = wiring.memo["folded"] = set()
        for node in wiring.graph.nodes:
            if node.inputs and _folds(node, folded):
                folded.update(node.outputs)
    return wiring.memo["folded"]  # type: ignore[no-any-return]


def _folds(node: Node, folded: set[Tensor]) -> bool:
    if node.op.name == "Shape":
        return min(node.inputs[0].dims, default=-1) >= 0
    computed = [tensor for tensor in node.inputs if not tensor.is_constant]
    if node.op.name in ("MulFusion", "DivFusion") and len(computed) > 1:
        return False
    is_linear = node.op.name in (*_ARITHMETIC, "Concat", "Gather", "Squeeze", "Unsqueeze")
    return is_linear and bool(computed) and folded.issuperset(computed)


@family.refuses(
    "AddFusion Concat DivFusion Gather MulFusion SubFusion Squeeze Unsqueeze",
    "Fails to load if a model output is worked out from the Shape of a tensor with fixed sizes",
    "Runs",
    "Drop the output, or declare an input size as -1",
    ONLY_2_0,
)
def shape_output(s: Site) -> object:
    folded = _folded(s.wiring)
    source = s.wiring.writers.get(s.tensor(0))
    is_relabelled = s.op in ("Squeeze", "Unsqueeze") and source and source.op.name == "Shape"
    return any(tensor in folded and tensor in s.wiring.outputs for tensor in s.node.outputs) and not is_relabelled


@family.differs(
    "DivFusion",
    "Keeps the fraction when it divides a size from Shape and computes on with it",
    "Truncates, as for any integers",
    "Fold the shape arithmetic before converting",
    ONLY_2_0,
)
def shape_division(s: Site) -> object:
    folded = _folded(s.wiring)
    goes_on = any(node.op.name in _ARITHMETIC[:3] and not folded.isdisjoint(node.outputs) for node in s.readers)
    return goes_on and not folded.isdisjoint(s.node.outputs) and (s.array(0) % s.array(1)).any()


@family.differs(
    "Shape",
    "In a loop, keeps the declared shape although the tensor's changes",
    "Reads the shape on each trip",
    "Declare the sizes that change as -1, or count the trips",
    ONLY_2_0,
)
def shape_in_loop(s: Site) -> object:
    is_folded = not _folded(s.wiring).isdisjoint(s.node.outputs)
    return is_folded and s.wiring.is_in_loop(s.subgraph) and s.x.sizes != s.tensor(0).dims


@family.refuses(
    "Flatten",
    "Fails on an axis that is negative or equals the rank",
    "Counts from the end; any axis up to the rank",
    "Use Reshape",
)
def flatten_axis(s: Site) -> object:
    return s["axis"] < 0 or (s["axis"] == s.x.rank and s.x.rank > 1)


@family.refuses(
    "Squeeze Unsqueeze",
    "Fails on axes that are not in ascending order, or skips some; an empty Unsqueeze list squeezes",
    "Any order; an empty Unsqueeze list changes nothing",
    "Sort the axes",
)
def unsorted_axes(s: Site) -> object:
    rank = max(s.x.rank, s.y.rank, 1)
    axes = [axis % rank for axis in (s.ints(1) if s.count > 1 else s["axis"] or ())]
    return axes != sorted(axes) or (s.op == "Unsqueeze" and not axes and 1 in s.x.shape)


def _split_sizes(s: Site) -> tuple[int, ...]:
    return s.ints(1) if s.count > 1 else tuple(s["size_splits"] or ())


@family.refuses("Split", "Allows a size of -1 only last", "-1 anywhere", "Give every size")
def split_rest(s: Site) -> object:
    return -1 in _split_sizes(s)[:-1]


@family.refuses(
    "Split",
    "Refuses an equal split that does not divide",
    "The last part is smaller (an error in v0 files)",
    "Give every size",
    UP_TO_2_0,
)
def split_uneven(s: Site) -> object:
    return not _split_sizes(s) and s.x.sizes[s["axis"]] % len(s.node.outputs)


family.note("Split", "Crashes on a `size_splits` that is present but empty", "Empty means equal", ONLY_2_0, SEEN)
family.note("Split", "Too many sizes, in an input or a v0 file, overflow a buffer", "An error")
family.note("SplitWithOverlap", "Bounds are unchecked", "An error")


@family.refuses(
    "SliceFusion TileFusion",
    "Mishandles `axes` or `dims` other than `0, 1, ...`",
    "Any subset, in any order",
    "List every axis, in order",
)
def axes_subset(s: Site) -> object:
    axes = tuple(s["axes" if s.op == "SliceFusion" else "dims"] or ())
    return axes and axes != tuple(range(s.x.rank if s.op == "SliceFusion" else len(axes)))


@family.differs(
    "StridedSlice",
    "Loses the reversal of other axes when exactly one axis changes size",
    "Reverses them",
    "Reverse with a separate node",
)
def slice_reversal(s: Site) -> object:
    if s.count < 4 or s.x.rank != s.y.rank or min(strides := s.ints(s.count - 1), default=0) >= 0:
        return False
    axes = (s.ints(3) if s.count > 4 else ()) or range(s.x.rank)
    kept = [a == b for a, b in zip(s.x.sizes, s.y.sizes, strict=True)]
    flips = (stride < 0 and kept[axis] and s.x.sizes[axis] > 1 for axis, stride in zip(axes, strides, strict=False))
    return kept.count(False) == 1 and any(flips)


@family.refuses(
    "StridedSlice",
    "With 4 inputs, fails on bounds that are out of range",
    "Clamps them, as TensorFlow does",
    "Use the masks, or exact bounds",
)
def slice_bounds(s: Site) -> object:
    if s.count != 4 or s["ellipsis_mask"] or s["new_axis_mask"]:
        return False
    return any(
        not s[mask] >> axis & 1 and not -size - 1 <= bound <= size
        for mask, position in (("begin_mask", 1), ("end_mask", 2))
        for axis, (bound, size) in enumerate(zip(s.ints(position), s.x.sizes, strict=False))
    )


@family.differs(
    "StridedSlice",
    "Takes an ellipsis for exactly one axis, and with 3 inputs returns `x` whole",
    "TensorFlow's rules; missing strides are 1",
    "Give begin, end and stride for every axis",
)
def slice_form(s: Site) -> object:
    if s.count == 3:
        return s.x.shape != s.y.shape
    entries = s.input(1).sizes[0] if s["ellipsis_mask"] else 0
    is_inner = 0 < s["ellipsis_mask"] < 1 << max(min(entries, 64) - 1, 0)
    return is_inner and entries - int(s["new_axis_mask"]).bit_count() != s.x.rank


def _keeps_sizes(s: Site) -> bool:
    return all(new in (old, 1) for old, new in zip(s.x.sizes, s.y.sizes, strict=True))


@family.differs(
    "Transpose",
    "At load, drops one that swaps equal sizes before a Reshape, unless an earlier Transpose changes a size",
    "Swaps them",
    "Put an Unsqueeze between the two",
    FROM_2_0,
    BOTH,
)
def dropped_transpose(s: Site) -> object:
    if [node.op.name for node in s.readers] != ["Reshape"] or s.tensor(0) not in s.wiring.writers:
        return False
    moved = [axis for axis in s.ints(1) if s.x.sizes[axis] != 1]
    is_resized = any(size < 0 for tensor in s.wiring.inputs for size in tensor.dims)
    if is_resized or moved == sorted(moved) or not _keeps_sizes(s):
        return False
    earlier = takewhile(lambda node: node is not s.node, s.wiring.graph.subgraphs[s.subgraph].nodes)
    return all(_keeps_sizes(s.at(node)) for node in earlier if node.op.name == "Transpose")


@family.differs(
    "Crop",
    "Applies a single offset to `axis` only",
    "It applies to every axis from `axis` on",
    "Give an offset for each axis",
)
def crop_offset(s: Site) -> object:
    offsets = tuple(s["offsets"] or ())
    return len(offsets) == 1 and offsets[0] and s.dtype == "float32" and s["axis"] not in (-1, s.x.rank - 1)


@family.differs(
    "PadFusion",
    "Takes a constant under 1e-5 in size for 0",
    "Used as given",
    "Use 0 or a larger constant",
    evidence=READ,
)
def tiny_pad_value(s: Site) -> object:
    return s["padding_mode"] == "CONSTANT" and 0 < abs(s.number(2) if s.count > 2 else s["constant_value"]) < 1e-5


@family.refuses(
    "BroadcastTo",
    "Pairs a -1 with the input's axes from the left",
    "From the right, as broadcasting does",
    "Give every size",
    evidence=BOTH,
)
def broadcast_rest(s: Site) -> object:
    return s.x.rank != s.y.rank and -1 in (s.ints(1) if s.count > 1 else s["shape"] or ())


@family.refuses(
    "Where",
    "Takes only inputs of the output's size, or single elements",
    "Broadcasts",
    "Put BroadcastTo before it",
    UP_TO_2_0,
)
def where_broadcast(s: Site) -> object:
    return s.count == 3 and any(np.prod(s.input(i).sizes) not in (1, np.prod(s.y.sizes)) for i in range(3))


@family.differs(
    "Where", "Repeats a single element only if it has rank 0", "Broadcasts any rank", "Reshape it to a scalar", ONLY_2_0
)
def where_single_element(s: Site) -> object:
    return s.count == 3 and s.y.size != 1 and any(s.input(i).rank and s.input(i).size == 1 for i in range(3))


@family.refuses("OneHot", "Refuses an axis below -1", "Any axis", "Give the axis as a positive number", FROM_2_0)
def one_hot_axis(s: Site) -> object:
    return s["axis"] < -1


@family.refuses("OneHot", "Refuses a depth that is a model input", "Any depth", "Make the depth a constant", ONLY_2_0)
def one_hot_depth(s: Site) -> object:
    return s.tensor(1) in s.wiring.inputs


@family.refuses("OneHot", "Gives only floats", "The values' dtype", "Use float32 values, then Cast", evidence=BOTH)
def one_hot_dtype(s: Site) -> object:
    return s.y.dtype.kind != "f"


@family.refuses(
    "GatherNd ScatterNd ScatterNdUpdate TensorScatterAdd",
    "Refuses a negative index, or goes out of bounds with it",
    "A negative index counts from the end; one out of range is an error",
    "Add the size to negative indices",
)
def negative_index(s: Site) -> object:
    return (s.array(0 if s.op == "ScatterNd" else 1) < 0).any()


@family.differs(
    "ScatterNd",
    "Writes to wrong positions with two or more coordinates",
    "Right positions",
    "Use ScatterNdUpdate on zeros",
)
def scatter_coordinates(s: Site) -> object:
    return s.x.sizes[-1] > 1


def overwriting(graph: Graph) -> set[Node]:
    """The scatters whose computed input is an output, or has a reader that need not run before them."""
    writers = {tensor: node for node in graph.nodes for tensor in node.outputs}
    found = set()
    for node in graph.nodes:
        if node.op.name == "ScatterNdUpdate" and node.inputs and (x := node.inputs[0]) in writers:
            earlier, pending = {node}, [node]
            while pending:
                fresh = {writers[tensor] for tensor in pending.pop().inputs if tensor is not x and tensor in writers}
                pending += fresh - earlier
                earlier |= fresh
            if x in graph.outputs or any(x in other.inputs for other in graph.nodes if other not in earlier):
                found.add(node)
    return found


@family.differs(
    "ScatterNdUpdate",
    "Writes into a computed input, so that its other readers can get the result instead",
    "The input is untouched",
    "Give it a copy, such as a Concat with one input",
    FROM_2_0,
    BOTH,
)
def scatter_in_place(s: Site) -> object:
    if "overwriting" not in s.wiring.memo:
        s.wiring.memo["overwriting"] = overwriting(s.wiring.graph)
    return s.node in s.wiring.memo["overwriting"]


family.note("ScatterNd", "The output is not cleared first", "Zeros")


@family.differs(
    "EmbeddingLookupFusion",
    "`max_norm` scales every row to that sum",
    "Caps each row's L2 norm",
    "Normalize the table beforehand",
)
def embedding_norm(s: Site) -> object:
    return s["max_norm"] != 0


family.note("InvertPermutation, SparseToDense", "Indices are unchecked", "An error")


@family.differs(
    "SparseToDense",
    "Labels a float output int32, and fails on integer values",
    "The values' dtype",
    "Read the output's bytes as float32, or use ScatterNdUpdate",
)
def sparse_to_dense_dtype(s: Site) -> object:
    return s.y.dtype.kind == "f" or s.wiring.release in ONLY_2_0
