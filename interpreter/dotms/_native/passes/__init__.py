"""Passes that keep the tensors between instructions in cache, or drop them."""
