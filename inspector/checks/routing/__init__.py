"""Checks of the connections that NCCL would make between the hosts."""
