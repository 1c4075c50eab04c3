"""A stand-in for the official benchmark program."""
