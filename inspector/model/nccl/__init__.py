"""A model of NCCL's choices. Each rule names the file and tag of NVIDIA/nccl in which it can be read."""
