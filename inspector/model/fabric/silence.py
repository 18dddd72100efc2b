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
            if path.largest:
                yield from ((host.name, path.netdev), (path.host, path.arrived_on or path.host_netdev))
        for test in host.link_tests.tests if host.link_tests else []:
            if test.write.outcome == "ok":
                yield from ((side.host, side.device) for side in (test.first, test.second))


def silent_ports(
    hosts: Mapping[str, Host], subnets: Iterable[list[RdmaPort]], heard: Collection[PhysicalPort]
) -> dict[RdmaPort, RdmaPort]:
    """Return the ports that nothing passed through, each with a port of its subnet that it should have reached.

    A firewall silences a whole host. So silence counts only where that peer was heard on this very subnet, or where
    both hosts were heard on other ports.
    """
    if not heard:
        return {}
    heard_hosts = {physical_port.host for physical_port in heard}
    carried = set(carried_unicast(hosts.values()))
    alive = set(heard)
    traced = [[port for port in ports if can_be_traced(hosts[port.host], port)] for ports in subnets]
    for port in (port for ports in traced for port in ports):
        names = [port.device.name, *(interface.name for interface in port.interfaces)]
        if any((port.host, name) in carried for name in names):
            alive.add(port.physical_port)

    found = {}
    for ports in traced:
        heard_first = sorted(ports, key=lambda port: (port.physical_port not in heard, port.host not in heard_hosts))
        for port in ports:
            peer = next((other for other in heard_first if other.host != port.host), None)
            if port.physical_port in alive or not peer:
                continue
            if peer.physical_port in heard or heard_hosts.issuperset((port.host, peer.host)):
                found[port] = peer
    return found
