"""The dtype, the shape and, for small tensors, the value of every node's outputs."""
