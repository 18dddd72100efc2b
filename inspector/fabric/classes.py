"""Hosts that the network treats alike, so that one pair can be judged for many.

A host's own addresses are replaced by all that `paths.py` could tell them apart by: the prefixes that hold them.
"""

from collections import defaultdict
from collections.abc import Hashable

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint, ip_of
from inspector.fabric.routes import Prefix, holds, prefix
from inspector.snapshot.facts import Host, Network


class Signatures:
    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        askers: dict[Prefix, set[str]] = defaultdict(set)
        for name, host in fabric.hosts.items():
            network = host.network or Network([], [])
            texts = [one.destination for one in network.routes] + [one.destination for one in network.rules]
            for text in {
                *texts,
                *(text for one in network.interfaces if one.arp_ignore == 2 for text in one.addresses),
            }:
                askers[prefix(text)].add(name)
        sizes = {block[:2] for block in askers}
        # A prefix that holds only the addresses of the one host that knows it, such as a /31, decides nothing.
        self.deciding: set[Prefix] = set()
        self.blocks: dict[str, frozenset[Prefix]] = {}
        for end in fabric.active:
            for text in {gid.address for gid in end.gids if end.roce}:
                width, value = (ip := ip_of(text)).max_prefixlen, int(ip)
                around = ((width, shift, value >> shift) for size, shift in sizes if size == width)
                own = [b for b in around if b in askers and (len(askers[b]) > 1 or end.host not in askers[b])]
                self.blocks[text] = frozenset(own)
                self.deciding.update(own)

    def owners(self, text: str | None) -> Hashable:
        return text and tuple((host, one.forwarding) for host, one in self.fabric.owners.get(ip_of(text), []))

    def address(self, end: Endpoint, text: str, sources: list[Prefix]) -> Hashable:
        ip, users = ip_of(text), self.fabric.owners.get(ip_of(text), [])
        places = tuple(one.name if host == end.host else self.owners(text) for host, one in users)
        width, value = ip.max_prefixlen, int(ip)
        ruled = tuple(at for at, one in enumerate(sources) if holds(one, width, value))
        return ip.version, text[:4] == "fe80", self.blocks[text], places, ruled

    def port(self, end: Endpoint, sources: list[Prefix]) -> Hashable:
        if not end.active:
            return end.name
        segment, device = self.fabric.segment(end), end.device
        link = segment if segment.shared else (segment.addressed, len(segment.plugs))
        addresses = {text: self.address(end, text, sources) for text in {g.address for g in end.gids if end.roce}}
        gids = tuple((gid.index, gid.version, gid.netdev, addresses.get(gid.address)) for gid in end.gids)
        interfaces = tuple(
            (one.name, one.vlan, one.arp_filter, one.rp_filter, one.arp_ignore) for one in end.interfaces
        )
        masks = tuple(address.network.prefixlen for address in end.addresses)
        place = device.pci_path, device.physical_function, device.pci_speed, device.pci_width, device.numa_node
        readable = isinstance(end.port.gids, list)
        pkeys = tuple(end.port.pkeys) if isinstance(end.port.pkeys, list) else end.port.pkeys is None
        return end.name, end.roce, end.port.rate, readable, pkeys, link, gids, interfaces, masks, place

    def of(self, host: Host) -> Hashable:
        network = host.network or Network([], [])
        routes = tuple(
            (one.destination, one.interface, self.owners(one.gateway), one.metric, one.table)
            for one in network.routes
            if prefix(one.destination) in self.deciding
        )
        rules = tuple(
            (r.priority, r.destination, r.table, r.interface, r.selective, r.inverted, r.suppress_length)
            for r in network.rules
        )
        sources = [prefix(rule.source) for rule in network.rules]
        ports = tuple(self.port(end, sources) for end in self.fabric.endpoints[host.name])
        fabric, own = self.fabric, (text.partition("/")[0] for one in network.interfaces for text in one.addresses)
        # On any of its interfaces, another host's address cuts it off from that host.
        taken = tuple(text for text in own if text in self.blocks and len(fabric.owners[ip_of(text)]) > 1)
        return fabric.readable(host.name), host.name in fabric.routed, routes, rules, ports, taken


def kinds(fabric: Fabric) -> dict[str, int]:
    """By host: a number that it shares with its equals."""
    if not fabric.kinds:
        signatures, numbers = Signatures(fabric), dict[Hashable, int]()
        fabric.kinds |= {n: numbers.setdefault(signatures.of(host), len(numbers)) for n, host in fabric.hosts.items()}
    return fabric.kinds
