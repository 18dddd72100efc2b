"""Checks of the libnccl and the net plugin that each rank loads."""
