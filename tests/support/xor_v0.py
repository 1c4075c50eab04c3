"""Write the sample in the v0 schema: a xor b is relu(a + b) - 2 * relu(a + b - 1)."""

from pathlib import Path

import numpy as np

from support.builder import Builder

MODELS = Path(__file__).parents[2] / "models"
RELU = 1

g = Builder("1.1")
sums = np.float32([[1, 1], [1, 1]]), np.float32([0, -1])
hidden = g.FullConnection(g.input("bits", (4, 2)), *sums, name="hidden", has_bias=True, activation_type=RELU)
xor = g.FullConnection(hidden, np.float32([[1, -2]]), np.float32([0]), name="xor", has_bias=True)
g.subgraphs[0].fields.update(name="xor", tensor_indices=list(range(len(g.tensors))))  # The official runtime wants them.
(MODELS / "xor_v0.ms").write_bytes(g.build(xor, name="xor"))
np.save(MODELS / "xor_bits.npy", np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]))
