"""An address plan for the cabling: a /24 for each link and PCI half, which is what NCCL tells apart by default."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network

from inspector.facts.addresses import ip_network
from inspector.model.fabric.pairs import planes
from inspector.model.fabric.ports import RdmaPort, is_broadcast
from inspector.model.fabric.segments import Fabric

PREFIX, MOST_HOSTS = 24, 254
# First a range that Docker, Kubernetes and home routers leave alone; last the one for benchmarks (RFC 2544).
POOLS = ("10.200.0.0/13", "192.168.128.0/17", "172.16.0.0/16", "10.0.0.0/8", "192.168.0.0/17", "198.18.0.0/15")
SHORTEST_ROUTE = 8  # anything shorter is a default route, or a VPN's half of one

NetworkUsers = dict[IPv4Network, set[tuple[str, str | None]]]  # by network: each host and interface that has it


class NoPlan(Exception):
    """No addresses can be planned. The message says why."""


@dataclass(frozen=True)
class Plan:
    addresses: dict[RdmaPort, IPv4Interface]
    peers: dict[RdmaPort, list[RdmaPort]]  # by port: the other ports of its subnet
    mtu: int
    left: list[RdmaPort]  # cabled ports that are left out, because they are part of a larger design


def is_plain(fabric: Fabric, port: RdmaPort) -> bool:
    """Return whether an address is all that the port needs.

    Bonds, VLANs and routed ports need more, and someone has planned them.
    """
    if len(port.interfaces) != 1 or port.interfaces[0].kind in ("bond", "vlan"):
        return False
    return port not in fabric.behind_routers


def networks_in_use(fabric: Fabric) -> NetworkUsers:
    """Return each IPv4 network that an address or a route covers, with the hosts and interfaces that have it."""
    users: NetworkUsers = {}
    for name, host in fabric.hosts.items():
        if not host.network:
            continue
        covered = [(route.destination, route.interface) for route in host.network.routes]
        for interface in host.network.interfaces:
            covered += [(address, interface.name) for address in interface.addresses]
        for text, interface_name in covered:
            network = ip_network(text)
            if isinstance(network, IPv4Network) and network.prefixlen >= SHORTEST_ROUTE:
                users.setdefault(network, set()).add((name, interface_name))
    return users


def addresses_to_keep(plane: list[RdmaPort], in_use: NetworkUsers) -> list[IPv4Interface]:
    """Return the ports' present addresses if they already do what the plan would, and otherwise an empty list."""
    addresses = []
    for port in plane:
        ipv4 = [address for address in port.addresses if isinstance(address, IPv4Interface)]
        if len(ipv4) != 1:
            return []
        addresses += ipv4

    first = addresses[0]
    has_duplicates = len({address.ip for address in addresses}) < len(addresses)
    if has_duplicates or first.ip.is_link_local:
        return []
    nccl_subnet = IPv4Interface(f"{first.ip}/{PREFIX}").network
    for address in addresses:
        if address.network != first.network or address.ip not in nccl_subnet or is_broadcast(address):
            return []

    netdevs = {(port.host, port.port.netdev) for port in plane}
    for network, users in in_use.items():
        # A wider route elsewhere loses to the link's own, and does no harm.
        competes = network.subnet_of(nccl_subnet) or network.subnet_of(first.network)
        if competes and not users <= netdevs:
            return []
    return addresses


def free_subnets(in_use: Collection[IPv4Network]) -> Iterator[IPv4Network]:
    """Yield the /24s of the pools that overlap neither a network in use nor each other."""
    used = list(in_use)
    for pool in map(IPv4Network, POOLS):
        if any(pool.subnet_of(network) for network in used):
            continue
        for subnet in pool.subnets(new_prefix=PREFIX):
            if not any(subnet.overlaps(network) for network in used):
                used.append(subnet)
                yield subnet


def usual_mtu(ports: Collection[RdmaPort]) -> int:
    """Return the commonest MTU, and the larger one on a tie."""
    counts = Counter(port.interfaces[0].mtu for port in ports)
    return max(counts, key=lambda size: (counts[size], size))


def plan(fabric: Fabric, wanted: Collection[RdmaPort], mtu: int | None, carried: int | None) -> Plan:
    """Return addresses and an MTU for those of the `wanted` ports that share a link, or raise NoPlan.

    `mtu` is the one that the user asked for, and `carried` the least that a switch was seen to impose.
    """
    groups: list[list[RdmaPort]] = []  # each gets one subnet
    left_out: list[RdmaPort] = []
    for segment in fabric.segments:
        if not segment.shared:
            continue
        ports = [port for port in segment.rdma_ports if port.roce and port in wanted]
        if all(is_plain(fabric, port) for port in ports):
            groups += [plane for plane in planes(ports) if len(plane) > 1]
        else:
            left_out += ports
    if not groups:
        raise NoPlan("no two plain Ethernet RDMA ports were found to share a link")
    if max(map(len, groups)) > MOST_HOSTS:
        raise NoPlan(f"a switch joins more than {MOST_HOSTS} hosts, which no /{PREFIX} can hold")

    in_use = networks_in_use(fabric)
    free = free_subnets(in_use)
    addresses: dict[RdmaPort, IPv4Interface] = {}
    peers: dict[RdmaPort, list[RdmaPort]] = {}
    for group in groups:
        chosen = addresses_to_keep(group, in_use)
        if not chosen:
            subnet = next(free, None)
            if subnet is None:
                raise NoPlan("the hosts' routes cover every private address range")
            chosen = [IPv4Interface(f"{subnet[number]}/{PREFIX}") for number in range(1, len(group) + 1)]
        for port, address in zip(group, chosen, strict=True):
            addresses[port] = address
            peers[port] = [peer for peer in group if peer is not port]

    if not mtu:
        mtu = usual_mtu(addresses)
        if carried:
            mtu = min(mtu, carried)
    return Plan(addresses, peers, mtu, left_out)
