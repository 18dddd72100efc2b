"""Which algorithms an operation may use, and which hosts each of them joins."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

from inspector.model.nccl.node import Node
from inspector.model.nccl.releases import PAT_SINCE as PAT_SINCE
from inspector.model.nccl.releases import PER_FUNCTION_LISTS_SINCE, falls_back_on_ring

FUNCTIONS = ("broadcast", "reduce", "allgather", "reducescatter", "allreduce")
ALGORITHMS = ("tree", "ring", "collnetdirect", "collnetchain", "nvls", "nvlstree", "pat")
PROTOCOLS = ("ll", "ll128", "simple")

Pairs = list[tuple[int, int]]  # sender and receiver, as positions in the order of hosts


class Cost(NamedTuple):
    """NCCL's estimate of how long an algorithm takes with one protocol."""

    algorithm: str
    protocol: str
    latency: float
    per_byte: float

    def time(self, message_size: float) -> float:
        return self.latency + self.per_byte * message_size


def listed_names(text: str) -> frozenset[str]:
    """Return the names in a list such as `ring,tree` or `^tree`."""
    return frozenset(name for name in text.removeprefix("^").split(",") if name)


def selected_names(text: str, names: tuple[str, ...]) -> frozenset[str]:
    """Return the names in the list, or after a leading ^ all other `names`."""
    if text.startswith("^"):
        return frozenset(names) - listed_names(text)
    return listed_names(text)


@cache
def enabled(text: str, names: tuple[str, ...], version: tuple[int, ...]) -> dict[str, frozenset[str]]:
    """Return, for each collective, which of `names` a value of NCCL_ALGO or NCCL_PROTO allows.

    Raise ValueError where NCCL refuses the value (graph/tuning.cc, v2.30.7-1).
    """
    allowed = dict.fromkeys(FUNCTIONS, frozenset(names))
    if not text:
        return allowed
    if version < PER_FUNCTION_LISTS_SINCE:  # one list serves all collectives, and unknown names are passed over
        return dict.fromkeys(FUNCTIONS, selected_names(text.lower(), names))

    for position, entry in enumerate(text.lower().split(";")):
        parts = [part for part in entry.split(":") if part]
        if not parts:
            continue
        functions: Sequence[str]
        if len(parts) == 1:
            if position > 0:
                raise ValueError(f"only the first entry may lack a function name, and {entry!r} does")
            functions, listed = FUNCTIONS, parts[0]
        else:
            if parts[0] not in FUNCTIONS:
                raise ValueError(f"{parts[0]!r} is not one of {', '.join(FUNCTIONS)}")
            functions, listed = [parts[0]], parts[1]
        if unknown := listed_names(listed) - set(names):
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(names)}")
        for function in functions:
            allowed[function] = selected_names(listed, names)
    return allowed


def costs(function: str, size: int, tree_share: float = 1) -> Iterator[Cost]:
    """Yield the cost of each way to run a collective on `size` hosts with one GPU each (graph/tuning.cc, v2.30.7-1).

    The ring's links have speed 1, and those of Tree and PAT `tree_share`.
    """
    depth = size.bit_length() - 1
    steps = 2 * (size - 1) if function == "allreduce" else size - 1
    for protocol, ring_latency, tree_latency, hop_latency, ring_speed, tree_speed in (
        ("ll", 6.6, 6.8, 5.0, 0.5, 1 / 3.8),
        ("ll128", 14.0, 14.0, 8.5, 0.92, 120 / 128),
        ("simple", 8.4, 8.4, 14.0, 1.0, 1.0),
    ):
        yield Cost("ring", protocol, ring_latency + steps * hop_latency, steps / size / ring_speed)
        if function == "allreduce":
            bandwidth = 0.92 * 0.85 * tree_speed * tree_share
            yield Cost("tree", protocol, tree_latency + 2 * depth * hop_latency, 2 / bandwidth)
    if function in ("allgather", "reducescatter"):
        yield Cost("pat", "simple", 8.0 + 4.0 * depth + 2.8 * size, 1 / (0.75 * tree_share))


def cheapest_at_some_size(options: list[Cost]) -> set[str]:
    """Return the algorithms that win at some message size. The link speed only scales the sizes.

    Each cost is a straight line, so the winner can change only where two of them cross.
    """
    if not options:
        return set()
    sizes = [0.0]
    for first, second in combinations(options, 2):
        if abs(first.per_byte - second.per_byte) > 1e-9:
            crossing = (second.latency - first.latency) / (first.per_byte - second.per_byte)
            if crossing > 0:
                sizes.append(crossing * 1.001)
    return {min(options, key=lambda cost: cost.time(size)).algorithm for size in sizes}


