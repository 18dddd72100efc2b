"""Settings that NCCL never exchanges, and that hang or corrupt a job unless every rank has the same."""

from collections.abc import Sequence

from inspector.model.nccl import algorithms, releases
from inspector.model.nccl.node import Node
from inspector.model.nccl.settings import Settings

# The numeric settings, each with NCCL's default. -2 stands for "not set".
NUMBERS = {
    "NCCL_BUFFSIZE": -2,
    "NCCL_LL_BUFFSIZE": -2,
    "NCCL_LL128_BUFFSIZE": -2,
    "NCCL_NTHREADS": -2,
    "NCCL_MIN_NCHANNELS": -2,
    "NCCL_MAX_NCHANNELS": -2,
    "NCCL_MIN_NRINGS": -2,
    "NCCL_MAX_NRINGS": -2,
    "NCCL_MIN_CTAS": -2,
    "NCCL_MAX_CTAS": -2,
    "NCCL_MIN_P2P_NCHANNELS": 1,
    "NCCL_MAX_P2P_NCHANNELS": 64,
    "NCCL_NCHANNELS_PER_NET_PEER": -2,
    "NCCL_P2P_NET_CHUNKSIZE": 1 << 17,
    "NCCL_PAT_ENABLE": 2,
    "NCCL_RUNTIME_CONNECT": 1,
    "NCCL_IB_QPS_PER_CONNECTION": 1,
    "NCCL_IB_SPLIT_DATA_ON_QPS": 0,
}
# The settings that are lists, each with the names that it may hold.
LISTS = {"NCCL_ALGO": algorithms.ALGORITHMS, "NCCL_PROTO": algorithms.PROTOCOLS}
IGNORE_NET_MISMATCH = "NCCL_IGNORE_NET_MISMATCH"


def default_number(name: str, version: tuple[int, ...]) -> int:
    """Return the default that one of `NUMBERS` has in a release."""
    for until, default in releases.EARLIER_DEFAULTS.get(name, {}).items():
        if version < until:
            return default
    return NUMBERS[name]


def default_text(name: str, version: tuple[int, ...]) -> str:
    """Return a value of one of `NUMBERS` or `LISTS` that the release takes as it takes no value at all."""
    if name in NUMBERS:
        return str(default_number(name, version))
    return "^" if version < releases.PER_FUNCTION_LISTS_SINCE else ""  # "all but none"; empty would allow none


def meaning(settings: Settings, version: tuple[int, ...], name: str) -> str:
    """Return the setting's value, written so that two spellings of one thing are equal."""
    if name in NUMBERS:
        return str(settings.number(name, default_number(name, version)))
    try:
        chosen = algorithms.enabled(settings.name_list(name), LISTS[name], version)
    except ValueError:
        return settings.text(name)
    return str([sorted(names) for names in chosen.values()])


def disagreements(nodes: Sequence[Node]) -> dict[str, dict[str, str]]:
    """Return each setting that differs between the hosts, with what it means on each host."""
    found = {}
    for name in (*LISTS, *NUMBERS):
        read = Settings.name_list if name in LISTS else Settings.text
        if not any(read(node.settings, name) for node in nodes):
            continue
        by_host = {node.name: meaning(node.settings, node.version, name) for node in nodes}
        if len(set(by_host.values())) > 1:
            found[name] = by_host
    return found


def device_count_refusal(nodes: Sequence[Node]) -> str | None:
    """Return why rank 0, which is on the first of the hosts, ends init over their numbers of devices, or None.

    The count includes the fused devices beside their ports (initTransportsRank in init.cc, v2.30.7-1).
    """
    if not nodes or nodes[0].version < releases.DEVICE_COUNTS_COMPARED_SINCE:
        return None
    if nodes[0].settings.number(IGNORE_NET_MISMATCH, 1):
        return None
    counts = {len(node.nics) for node in nodes if node.transport == "IB"}
    if len(counts) < 2:
        return None
    return f"0 demands as many network devices on every host, and they have from {min(counts)} to {max(counts)}"
