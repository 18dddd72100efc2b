"""The flags that a container needs, as fixes."""

from inspector.checks.fixes import Command, Fix

LOCK_FLAGS = "--cap-add IPC_LOCK --ulimit memlock=-1"
RDMA_FLAGS = f"--device /dev/infiniband {LOCK_FLAGS}"
OR_TCP = "If TCP is what you want, set NCCL_IB_DISABLE=1 on every host."


def add_flags(flags: str, compose: str, before: str = "", after: str = "") -> Fix:
    """Return the fix that adds flags to `docker run`, or their keys to a Compose file, between two other sentences."""
    return (
        f"{before} Start the container with:".lstrip(),
        Command(flags),
        f"In a Compose file that is {compose}. {after}".rstrip(),
    )
