"""Ports that have a carrier and an address and yet reach nothing, as on a wrong VLAN."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from inspector.facts.snapshot import Host
from inspector.model.fabric.ports import PhysicalPort, RdmaPort


def can_be_traced(host: Host, port: RdmaPort) -> bool:
    """Return whether the port took part in the tracing, whose beacons need an IPv6 link-local address."""
    if host.link_tests and host.link_tests.listen_error:
        return False
    return any(address.startswith("fe80") for interface in port.interfaces for address in interface.addresses)


def carried_unicast(hosts: Iterable[Host]) -> Iterator[tuple[str, str]]:
    """Yield each host and netdev or RDMA device that a test got through, as it may where a switch drops beacons."""
    for host in hosts:
        for path in host.link_tests.mtus if host.link_tests else []:
            if path.largest or path.answers_arp:
                yield from ((host.name, path.netdev), (path.host, path.arrived_on or path.host_netdev))
        for test in host.link_tests.tests if host.link_tests else []:
            if test.write.outcome == "ok":
                yield from ((side.host, side.device) for side in (test.first, test.second))


def unanswered_arp(hosts: Iterable[Host]) -> dict[tuple[str, str], tuple[str, str]]:
    """Return the two ends, each a host and a netdev, of each path where ARP got no answer. Each maps to the other."""
    ends: dict[tuple[str, str], tuple[str, str]] = {}
    for host in hosts:
        for path in host.link_tests.mtus if host.link_tests else []:
            if path.answers_arp is False:
                near, far = (host.name, path.netdev), (path.host, path.host_netdev)
                ends |= {near: far, far: near}
    return ends


def netdevs_of(port: RdmaPort) -> list[tuple[str, str]]:
    return [(port.host, interface.name) for interface in port.interfaces]


def unheard(
    hosts: Mapping[str, Host], ports: list[RdmaPort], heard: Collection[PhysicalPort], heard_hosts: set[str]
) -> Iterator[tuple[RdmaPort, RdmaPort]]:
    """Yield the ports of one subnet whose beacons should have arrived, each with a peer that should have heard them.

    A firewall silences a whole host. So silence counts only where that peer was heard on this very subnet, or where
    both hosts were heard on other ports.
    """
    traced = [port for port in ports if can_be_traced(hosts[port.host], port)]
    heard_first = sorted(traced, key=lambda port: (port.physical_port not in heard, port.host not in heard_hosts))
    for port in traced:
        peer = next((other for other in heard_first if other.host != port.host), None)
        if peer and (peer.physical_port in heard or heard_hosts.issuperset((port.host, peer.host))):
            yield port, peer


def unresolved(
    ports: list[RdmaPort], unanswered: Mapping[tuple[str, str], tuple[str, str]]
) -> Iterator[tuple[RdmaPort, RdmaPort]]:
    """Yield the ports of one subnet that could not resolve a peer in it, or be resolved by one, each with that peer."""
    by_netdev = {netdev: port for port in ports for netdev in netdevs_of(port)}
    for netdev, port in by_netdev.items():
        if netdev in unanswered and unanswered[netdev] in by_netdev:
            yield port, by_netdev[unanswered[netdev]]


def silent_ports(
    hosts: Mapping[str, Host], subnets: Iterable[list[RdmaPort]], heard: Collection[PhysicalPort]
) -> dict[RdmaPort, RdmaPort]:
    """Return the ports that nothing passed through, each with a port of its subnet that it should have reached."""
    unanswered = unanswered_arp(hosts.values())
    if not heard and not unanswered:
        return {}
    subnets = list(subnets)
    heard_hosts = {physical_port.host for physical_port in heard}
    carried = set(carried_unicast(hosts.values()))
    alive = set(heard)
    for port in (port for ports in subnets for port in ports):
        if not carried.isdisjoint([(port.host, port.device.name), *netdevs_of(port)]):
            alive.add(port.physical_port)

    found: dict[RdmaPort, RdmaPort] = {}
    for ports in subnets:
        if not alive.issuperset(port.physical_port for port in ports):
            suspects = [*unresolved(ports, unanswered), *unheard(hosts, ports, heard, heard_hosts)]
            found |= {port: peer for port, peer in suspects if port.physical_port not in alive}
    return found
