"""Stage 5, simplify: portable passes, once per model."""
