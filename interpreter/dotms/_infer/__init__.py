"""Stage 4, infer: the dtype, the shape and, for small tensors, the value of every node's outputs."""
