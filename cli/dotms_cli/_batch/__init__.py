"""Run a model on every file of a folder, here or on a cluster."""
