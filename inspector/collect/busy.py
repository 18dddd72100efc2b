"""Whether a test would disturb a job on a host, or could use up its memory."""

from collections.abc import Iterator

from inspector.facts.gpu_processes import GpuProcess
from inspector.facts.snapshot import Host, Memory

GIB = 1 << 30
LEAST_FREE = 4 * GIB
MOST_NAMED = 8


def free_memory(host: Host) -> int | None:
    """Return the fewest free bytes that the host or any of its GPUs has, or None if none is known."""
    memory = host.known.memory if host.known else None
    free = [memory.available] if isinstance(memory, Memory) else []
    free += [gpu.free_memory for gpu in host.gpus if isinstance(gpu.free_memory, int)]
    return min(free, default=None)


def has_gpus(host: Host) -> bool:
    """Return whether the machine has a GPU driver that answers, even if its container is given no GPU."""
    facts = host.known
    return bool(facts and (facts.cuda or (facts.container and facts.container.host_gpus)))


def job_processes(host: Host) -> list[GpuProcess]:
    """Return the compute processes that are no part of a desktop, each once and by rising pid."""
    processes = [process for gpu in host.gpus for process in gpu.compute_processes]
    container = host.known.container if host.known else None
    if container and not host.gpus:  # a test of the links needs no GPU, and still disturbs the host's job
        processes = [process for on_gpu in container.host_process_details.values() for process in on_gpu]
    by_pid = {process.pid: process for process in processes if not process.is_desktop}
    return [by_pid[pid] for pid in sorted(by_pid)]


def reasons(host: Host) -> Iterator[str]:
    """Yield why the host is to be left alone: for a job on its GPUs, for its lack of memory, or for both."""
    if processes := job_processes(host):
        named = ", ".join(map(str, processes[:MOST_NAMED]))
        if len(processes) > MOST_NAMED:
            named += f" and {len(processes) - MOST_NAMED} more"
        yield f"its GPU is in use by {named}"
    free = free_memory(host)
    if free is not None and free < LEAST_FREE:
        yield f"only {free / GIB:.1f} GiB of memory is free, and {LEAST_FREE // GIB} GiB is the least"
