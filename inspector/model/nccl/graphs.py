"""Which of a host's logged graphs holds for given settings.

A setting is taken to change the graph unless it is known not to.
"""

import re
from collections.abc import Collection, Mapping

from inspector.facts.graph import Graph
from inspector.facts.snapshot import Host
from inspector.model.nccl.settings import Settings

# NCCL reads these only when it connects, logs or waits.
NO_BEARING = re.compile(
    r"NCCL_(DEBUG\w*|SOCKET_\w+|COMM_ID|HOSTID|RAS_\w+|RUNTIME_CONNECT|VERSION|\w+_DUMP_FILE"
    r"|IB_(SUBNET_\w+|GID_INDEX|ADDR_\w+|ROCE_VERSION_NUM|PKEY\w*|TC|SL|TIMEOUT|RETRY_CNT|MQP_\w+|QPS_PER_CONNECTION))"
)
OTHER_SOFTWARE = ("LD_LIBRARY_PATH", "LD_PRELOAD")
CHOICE_OF_GPUS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
# These are applied after the topology search, so they change only what is logged of the communicator.
CHOICE_OF_ALGORITHM = ("NCCL_ALGO", "NCCL_PROTO")
CHANNEL_LIMITS = tuple(
    f"NCCL_{bound}_{what}" for bound in ("MIN", "MAX") for what in ("NCHANNELS", "NRINGS", "CTAS", "P2P_NCHANNELS")
)
CHOICE_OF_PLUGIN = ("NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_PLUGIN_P2P", "NCCL_IBEXT_DISABLE", *OTHER_SOFTWARE)


def relevant(settings: Settings) -> dict[str, str]:
    """Return the settings that a graph is saved with."""
    return {
        name: variable.value
        for name, variable in settings.variables.items()
        if name in OTHER_SOFTWARE + CHOICE_OF_GPUS or (name.startswith("NCCL_") and not NO_BEARING.fullmatch(name))
    }


def differing(graph: Graph, settings: Mapping[str, str]) -> set[str]:
    """Return the names of the relevant settings that were otherwise when the graph was made."""
    return {name for name, _ in graph.settings.items() ^ settings.items()}


def graph_for(host: Host, settings: Settings) -> Graph | None:
    """Return the graph that an init with these settings would log again, or None if the host has none.

    Of several, that is the one whose settings are nearest.
    """
    if not host.graphs:
        return None
    now, after_the_search = relevant(settings), {*CHOICE_OF_ALGORITHM, *CHANNEL_LIMITS}
    fitting = [graph for graph in reversed(host.graphs) if differing(graph, now) <= after_the_search]
    return min(fitting, key=lambda graph: len(differing(graph, now)), default=None)


def is_unchanged(graph: Graph, settings: Settings, names: Collection[str]) -> bool:
    """Return whether each of these settings is as it was when the graph was made."""
    return differing(graph, relevant(settings)).isdisjoint(names)


def logged_network(host: Host, settings: Settings) -> str | None:
    """Return the network that NCCL has been seen to take with this choice of plugin, or None.

    It takes sockets where it finds no device, so that says nothing about other settings.
    """
    if graph := graph_for(host, settings):
        return graph.network
    for graph in reversed(host.graphs):
        if graph.network != "Socket" and is_unchanged(graph, settings, CHOICE_OF_PLUGIN):
            return graph.network
    return None
