"""An address plan for the cabling: a /24 for each link and PCI half, which is what NCCL tells apart by default."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network

from inspector.fabric.links import Fabric
from inspector.fabric.pairs import planes
from inspector.fabric.ports import Endpoint, is_broadcast
from inspector.snapshot.addresses import ip_network

PREFIX, MOST_HOSTS = 24, 254
# First a range that Docker, Kubernetes and home routers leave alone; last the one for benchmarks (RFC 2544).
POOLS = ("10.200.0.0/13", "192.168.128.0/17", "172.16.0.0/16", "10.0.0.0/8", "192.168.0.0/17", "198.18.0.0/15")
SHORTEST_ROUTE = 8  # anything shorter is a default route, or a VPN's half of one


class NoPlan(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    addresses: dict[Endpoint, IPv4Interface]
    peers: dict[Endpoint, list[Endpoint]]
    mtu: int
    left: list[Endpoint]  # cabled ports that are part of a larger design


def is_plain(fabric: Fabric, end: Endpoint) -> bool:
    """Bonds, VLANs and routed ports need more than an address, and someone has planned them."""
    alone = len(end.interfaces) == 1 and end.interfaces[0].kind not in ("bond", "vlan")
    return alone and end not in fabric.behind_routers


def claims(fabric: Fabric) -> dict[IPv4Network, set[tuple[str, str | None]]]:
    """Each network that an address or a route covers, with the hosts and interfaces that have it."""
    found: dict[IPv4Network, set[tuple[str, str | None]]] = {}
    for name, host in fabric.hosts.items():
        own = host.network
        texts = [(route.destination, route.interface) for route in own.routes] if own else []
        for text, interface in texts + [
            (a, one.name) for one in (own.interfaces if own else []) for a in one.addresses
        ]:
            if isinstance(net := ip_network(text), IPv4Network) and net.prefixlen >= SHORTEST_ROUTE:
                found.setdefault(net, set()).add((name, interface))
    return found


def present(plane: list[Endpoint], taken: dict[IPv4Network, set[tuple[str, str | None]]]) -> list[IPv4Interface]:
    """The addresses that the ports have, if they already do what the plan would."""
    own = [address for end in plane for address in end.addresses if isinstance(address, IPv4Interface)]
    if any(sum(a.version == 4 for a in end.addresses) != 1 for end in plane) or len({a.ip for a in own}) < len(own):
        return []
    block = IPv4Interface(f"{own[0].ip}/{PREFIX}").network
    if own[0].ip.is_link_local or any(a.network != own[0].network or a.ip not in block or is_broadcast(a) for a in own):
        return []
    ports = {(end.host, end.port.netdev) for end in plane}
    # A wider route elsewhere loses to the link's own, and does no harm.
    near = (users for net, users in taken.items() if net.subnet_of(block) or net.subnet_of(IPv4Network(own[0].network)))
    return own if all(users <= ports for users in near) else []


def free_subnets(taken: Collection[IPv4Network]) -> Iterator[IPv4Network]:
    used = list(taken)
    for pool in map(IPv4Network, POOLS):
        for subnet in pool.subnets(new_prefix=PREFIX) if not any(pool.subnet_of(net) for net in used) else ():
            if not any(subnet.overlaps(net) for net in used):
                used.append(subnet)
                yield subnet


def usual_mtu(ends: Collection[Endpoint]) -> int:
    counts = Counter(end.interfaces[0].mtu for end in ends)
    return max(counts, key=lambda size: (counts[size], size))


def plan(fabric: Fabric, wanted: Collection[Endpoint], mtu: int | None, carried: int | None) -> Plan:
    """`carried` is the least MTU that a switch was seen to impose."""
    cabled = [[end for end in one.endpoints if end.roce and end in wanted] for one in fabric.segments if one.shared]
    left = [end for ends in cabled if not all(is_plain(fabric, one) for one in ends) for end in ends]
    groups = [plane for ends in cabled if set(ends).isdisjoint(left) for plane in planes(ends) if len(plane) > 1]
    if not groups:
        raise NoPlan("no two plain Ethernet RDMA ports were found to share a link")
    if max(map(len, groups)) > MOST_HOSTS:
        raise NoPlan(f"a switch joins more than {MOST_HOSTS} hosts, which no /{PREFIX} can hold")
    taken = claims(fabric)
    free, addresses = free_subnets(taken), dict[Endpoint, IPv4Interface]()
    for plane in groups:
        if not (own := present(plane, taken)):
            if (subnet := next(free, None)) is None:
                raise NoPlan("the hosts' routes cover every private address range")
            own = [IPv4Interface(f"{subnet[number]}/{PREFIX}") for number in range(1, len(plane) + 1)]
        addresses |= zip(plane, own, strict=True)
    peers = {end: [peer for peer in plane if peer is not end] for plane in groups for end in plane}
    usual = usual_mtu(addresses)
    return Plan(addresses, peers, mtu or min(usual, carried or usual), left)
