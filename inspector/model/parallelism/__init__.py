"""Parallelism plans: what a launch asks for, and whether the GPUs, the model and the cables allow it."""
