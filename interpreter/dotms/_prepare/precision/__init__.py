"""Resolve how numbers are stored: float16 weights and quantization."""
