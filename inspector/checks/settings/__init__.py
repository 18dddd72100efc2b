"""Checks of the variables that NCCL and the engines read."""
