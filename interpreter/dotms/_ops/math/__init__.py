"""Arithmetic, functions, reductions and ranking."""
