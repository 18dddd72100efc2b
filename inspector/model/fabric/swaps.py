"""Cables that contradict the addresses, and the physical ports to exchange."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, combinations

from inspector.model.fabric.ports import PhysicalPort, RdmaPort
from inspector.model.fabric.segments import Fabric, Segment, subnet_groups

MOST_SEARCHED = 40  # physical ports; beyond that, new addresses are less work than new cabling

Cabling = dict[PhysicalPort, Segment | None]  # what each physical port leads into; None if it is empty


def all_ports(fabric: Fabric) -> Iterator[RdmaPort]:
    """Yield every port, active or not."""
    return chain.from_iterable(fabric.rdma_ports.values())


def is_one_port_a_host(ports: list[RdmaPort]) -> bool:
    """Return whether there are several ports, each on a different host."""
    return 1 < len(ports) == len({port.host for port in ports})


def intended_links(fabric: Fabric) -> Iterator[tuple[RdmaPort, RdmaPort]]:
    """Yield the pairs of ports that their addresses put on one link.

    The first of each pair is the subnet's anchor: an active port on the segment where most of the subnet is.
    """
    for group in subnet_groups(port for port in all_ports(fabric) if port.roce):
        members = list(dict.fromkeys(port for port, _ in group))
        active = [port for port in members if port.active]
        if not is_one_port_a_host(members):
            members = active  # a port with no cable may keep an address from an earlier plan
        if not active or not is_one_port_a_host(members):
            continue
        commonest, _ = Counter(map(fabric.segment, active)).most_common(1)[0]
        anchor = next(port for port in active if fabric.segment(port) is commonest)
        for port in members:
            if port is not anchor:
                yield anchor, port


@lru_cache(maxsize=1)  # several checks ask in turn
def misplaced(fabric: Fabric) -> list[tuple[RdmaPort, RdmaPort]]:
    """Return the intended links that the beacons refute."""
    if not any(segment.measured for segment in fabric.segments):
        return []
    hosts_in_subnet = defaultdict(set)
    for port in fabric.active:
        for address in port.addresses:
            hosts_in_subnet[fabric.segment(port), address.network].add(port.host)

    def has_peer(port: RdmaPort) -> bool:
        """Return whether another host on the port's segment is in one of its subnets."""
        segment = fabric.segment(port)
        return any(len(hosts_in_subnet[segment, address.network]) > 1 for address in port.addresses)

    def is_refuted(anchor: RdmaPort, port: RdmaPort) -> bool:
        near = fabric.segment(anchor)
        if not near.measured:
            return False
        if (
            not port.active
        ):  # refuted if none of the subnets on the anchor's physical port is at the far end of its cable
            return not any(
                has_peer(half) for half in near.hosts[anchor.host] if half.physical_port == anchor.physical_port
            )
        far = fabric.segment(port)
        return far is not near and far.measured and not has_peer(port)

    return list(dict.fromkeys(link for link in intended_links(fabric) if is_refuted(*link)))


def movable_physical_ports(
    fabric: Fabric, wrong: Iterable[tuple[RdmaPort, RdmaPort]], cabling: Cabling
) -> list[PhysicalPort]:
    """Return the physical ports of the wrong links, and those of the same hosts that their cables lead to."""
    involved = {port.physical_port for link in wrong for port in link}
    hosts = {physical_port.host for physical_port in involved}
    movable = set(involved)
    for physical_port in involved:
        if segment := cabling.get(physical_port):
            movable.update(far for far in segment.physical_ports if far.host in hosts)
    return list(dict.fromkeys(port.physical_port for port in all_ports(fabric) if port.physical_port in movable))


def swapped(cabling: Cabling, first: PhysicalPort, second: PhysicalPort) -> Cabling:
    return cabling | {first: cabling.get(second), second: cabling.get(first)}


def count_missing(cabling: Cabling, wanted: Iterable[tuple[PhysicalPort, PhysicalPort]]) -> int:
    """Return how many of the wanted links the cabling lacks."""
    return sum(cabling.get(first) is None or cabling.get(first) is not cabling.get(second) for first, second in wanted)


def swaps(fabric: Fabric) -> list[tuple[PhysicalPort, PhysicalPort]]:
    """Return exchanges of cables after which the cabling matches the addresses, or none if no such list is found.

    One port of an exchange may be empty. Each step takes the exchange that mends most, within one host on a tie.
    """
    wrong = misplaced(fabric)
    if not wrong:
        return []
    cabling: Cabling = {
        physical_port: segment for segment in fabric.segments for physical_port in segment.physical_ports
    }
    candidates = movable_physical_ports(fabric, wrong, cabling)
    if len(candidates) > MOST_SEARCHED:
        return []
    right = [(anchor, port) for anchor, port in intended_links(fabric) if port.active and fabric.linked(anchor, port)]
    intended = {(anchor.physical_port, port.physical_port) for anchor, port in wrong + right}
    wanted = {link for link in intended if not set(link).isdisjoint(candidates)}

    def cost(swap: tuple[PhysicalPort, PhysicalPort]) -> tuple[int, bool]:
        first, second = swap
        return count_missing(swapped(cabling, first, second), wanted), first.host != second.host

    found = []
    while missing := count_missing(cabling, wanted):
        best = min(combinations(candidates, 2), key=cost)
        cabling = swapped(cabling, *best)
        if count_missing(cabling, wanted) >= missing:
            return []
        found.append(best)
    return found
