"""InfiniBand subnets. A host sees only a subnet's prefix and its manager's LID, and most subnets keep the defaults."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from inspector.fabric.ports import Endpoint, ip_of


def prefix(end: Endpoint) -> int | None:
    return int(ip_of(end.gids[0].address)) >> 64 if end.gids else None


def subnets(ends: Sequence[Endpoint]) -> list[list[Endpoint]]:
    """What could not be read is taken to be as on most ports, so that it is no fault; `is_one` then doubts it."""
    marks = [(prefix(end), end.port.sm_lid) for end in ends]
    known = Counter(mark for mark in marks if None not in mark).most_common()
    found = defaultdict(list)
    for end, mark in zip(ends, marks, strict=True):
        fitting = (one for one, _ in known if mark[0] in (None, one[0]) and mark[1] in (None, one[1]))
        found[next(fitting, mark) if None in mark else mark].append(end)
    return list(found.values())


def is_one(ends: Sequence[Endpoint]) -> bool:
    """False at any sign that ports which look alike are in several subnets. True is no proof."""
    if any(not end.gids or end.port.sm_lid is None for end in ends):
        return False
    lids = {(end.plug, end.lid) for end in ends if end.lid}
    if len(lids) > len({lid for _, lid in lids}):
        return False
    # IPoIB is one broadcast domain, so hosts that it joins have little reason to share no IP subnet on it.
    networks = defaultdict(set)
    for end in ends:
        for address in end.addresses:
            if address.network.num_addresses > 1:  # a pod's /32 says nothing
                networks[end.host].add(address.network)
    return not networks or bool(set.intersection(*networks.values()))
