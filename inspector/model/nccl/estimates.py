"""Which algorithm NCCL takes at each message size, from the estimates that it logged."""

from collections.abc import Iterator, Sequence

from inspector.facts.graph import Cost
from inspector.model.nccl.algorithms import allowed_for
from inspector.model.nccl.releases import WHOLE_TABLE_LOGGED_SINCE
from inspector.model.nccl.settings import Settings

SIZES = [4 << doublings for doublings in range(31)]  # up to 4 GiB
# The estimates are logged with one decimal, and later releases adjust them, so a closer race is left open.
MARGIN = 1.03
# What Tree reaches of its bandwidth, in tenths, from 64 bytes on in doublings (graph/tuning.cc, v2.30.7-1).
TREE_TENTHS = {
    "ll": (10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10),
    "ll128": (10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10),
    "simple": (9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9),
}
RING_PLATEAU = 1.4  # the factor on the latency of Ring's Simple protocol, for all but the smallest all-reduces
PATTERNS = {"ring": "ring", "tree": "tree", "pat": "pat", "nvls": "nvls", "nvlstree": "nvls"}


def microseconds(cost: Cost, size: int) -> float:
    """Return NCCL's estimate for a message of that many bytes (ncclTopoGetAlgoTime)."""
    latency, bandwidth = cost.latency, cost.bandwidth
    if cost.function == "allreduce":
        tenths, doublings = TREE_TENTHS.get(cost.protocol, ()), (size >> 6).bit_length() - 1
        if cost.algorithm == "tree" and 0 <= doublings < len(tenths):
            bandwidth *= tenths[doublings] / 10
        if (cost.algorithm, cost.protocol) == ("ring", "simple"):
            latency *= RING_PLATEAU
    return latency + size / (1000 * bandwidth)


def tables(costs: Sequence[Cost], function: str, settings: Settings) -> list[list[Cost]]:
    """Return the estimates that NCCL chooses among: one list, or two where it may or may not use LL128.

    CollNet, which NCCL can do without, is left out.
    """
    algorithms, protocols = allowed_for(settings, function)
    usable = [
        cost
        for cost in costs
        if cost.function == function and cost.algorithm in algorithms & PATTERNS.keys() and cost.protocol in protocols
    ]
    if settings.release < WHOLE_TABLE_LOGGED_SINCE or settings.text("NCCL_PROTO"):
        return [usable]
    return [usable, [cost for cost in usable if cost.protocol != "ll128"]]


def contenders(table: Sequence[Cost]) -> Iterator[tuple[int, list[str]]]:
    """Yield each size with the patterns that may win at it."""
    usable = [cost for cost in table if cost.bandwidth > 0]
    for size in SIZES if usable else ():
        times = [(microseconds(cost, size), PATTERNS[cost.algorithm]) for cost in usable]
        shortest, _ = min(times)
        yield size, sorted({pattern for time, pattern in times if time <= shortest * MARGIN})


def winners(costs: Sequence[Cost], function: str, settings: Settings) -> dict[str, bool]:
    """Return the patterns that a collective uses at some size, each with whether that is certain."""
    races = [[patterns for _, patterns in contenders(table)] for table in tables(costs, function, settings)]
    possible = dict.fromkeys(pattern for of_table in races for patterns in of_table for pattern in patterns)
    return {pattern: all([pattern] in of_table for of_table in races) for pattern in possible}


def telling_sizes(costs: Sequence[Cost], function: str, settings: Settings) -> set[int]:
    """Return, for each pattern that may be used, the smallest size at which it wins, or else at which it may.

    Ring is left out, since every broadcast takes it.
    """
    found: set[int] = set()
    for table in tables(costs, function, settings):
        wins: dict[str, int] = {}
        may_win: dict[str, int] = {}
        for size, patterns in contenders(table):
            for pattern in patterns:
                (wins if len(patterns) == 1 else may_win).setdefault(pattern, size)
        found |= {size for pattern, size in (may_win | wins).items() if pattern != "ring"}
    return found
