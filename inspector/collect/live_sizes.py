"""The further message sizes that make a live run use every algorithm that the job could get."""

from collections.abc import Sequence

from inspector.collect.busy import free_memory
from inspector.collect.run_plan import BUFFER_BYTES, MIB, SIZES
from inspector.facts.graph import Cost
from inspector.facts.run import Operation
from inspector.facts.snapshot import Host
from inspector.model.nccl import algorithms, estimates, releases
from inspector.model.nccl.settings import Settings

LARGEST = 256 * MIB
COPIES = 6  # of a message that a rank holds at once: two on the GPU, and what it sends, expects and gets
WITHOUT_ESTIMATES = [MIB, 4 * MIB, 32 * MIB, 128 * MIB]


def largest(hosts: Sequence[Host]) -> int:
    """Return the largest message for which each host's ranks need a quarter of its free memory at most."""
    limit = LARGEST
    for host in hosts:
        free = free_memory(host)
        if free is None:
            return BUFFER_BYTES
        limit = min(limit, free // 4 // COPIES // max(1, len(host.gpus)))
    return max(limit, BUFFER_BYTES)


def further(operation: Operation, costs: Sequence[Cost], hosts: Sequence[Host]) -> list[int]:
    """Return the sizes to run besides the usual ones: for each algorithm, the smallest at which NCCL takes it."""
    function = operation.replace("_", "")  # as NCCL_ALGO spells it
    if costs and function in algorithms.FUNCTIONS:
        settings = Settings.of(hosts[0]).read_by(releases.of(hosts[0]), ())
        try:
            wanted = estimates.telling_sizes(costs, function, settings)
        except ValueError:  # a patched library may take names in NCCL_ALGO that NVIDIA's refuses
            wanted = set(WITHOUT_ESTIMATES)
    elif operation == "all_reduce" and any(len(host.gpus) > 1 for host in hosts):
        wanted = set(WITHOUT_ESTIMATES)
    else:
        return []
    return sorted(size for size in wanted - set(SIZES[operation]) if size <= largest(hosts))
