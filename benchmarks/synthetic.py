"""Models made for measuring, written with the tests' builder."""

import sys
from typing import Any

import numpy as np
from build import HERE

sys.path.append(str(HERE.parent / "tests"))

from support import Builder, encoders
from support.builder import Handle
from support.control import while_model

WEIGHT_SHAPE, WEIGHT_COUNT = (1000, 1000), 25
_INDEXING, _SPARSE, _FSE, _BIT_PACKING, _FSE_INT = range(1, 6)
_BOOL, _INT32, _FLOAT32 = 30, 34, 43
_QUANTIZED_WEIGHTS = 4


def summing_loop() -> bytes:
    """Adds a vector of three to itself, as many times as the second input says."""
    g = Builder(version="MindSpore Lite 2.0.0")
    x, trips = g.input("x", (3,)), g.input("trips", (1,), np.int32)
    while_model(
        g,
        [np.array([0], np.int32), trips, x, x],
        lambda i, n, total, step: g.Less(i, n),
        lambda i, n, total, step: [g.AddFusion(i, [1]), n, g.AddFusion(total, step), step],
        lambda i, n, total, step: [total],
    )
    _declare_for_official_runtime(g)
    data: bytes = g.build(Handle(g.subgraphs[-1].output_indices[0]))
    return data


def _declare_for_official_runtime(g: Builder) -> None:
    """It wants names, each subgraph's list of tensors, and the dtypes of a loop's values before it runs."""
    for index, tensor in enumerate(g.tensors):
        tensor.fields["name"] = f"t{index}"
    for index, subgraph in enumerate(g.subgraphs):
        nodes = [g.nodes[position] for position in subgraph.node_indices]
        used = {tensor for node in nodes for tensor in (*node.input_index, *node.output_index)}
        parameters = subgraph.fields.get("input_indices", [])
        subgraph.fields.update(name=f"subgraph_{index}", tensor_indices=sorted(used.union(parameters)))
        for counter in parameters[:2] if index else ():
            g.tensors[counter].fields["data_type"] = _INT32
    for node in g.nodes:
        if node.name.startswith("Less"):
            g.tensors[node.output_index[0]].fields["data_type"] = _BOOL


def filling_loop() -> bytes:
    """Fills a tensor list with a vector of three, in as many slots as the second input says, and stacks it."""
    g = Builder()
    x, slots = g.input("x", (3,)), g.input("slots", (), np.int32)
    data: bytes = while_model(
        g,
        [0, slots, g.TensorListReserve([3], slots, element_dtype=_FLOAT32), x],
        lambda i, n, items, row: g.Less(i, n),
        lambda i, n, items, row: [g.AddFusion(i, 1), n, g.TensorListSetItem(items, i, row), row],
        lambda i, n, items, row: [g.TensorListStack(items, [3], num_elements=-1)],
    )
    return data


def chain(nodes: int) -> bytes:
    """Residual blocks of four nodes, on a 4 by 8 input."""
    g, rng = Builder(), np.random.default_rng(0)
    x = g.input("x", (4, 8))
    for _ in range(nodes // 4):
        hidden = g.MatMulFusion(x, rng.standard_normal((8, 8), np.float32))
        x = g.Softmax(g.AddFusion(x, g.Sin(hidden)), axis=[-1])
    data: bytes = g.build(x)
    return data


def narrow_forms(weights: np.ndarray) -> dict[str, tuple[bytes, dict[str, Any]]]:
    """For each width that kernels read, the bytes and tensor fields that store these 4-bit integers."""
    nibbles = (weights.ravel() + 8).astype(np.uint8)
    return {
        "float32": ((weights / 3).astype(np.float32).tobytes(), {}),  # Whole numbers would be held in 16 bits.
        "float16": (weights.astype(np.float16).tobytes(), {"dtype": np.float16}),
        "8 bits": ((16 * weights).astype(np.int8).tobytes(), _tagged(0)),
        "4 bits": ((nibbles[::2] + 16 * nibbles[1::2]).tobytes(), _tagged(_BIT_PACKING, 4)),
    }


def _tagged(scheme: int, width: int = 8) -> dict[str, Any]:
    quant = [{"scale": 1.0, "zero_point": 0, "num_bits": width, "inited": True}]
    return {"dtype": np.int8, "quant": quant, "weight_quant_compress_type": scheme}


def stored_forms(weights: np.ndarray) -> dict[str, tuple[bytes, dict[str, Any]]]:
    """For each scheme, the bytes and tensor fields that store these 6-bit integers."""
    values = weights.ravel().tolist()
    return {
        "float32": ((weights / 3).astype(np.float32).tobytes(), {}),  # Whole numbers would be held in 16 bits.
        "float16": (weights.astype(np.float16).tobytes(), {"dtype": np.float16}),
        "int8": (weights.astype(np.int8).tobytes(), _tagged(0)),
        "bit packing": (b"".join(encoders.bit_packed(row, 6) for row in weights.tolist()), _tagged(_BIT_PACKING, 6)),
        "indexing": (encoders.indexed(values, 8), _tagged(_INDEXING)),
        "sparse": (encoders.sparse(values, 8, [0]), _tagged(_SPARSE)),
        "FSE": (encoders.fse(values, "f"), {"weight_quant_compress_type": _FSE}),
        "FSE of integers": (encoders.fse(values, "i"), _tagged(_FSE_INT)),
        "Huffman": (encoders.huffman(values), _tagged(0) | {"enable_huffman_code": True}),
    }


def products(stored: bytes, fields: dict[str, Any]) -> bytes:
    """Multiplies its input by each of WEIGHT_COUNT copies of a stored matrix."""
    g = Builder()
    x = g.input("x", (1, WEIGHT_SHAPE[0]))
    matrices = (
        g.tensor(f"w{i}", WEIGHT_SHAPE, data=np.frombuffer(stored, np.uint8), node_type=0, **fields)
        for i in range(WEIGHT_COUNT)
    )
    data: bytes = g.build(*(g.MatMulFusion(x, matrix, quant_type=_QUANTIZED_WEIGHTS) for matrix in matrices))
    return data