@cache
def winners(function: str, size: int, allowed: frozenset[str], protocols: frozenset[str]) -> list[set[str]]:
    """Return the winning algorithms if the trees are as fast as the ring, and then if they are half as fast.

    NCCL's topology search gives either, by GPU link figures that vary with the load.
    """
    found = []
    for tree_share in (1, 0.5):
        options = costs(function, size, tree_share)
        usable = [cost for cost in options if cost.algorithm in allowed and cost.protocol in protocols]
        found.append(cheapest_at_some_size(usable))
    return found


def chosen(node: Node, function: str, size: int, one_gpu_each: bool) -> dict[str, bool]:
    """Return the algorithms that a collective uses at some message size, each with whether that is certain."""
    allowed = enabled(node.settings.name_list("NCCL_ALGO"), ALGORITHMS, node.version)[function]
    protocols = enabled(node.settings.name_list("NCCL_PROTO"), PROTOCOLS, node.version)[function]
    pat_enable = node.settings.number("NCCL_PAT_ENABLE", 2)  # 2: only with one GPU a host
    if node.version < PAT_SINCE or pat_enable == 0 or (pat_enable == 2 and not one_gpu_each):
        allowed -= {"pat"}

    has_tuner = node.settings.text("NCCL_TUNER_PLUGIN").lower() not in ("", "none")
    if one_gpu_each and not has_tuner:
        outcomes = winners(function, size, allowed, protocols)
        # Unless it is asked for, LL128 needs a short path from GPU to NIC, which a chip-to-chip link gives.
        sure_of_ll128 = node.settings.text("NCCL_PROTO") or all(gpu.integrated for gpu in node.host.gpus)
        if not sure_of_ll128:
            outcomes = outcomes + winners(function, size, allowed, protocols - {"ll128"})
        found = {name: all(name in outcome for outcome in outcomes) for name in sorted(set.union(*outcomes))}
    else:  # the costs do not apply, so any allowed algorithm may be used
        found = {
            cost.algorithm: cost.algorithm == "ring" for cost in costs(function, size) if cost.algorithm in allowed
        }
        if function == "allreduce" and "nvlstree" in allowed and not one_gpu_each:
            found.setdefault("tree", False)

    has_protocol = not protocols.isdisjoint(PROTOCOLS)
    if not has_protocol:
        found = {}
    if not found and falls_back_on_ring(node.version, function, has_protocol):
        return {"ring": True}
    return found


def ring(size: int) -> Pairs:
    if size < 2:
        return []
    return [(index, (index + 1) % size) for index in range(size)]


def both_ways(pairs: Pairs) -> Pairs:
    """Return the pairs and then their reverses, each once."""
    reverses = [(receiver, sender) for sender, receiver in pairs]
    return list(dict.fromkeys(pairs + reverses))


def tree(size: int, channels: int) -> Pairs:
    """Return the edges of NCCL's double binary tree (graph/trees.cc, v2.30.7-1).

    The second tree is the first one mirrored or, for an odd size, shifted by one. A single channel has only the first.
    """
    edges = []
    for index in range(1, size):
        lowest_bit = index & -index
        parent = (index ^ lowest_bit) | (lowest_bit << 1)
        if parent >= size:
            parent = index ^ lowest_bit
        edges.append((index, parent))
    if channels <= 1:
        return both_ways(edges)
    if size % 2:
        second_tree = [((child + 1) % size, (parent + 1) % size) for child, parent in edges]
    else:
        second_tree = [(size - 1 - child, size - 1 - parent) for child, parent in edges]
    return both_ways(edges + second_tree)


def pat(size: int) -> Pairs:
    """Return the hosts that are a power of two apart (ncclTransportPatConnect in transport/generic.cc, v2.30.7-1)."""
    distances = [1 << power for power in range((size - 1).bit_length())]
    return both_ways([(index, (index + distance) % size) for distance in distances for index in range(size)])


@cache
def joined(pattern: str, size: int, channels: int) -> Pairs:
    """Return the pairs of hosts that an algorithm or a point-to-point operation connects."""
    if pattern == "ring":
        return ring(size)
    if pattern == "tree":
        return tree(size, channels)
    if pattern == "pat":
        return pat(size)
    if pattern == "send_recv_neighbours":
        return both_ways(ring(size))
    if pattern == "all_to_all":
        return list(permutations(range(size), 2))
    raise ValueError(f"{pattern!r} is no algorithm or point-to-point operation")
