"""Stage 1, read: bytes to checked records and decoded tensors."""
