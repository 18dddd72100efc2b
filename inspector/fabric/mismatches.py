"""Ports that share a link, and whose addresses do not let them reach each other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inspector.fabric.links import Fabric, Segment
from inspector.fabric.pairs import planes
from inspector.fabric.ports import Address, Endpoint
from inspector.fabric.routes import Ip
from inspector.snapshot.addresses import ip_interface


@dataclass(frozen=True)
class Mismatch:
    end: Endpoint  # the one to change
    fellow: Endpoint  # the port that it faces
    tied: bool  # nothing proves that `fellow` is the right one


def matched(fabric: Fabric) -> set[Endpoint]:
    """The ports that share a subnet with another host on their own link."""
    found: set[Endpoint] = set()
    for members in fabric.subnets:
        places = dict.fromkeys((fabric.segment(end), end.host) for end, _ in members)
        hosts = Counter(segment for segment, _ in places)
        found.update(end for end, _ in members if hosts[fabric.segment(end)] > 1)
    return found


def oddness(fabric: Fabric, end: Endpoint, sound: set[Endpoint]) -> tuple[bool, bool, int]:
    """An address that leaves no room for a peer, that the host gave itself, or that is far from those that work."""
    own = end.addresses[0]
    others = [a for one in fabric.segment(end).endpoints if one in sound for a in one.addresses]
    others = others or [a for one in fabric.active if one in sound for a in one.addresses]
    distance = min((int(own.ip) ^ int(other.ip) for other in others), default=0)
    return own.network.num_addresses < 2, own.ip.is_link_local, distance.bit_length()


def in_plane(fabric: Fabric, ends: Sequence[Endpoint], sound: set[Endpoint]) -> Iterator[Mismatch]:
    if lonely := [end for end in ends if end not in sound]:
        if good := [end for end in ends if end in sound]:
            sizes = Counter(end.addresses[0].network for end in good)
            fellow = max(good, key=lambda end: sizes[end.addresses[0].network])
        else:
            fellow = min(lonely, key=lambda end: oddness(fabric, end, sound))
        yield from (Mismatch(end, fellow, not good) for end in lonely if end.host != fellow.host)


def on_link(fabric: Fabric, segment: Segment, sound: set[Endpoint]) -> Iterator[Mismatch]:
    for plane in planes(segment.endpoints):
        ends = [end for end in plane if end.roce and end.addresses]
        if fabric.behind_routers.isdisjoint(ends):
            yield from in_plane(fabric, ends, sound)


def mismatches(fabric: Fabric) -> list[Mismatch]:
    """Only where the link is known: by a beacon, or by the subnet of the cable's other PCI half."""
    sound = matched(fabric)
    return [one for link in fabric.segments if link.shared and link.certain for one in on_link(fabric, link, sound)]


def free_beside(fabric: Fabric, end: Endpoint, fellow: Endpoint, given: set[Ip]) -> Address | None:
    """An address for `end` in its fellow's subnet, with the same last digits if it can keep them."""
    network = fellow.addresses[0].network
    others = (a for one in fabric.endpoints[end.host] if one is not end for a in one.addresses)
    if any(a.version == network.version and a.ip in network for a in others):
        return None
    kept = network[int(end.addresses[0].ip) % 256 % network.num_addresses]
    usable = kept not in (network.network_address, network.broadcast_address)
    for choices in ([kept] * usable, network.hosts()):
        unused = (ip for ip in choices if all(host == end.host for host, _ in fabric.owners.get(ip, [])))
        if free := next((ip for ip in unused if ip not in given), None):
            return ip_interface(f"{free}/{network.prefixlen}")
    return None
