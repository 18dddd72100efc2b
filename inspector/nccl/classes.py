"""Classes of equal hosts. Between two classes, what holds for one pair of hosts holds for all."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from inspector.fabric.classes import network_classes
from inspector.fabric.links import Fabric
from inspector.nccl.gids import subnet
from inspector.nccl.node import Node
from inspector.nccl.settings import Settings
from inspector.snapshot.facts import Cuda, Host, Verbs

MOST_PAIRED = 24  # classes of which every two are judged
LARGEST_SAMPLED, SMALLEST_SAMPLED = 2, 4
OWN_TO_A_HOST = ("NCCL_DEBUG", "NCCL_HOSTID", "NCCL_SOCKET_IFNAME")


def software(host: Host, settings: Settings) -> Hashable:
    """All that a `Node` reads, other than ports."""
    if not (facts := host.known):
        return None
    values = frozenset(
        (name, variable.value)
        for name, variable in settings.variables.items()
        if name.startswith("NCCL_") and not name.startswith(OWN_TO_A_HOST)
    )
    library = (host.library.version, tuple(host.library.parameters)) if host.library else None
    gpus = tuple((g.name, g.pci_path, g.numa_node, g.capability, g.nvlinks, g.nvswitch, g.dma_buf) for g in host.gpus)
    verbs = tuple(facts.verbs.devices) if isinstance(facts.verbs, Verbs) else repr(facts.verbs)
    cuda = facts.cuda.version if isinstance(facts.cuda, Cuda) else None
    return values, library, gpus, verbs, cuda, repr(facts.plugins), facts.peer_memory, host.foreign


def of_hosts(fabric: Fabric, settings: Mapping[str, Settings]) -> dict[str, int]:
    network, numbers = network_classes(fabric), dict[Hashable, int]()
    signatures = ((name, (network[name], software(host, settings[name]))) for name, host in fabric.hosts.items())
    return {name: numbers.setdefault(signature, len(numbers)) for name, signature in signatures}


def by_address(nodes: Sequence[Node]) -> dict[str, Hashable]:
    """Two settings make NCCL look at the addresses themselves."""
    if not any(node.routes or node.settings.text("NCCL_IB_ADDR_RANGE") for node in nodes):
        return {}
    lengths = {node.prefix_length for node in nodes if node.routes and 1 <= node.prefix_length <= 32}
    own = {
        node.name: [(n, subnet(lane.gid, n)) for n in lengths for lane in node.lanes if lane.endpoint.roce]
        for node in nodes
    }
    users = Counter(one for subnets in own.values() for one in set(subnets))
    return {
        node.name: (*(lane.index for lane in node.lanes), *(one if users[one] > 1 else None for one in own[node.name]))
        for node in nodes
    }


def all_pairs(classes: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """A pair within each class, and one for every two. Of very many classes, each faces only the largest."""
    firsts, largest = [members[0] for members in classes], max(classes, key=len)[0]
    within = [(members[0], members[1]) for members in classes if len(members) > 1]
    every = len(classes) <= MOST_PAIRED
    return within + [(a, b) for a in firsts for b in firsts if a != b and (every or largest in (a, b))]


def sample(classes: Sequence[Sequence[str]], order: Sequence[str]) -> tuple[str, ...]:
    """The hosts that settings are tried on: two of each common class, far apart, and one of each odd one."""
    by_size = sorted(classes, key=len, reverse=True)
    common, others = by_size[:LARGEST_SAMPLED], by_size[LARGEST_SAMPLED:]
    odd = [members for members in others[-SMALLEST_SAMPLED:] if len(others) < 8 or len(members) < len(common[-1])]
    chosen = {name for members in common for name in (members[0], members[-1])} | {members[0] for members in odd}
    return tuple(name for name in order if name in chosen)
