"""Settings that NCCL never exchanges, and that hang or corrupt a job unless every rank has the same."""

from collections.abc import Sequence

from inspector.model.nccl import algorithms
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


def meaning(settings: Settings, version: tuple[int, ...], name: str) -> str:
    """Return the setting's value, written so that two spellings of one thing are equal."""
    if name in NUMBERS:
        return str(settings.number(name, NUMBERS[name]))
    try:
        chosen = algorithms.enabled(settings.text(name), LISTS[name], version)
    except ValueError:
        return settings.text(name)
    return str([sorted(names) for names in chosen.values()])


def disagreements(nodes: Sequence[Node]) -> dict[str, dict[str, str]]:
    """Return each setting that differs between the hosts, with what it means on each host."""
    found = {}
    for name in (*LISTS, *NUMBERS):
        if not any(node.settings.text(name) for node in nodes):
            continue
        by_host = {node.name: meaning(node.settings, node.version, name) for node in nodes}
        if len(set(by_host.values())) > 1:
            found[name] = by_host
    return found
