"""Which algorithms an operation may use, and which hosts each of them joins."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

from inspector.model.nccl.node import Node
from inspector.model.nccl.releases import PAT_SINCE as PAT_SINCE
from inspector.model.nccl.releases import PER_FUNCTION_LISTS_SINCE, falls_back_on_ring
from inspector.model.nccl.settings import Settings

FUNCTIONS = ("broadcast", "reduce", "allgather", "reducescatter", "allreduce")
ALGORITHMS = ("tree", "ring", "collnetdirect", "collnetchain", "nvls", "nvlstree", "pat")
PROTOCOLS = ("ll", "ll128", "simple")
MOST_CHANNELS = 64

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


def allowed_for(settings: Settings, function: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the algorithms and the protocols that the settings allow for a collective."""
    return (
        enabled(settings.name_list("NCCL_ALGO"), ALGORITHMS, settings.release)[function],
        enabled(settings.name_list("NCCL_PROTO"), PROTOCOLS, settings.release)[function],
    )


def allows_no_more(node: Node, earlier: Mapping[str, str]) -> bool:
    """Return whether the host's settings allow no algorithm or protocol that the `earlier` ones did not."""
    if node.settings.text("NCCL_PROTO") != earlier.get("NCCL_PROTO", ""):
        return False  # naming LL128 turns it on where it would be off
    try:
        before = enabled(earlier.get("NCCL_ALGO", ""), ALGORITHMS, node.version)
        return all(allowed_for(node.settings, function)[0] <= before[function] for function in FUNCTIONS)
    except ValueError:
        return False


def channel_limits(nodes: Sequence[Node]) -> tuple[int, int]:
    """Return the fewest and the most channels that the settings allow. The fewest win (graph/connect.cc, v2.30.7-1)."""
    fewest, most = 1, MOST_CHANNELS
    for node in nodes:
        number = node.settings.number
        # NRINGS is the older name, and -2 stands for "not set".
        floor, ceiling = (
            number(f"NCCL_{bound}_NCHANNELS", number(f"NCCL_{bound}_NRINGS", -2)) for bound in ("MIN", "MAX")
        )
        least_ctas, most_ctas = number("NCCL_MIN_CTAS", 0), number("NCCL_MAX_CTAS", 0)
        if ceiling != -2:
            most = min(most, max(1, ceiling))
        if most_ctas > 0:
            most = min(most, most_ctas)
        fewest = max(fewest, floor, least_ctas)
    return min(fewest, MOST_CHANNELS), most


class Shape(NamedTuple):
    """What the choice of an algorithm needs to know of a communicator."""

    nodes: int
    one_gpu_each: bool
    nvls: bool | None  # whether NVLS can run; None if only NCCL can tell
    collnet: bool  # whether a plugin may offer CollNet


def possible(node: Node, function: str, shape: Shape) -> dict[str, bool]:
    """Return the algorithms that a collective may use where NCCL's estimates are not known.

    Each comes with whether the hardware is known to support it (graph/tuning.cc, v2.30.7-1).
    """
    allowed, protocols = allowed_for(node.settings, function)
    pat_enable = node.settings.number("NCCL_PAT_ENABLE", 2)  # 2: only with one GPU a node
    if node.version < PAT_SINCE or pat_enable == 0 or (pat_enable == 2 and not shape.one_gpu_each):
        allowed -= {"pat"}
    found = {
        cost.algorithm: True
        for cost in costs(function, shape.nodes)
        if cost.algorithm in allowed and cost.protocol in protocols
    }
    if function in ("broadcast", "reduce") or "simple" not in protocols:
        return found
    # Across nodes, plain NVLS needs CollNet.
    nvls_name = "nvls" if shape.nodes == 1 else "nvlstree"
    if shape.nvls is not False and nvls_name in allowed and (shape.nodes == 1 or function == "allreduce"):
        found["nvls"] = bool(shape.nvls)
    # Where CollNet does not come up NCCL does without it, so it counts only if nothing else is allowed.
    if not found and shape.collnet and not allowed.isdisjoint({"collnetdirect", "collnetchain", "nvls"}):
        found["collnet"] = False
    return found


def last_resort(node: Node, function: str) -> dict[str, bool]:
    """Return what a collective uses where the settings leave it no algorithm: Ring in old releases, or nothing."""
    _, protocols = allowed_for(node.settings, function)
    has_protocol = not protocols.isdisjoint(PROTOCOLS)
    return {"ring": True} if falls_back_on_ring(node.version, function, has_protocol) else {}


def chosen(node: Node, function: str, shape: Shape) -> dict[str, bool]:
    """Return the algorithms that a collective uses at some message size, each with whether that is certain."""
    found = possible(node, function, shape)
    has_tuner = node.settings.text("NCCL_TUNER_PLUGIN").lower() not in ("", "none")
    if not found:
        return last_resort(node, function)
    if len(found) == 1:
        return found
    if has_tuner or not shape.one_gpu_each:  # the costs do not apply, so any of them may be used
        return {name: name == "ring" for name in found}

    _, protocols = allowed_for(node.settings, function)
    outcomes = winners(function, shape.nodes, frozenset(found), protocols)
    # Unless it is asked for, LL128 needs a short path from GPU to NIC, which a chip-to-chip link gives.
    sure_of_ll128 = node.settings.text("NCCL_PROTO") or all(gpu.integrated for gpu in node.host.gpus)
    if not sure_of_ll128:
        outcomes = outcomes + winners(function, shape.nodes, frozenset(found), protocols - {"ll128"})
    return {name: all(name in outcome for outcome in outcomes) for name in sorted(set.union(*outcomes))}


def ring(size: int) -> Pairs:
    if size < 2:
        return []
    return [(index, (index + 1) % size) for index in range(size)]


def both_ways(pairs: Pairs) -> Pairs:
    """Return the pairs and then their reverses, each once."""
    reverses = [(receiver, sender) for sender, receiver in pairs]
    return list(dict.fromkeys(pairs + reverses))


def tree_edges(size: int, number: int) -> list[tuple[int, int, int]]:
    """Return each child with its parent and which child it is, in the first or second tree (graph/trees.cc).

    The second tree is the first one mirrored or, for an odd size, shifted by one.
    """

    def placed(index: int) -> int:
        if number == 0:
            return index
        return (index + 1) % size if size % 2 else size - 1 - index

    edges = []
    for index in range(1, size):
        lowest_bit = index & -index
        parent = (index ^ lowest_bit) | (lowest_bit << 1)
        if parent >= size:
            parent = index ^ lowest_bit
        edges.append((placed(index), placed(parent), int(index > parent)))
    return edges


def tree(size: int, channels: int) -> Pairs:
    """Return the edges of NCCL's double binary tree. A single channel has only the first."""
    trees = (0, 1) if channels > 1 else (0,)
    return both_ways([(child, parent) for number in trees for child, parent, _ in tree_edges(size, number)])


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
    if pattern in ("nvls", "collnet"):
        return tree(size, MOST_CHANNELS)
    if pattern == "pat":
        return pat(size)
    if pattern == "send_recv_neighbours":
        return both_ways(ring(size))
    if pattern == "all_to_all":
        return list(permutations(range(size), 2))
    raise ValueError(f"{pattern!r} is no algorithm or point-to-point operation")
