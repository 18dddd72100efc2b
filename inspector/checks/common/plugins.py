"""What is known of net plugins, whether from the hosts or from a log."""

from inspector.checks.fixes import Fix, unset_env
from inspector.model.nccl.settings import read_number

# From each release on, the first and last N of the ncclNetPlugin_vN that it looks for (net.cc of each tag).
INTERFACES = {
    (2, 12): (4, 5), (2, 13): (4, 6), (2, 19): (5, 7), (2, 20): (5, 8), (2, 24): (5, 9), (2, 26): (6, 10),
    (2, 28): (6, 11), (2, 30): (6, 12),
}  # fmt: skip
LAST_RELEASE_READ = (2, 30)
PAIR_FIX: Fix = ("Use the plugin and the NCCL that were released together, as one vendor's image has them.",)
FORCED_FIX = unset_env(
    ["NCCL_NET_GDR_LEVEL"], "If the job hangs in its first collectives, remove NCCL_NET_GDR_LEVEL on every host."
)
TOPOLOGY_FIX = (
    "Compare `nvidia-smi topo -m` with the board. If it is wrong, update the firmware, or give NCCL the vendor's "
    "topology file in NCCL_TOPO_FILE."
)


def interfaces_of(version: tuple[int, ...] | None) -> range:
    """Return the versions of the plugin interface that a release of NCCL takes."""
    spans = [span for since, span in INTERFACES.items() if version and version >= since]
    if not spans:
        return range(0)
    first, last = spans[-1]
    return range(first, last + 1)


def forces_gpu_direct(level: str) -> bool:
    """Return whether the level reaches beyond a PCIe switch.

    The numbers are the old names of the levels (ncclGetLevel in graph/paths.cc).
    """
    return level in ("PHB", "SYS") or (read_number(level) or 0) >= 3
