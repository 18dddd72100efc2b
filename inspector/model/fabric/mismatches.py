"""Ports that share a link, and whose addresses do not let them reach each other."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from inspector.facts.addresses import Ip, ip_interface
from inspector.model.fabric.pairs import planes
from inspector.model.fabric.ports import Address, RdmaPort
from inspector.model.fabric.segments import Fabric


@dataclass(frozen=True)
class Mismatch:
    end: RdmaPort  # the port to change
    fellow: RdmaPort  # the port that it faces
    tied: bool  # nothing proves that `fellow` has the right address


def matched_ports(fabric: Fabric) -> set[RdmaPort]:
    """Return the ports that share a subnet with another host on their own link."""
    found: set[RdmaPort] = set()
    for members in fabric.subnets:
        segments_and_hosts = {(fabric.segment(port), port.host) for port, _ in members}
        hosts_on = Counter(segment for segment, _ in segments_and_hosts)
        found.update(port for port, _ in members if hosts_on[fabric.segment(port)] > 1)
    return found


def suspicion(fabric: Fabric, port: RdmaPort, matched: set[RdmaPort]) -> tuple[bool, bool, int]:
    """Return a key that sorts last the port whose address is likeliest to be the mistake.

    Worst is an address that leaves no room for a peer, then one that the host gave itself, and then one that is far
    from the addresses that work.
    """

    def working_among(ports: Iterable[RdmaPort]) -> list[Address]:
        return [address for peer in ports if peer in matched for address in peer.addresses]

    address = port.addresses[0]
    working = working_among(fabric.segment(port).rdma_ports) or working_among(fabric.active)
    distance = min((int(address.ip) ^ int(other.ip) for other in working), default=0)
    return address.network.num_addresses < 2, address.ip.is_link_local, distance.bit_length()


def mismatches_among(fabric: Fabric, ports: Sequence[RdmaPort], matched: set[RdmaPort]) -> list[Mismatch]:
    """Return the mismatches among addressed ports that should all be in one subnet."""
    unmatched = [port for port in ports if port not in matched]
    if not unmatched:
        return []
    working = [port for port in ports if port in matched]
    if working:
        subnet_sizes = Counter(port.addresses[0].network for port in working)
        reference = max(working, key=lambda port: subnet_sizes[port.addresses[0].network])
    else:
        reference = min(unmatched, key=lambda port: suspicion(fabric, port, matched))
    return [Mismatch(port, reference, tied=not working) for port in unmatched if port.host != reference.host]


def mismatches(fabric: Fabric) -> list[Mismatch]:
    """Return the mismatches on the links that are known, by a beacon or by the subnet of a cable's other PCI half."""
    matched = matched_ports(fabric)
    found = []
    for segment in fabric.segments:
        if not (segment.shared and segment.certain):
            continue
        for plane in planes(segment.rdma_ports):
            ports = [port for port in plane if port.roce and port.addresses]
            if fabric.behind_routers.isdisjoint(ports):
                found += mismatches_among(fabric, ports, matched)
    return found


def free_beside(fabric: Fabric, port: RdmaPort, peer: RdmaPort, given: set[Ip]) -> Address | None:
    """Return a free address for `port` in the subnet of `peer`, with its present last byte if it can keep that.

    `given` holds the addresses already proposed for other ports. Return None if the subnet is full, or if another port
    of the same host is in it.
    """
    network = peer.addresses[0].network
    for sibling in fabric.rdma_ports[port.host]:
        if sibling is not port and any(address.ip in network for address in sibling.addresses):
            return None

    candidates: Iterable[Ip] = network.hosts()
    same_last_byte = network[int(port.addresses[0].ip) % 256 % network.num_addresses]
    if same_last_byte not in (network.network_address, network.broadcast_address):
        candidates = chain([same_last_byte], candidates)
    for ip in candidates:
        on_another_host = any(host != port.host for host, _ in fabric.owners.get(ip, []))
        if not on_another_host and ip not in given:
            return ip_interface(f"{ip}/{network.prefixlen}")
    return None
