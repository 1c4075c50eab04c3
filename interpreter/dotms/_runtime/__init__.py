"""Stages 6 and 7: plan a graph for the shapes that it meets, and run the plans on a backend."""
