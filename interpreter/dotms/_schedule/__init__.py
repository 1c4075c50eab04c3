"""Stage 6, schedule: a plan for each set of shapes, with its kernels chosen and its memory laid out."""
