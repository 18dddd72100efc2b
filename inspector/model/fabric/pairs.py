"""The pairs of ports to test, so that every link is covered without trying each port against all others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric, Segment
from inspector.model.fabric.swaps import misplaced


class Pair(NamedTuple):
    first: RdmaPort
    second: RdmaPort

    @property
    def hosts(self) -> tuple[str, str]:
        return self.first.host, self.second.host

    def __str__(self) -> str:
        return f"{self.first} - {self.second}"


def planes(ports: Iterable[RdmaPort]) -> list[list[RdmaPort]]:
    """Return every host's first port, then every host's second, and so on.

    These groups are the PCI halves of a cable, or the rails of a switch.
    """
    by_physical_port = defaultdict(list)
    for port in ports:
        by_physical_port[port.physical_port].append(port)
    by_position = defaultdict(list)
    counted: Counter[str] = Counter()
    for physical_port, plug_ports in by_physical_port.items():
        for port in plug_ports:
            counted[physical_port.host] += 1
            by_position[counted[physical_port.host]].append(port)
    return list(by_position.values())


def ring_in_each_plane(ports: Sequence[RdmaPort]) -> Iterator[Pair]:
    """Yield each port with the next of its plane. On a switch each gets two peers, which shows who is at fault."""
    for plane in planes(ports):
        for first, second in pairwise(plane):
            yield Pair(first, second)
        if len(plane) > 2:
            yield Pair(plane[-1], plane[0])


def ports_by_subnet(segment: Segment) -> list[list[RdmaPort]]:
    """Return the segment's RoCE ports, grouped by IP subnet."""
    members = defaultdict(list)
    for port in segment.rdma_ports:
        if port.roce:
            for network in dict.fromkeys(address.network for address in port.addresses):
                members[network].append(port)
    return list(members.values())


def pairs(fabric: Fabric) -> list[Pair]:
    """Return the pairs to test, in the order of the ports.

    Ports of one subnet face each other, as they do in NCCL, even where the cables lead elsewhere.
    """
    found: list[Pair] = []
    paired: set[RdmaPort] = set()

    def add(new_pairs: Iterable[Pair]) -> None:
        for pair in new_pairs:
            found.append(pair)
            paired.update(pair)

    add(Pair(first, second) for first, second in misplaced(fabric) if first.active and second.active)
    add(Pair(port, peer) for port, peer in fabric.unanswered.items())  # a switch may drop only the beacons
    for segment in fabric.segments:
        if not segment.shared:
            continue
        for members in ports_by_subnet(segment):
            if not paired.issuperset(members):
                add(ring_in_each_plane(members))
        add(ring_in_each_plane([port for port in segment.rdma_ports if port not in paired]))
        for port in segment.rdma_ports:  # a host may have more ports than its peers
            if port not in paired:
                peer = next(other for other in segment.rdma_ports if other.host != port.host)
                add([Pair(port, peer)])
    unpaired = [port for port in fabric.active if port not in paired]
    add(ring_in_each_plane([port for port in unpaired if port.addresses and port in fabric.behind_routers]))

    position = {port: index for index, port in enumerate(fabric.active)}
    distinct = {Pair(*sorted(pair, key=lambda port: position[port])) for pair in found}
    return sorted(distinct, key=lambda pair: (position[pair.first], position[pair.second]))


def rounds(tested: Iterable[Pair]) -> list[list[Pair]]:
    """Return the pairs in rounds that can each run at once.

    No host is twice in a round, because its ports share PCIe links and memory.
    """
    found: list[tuple[list[Pair], set[str]]] = []
    for pair in tested:
        for members, busy_hosts in found:
            if busy_hosts.isdisjoint(pair.hosts):
                members.append(pair)
                busy_hosts.update(pair.hosts)
                break
        else:
            found.append(([pair], set(pair.hosts)))
    return [members for members, _ in found]
