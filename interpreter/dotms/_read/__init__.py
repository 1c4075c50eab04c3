"""Turn bytes into checked records and decoded tensors."""
