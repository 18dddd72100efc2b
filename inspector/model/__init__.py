"""What follows from the facts: the fabric, the choices that NCCL will make on it, and a job's groups."""
