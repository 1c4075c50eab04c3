"""Operators that move, pick or repeat elements."""
