"""NCCL's output as typed facts."""
