"""The pairs of ports to test, so that every link is covered without trying each port against all others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint
from inspector.fabric.swaps import misplaced


class Pair(NamedTuple):
    first: Endpoint
    second: Endpoint

    @property
    def hosts(self) -> tuple[str, str]:
        return self.first.host, self.second.host

    def __str__(self) -> str:
        return f"{self.first} - {self.second}"


def planes(ends: Iterable[Endpoint]) -> list[list[Endpoint]]:
    """Every host's first port, then every host's second: the PCI halves of a cable, or the rails of a switch."""
    plugs = defaultdict(list)
    for end in ends:
        plugs[end.plug].append(end)
    found, taken = defaultdict(list), dict[str, int]()
    for plug, own in plugs.items():
        for end in own:
            taken[plug.host] = taken.get(plug.host, 0) + 1
            found[taken[plug.host]].append(end)
    return list(found.values())


def around(ends: Sequence[Endpoint]) -> Iterator[Pair]:
    """On a switch each port gets two peers, which shows whose fault a bad pair is."""
    for plane in planes(ends):
        yield from map(Pair, plane, plane[1:] + plane[:1] if len(plane) > 2 else plane[1:])


def pairs(fabric: Fabric) -> list[Pair]:
    """Ports of one subnet face each other, as in NCCL, even where the cables lead elsewhere."""
    found = [Pair(*two) for two in misplaced(fabric) if two[0].active and two[1].active]
    used = {end for pair in found for end in pair}

    def add(new: Iterable[Pair]) -> None:
        found.extend(fresh := list(new))
        used.update(end for pair in fresh for end in pair)

    for segment in (one for one in fabric.segments if one.shared):
        subnets = defaultdict(list)
        for end in segment.endpoints:
            for network in dict.fromkeys(address.network for address in end.addresses if end.roce):
                subnets[network].append(end)
        for members in subnets.values():
            add(around(members) if not used.issuperset(members) else ())
        add(around([end for end in segment.endpoints if end not in used]))
        for end in segment.endpoints:  # a host may have more ports than its peers
            if end not in used:
                add([Pair(end, next(peer for peer in segment.endpoints if peer.host != end.host))])
    add(around([end for end in fabric.active if end not in used and end.addresses and end in fabric.behind_routers]))

    order = {end: at for at, end in enumerate(fabric.active)}
    ordered = {Pair(*sorted(pair, key=order.__getitem__)) for pair in found}
    return sorted(ordered, key=lambda pair: (order[pair.first], order[pair.second]))


def rounds(tested: Iterable[Pair]) -> list[list[Pair]]:
    """No host is twice in a round, because its ports share PCIe links and memory."""
    found: list[tuple[list[Pair], set[str]]] = []
    for pair in tested:
        free = next((one for one in found if one[1].isdisjoint(pair.hosts)), None)
        if free is None:
            found.append(free := ([], set()))
        free[0].append(pair)
        free[1].update(pair.hosts)
    return [members for members, _ in found]
