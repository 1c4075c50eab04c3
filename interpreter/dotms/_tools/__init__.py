"""The tools behind the commands that explain, compare, time and upgrade a model."""
