"""Operators on strings and their hashes."""
