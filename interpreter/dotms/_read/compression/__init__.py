"""The ways in which a file can compress a constant."""
