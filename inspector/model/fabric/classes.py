"""Hosts that the network treats alike, so that one pair can be judged for many.

Each host gets a signature that holds all that `paths.py` reads of it. Its addresses are unique, so the signature has in
their place all that could tell them apart: the prefixes that hold them.
"""

from collections import defaultdict
from collections.abc import Hashable

from inspector.facts.snapshot import Host, Network
from inspector.model.fabric.ports import RdmaPort, ip_of
from inspector.model.fabric.routes import Prefix, holds, prefix
from inspector.model.fabric.segments import Fabric

NO_NETWORK = Network([], [])


def hosts_by_prefix(fabric: Fabric) -> dict[Prefix, set[str]]:
    """Return each prefix that a kernel compares a peer's address with, and the hosts whose kernels do."""
    hosts: dict[Prefix, set[str]] = defaultdict(set)
    for name, host in fabric.hosts.items():
        network = host.network or NO_NETWORK
        texts = {route.destination for route in network.routes}
        texts.update(rule.destination for rule in network.rules)
        for interface in network.interfaces:
            if interface.arp_ignore == 2:  # it answers only senders in its own subnet
                texts.update(interface.addresses)
        for text in texts:
            hosts[prefix(text)].add(name)
    return hosts


def gid_addresses(port: RdmaPort) -> set[str]:
    """Return the IP addresses in the port's GID table. An InfiniBand port has none."""
    return {gid.address for gid in port.gids} if port.roce else set()


class Signatures:
    """Describes the hosts of one fabric with values that are equal where the network treats them alike."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.prefixes_of: dict[str, frozenset[Prefix]] = {}  # by GID address: the deciding prefixes that hold it
        self.deciding: set[Prefix] = set()
        known_to = hosts_by_prefix(fabric)
        sizes = {(width, shift) for width, shift, _ in known_to}
        for port in fabric.active:
            for text in gid_addresses(port):
                ip = ip_of(text)
                width, value = ip.max_prefixlen, int(ip)
                holding = [(width, shift, value >> shift) for size, shift in sizes if size == width]
                # A prefix that holds only the addresses of the one host that knows it, such as a /31, decides nothing.
                port_host = {port.host}
                deciding = frozenset(block for block in holding if block in known_to and known_to[block] != port_host)
                self.prefixes_of[text] = deciding
                self.deciding.update(deciding)

    def of_owners(self, address: str | None) -> Hashable:
        """Return the hosts that have an address, each with whether it forwards."""
        if not address:
            return address
        return tuple((host, interface.forwarding) for host, interface in self.fabric.owners.get(ip_of(address), []))

    def of_address(self, port: RdmaPort, text: str, rule_sources: list[Prefix]) -> Hashable:
        ip = ip_of(text)
        owners = self.fabric.owners.get(ip, [])
        holders = tuple(interface.name if host == port.host else self.of_owners(text) for host, interface in owners)
        width, value = ip.max_prefixlen, int(ip)
        matching_rules = tuple(index for index, source in enumerate(rule_sources) if holds(source, width, value))
        link_local = text.startswith("fe80")
        return ip.version, link_local, self.prefixes_of[text], holders, matching_rules

    def of_port(self, port: RdmaPort, rule_sources: list[Prefix]) -> Hashable:
        if not port.active:
            return port.name
        segment, device = self.fabric.segment(port), port.device
        link: Hashable = segment if segment.shared else (segment.addressed, len(segment.physical_ports))
        addresses = {text: self.of_address(port, text, rule_sources) for text in gid_addresses(port)}
        gids = tuple((gid.index, gid.version, gid.netdev, addresses.get(gid.address)) for gid in port.gids)
        interfaces = tuple(
            (interface.name, interface.vlan, interface.arp_filter, interface.rp_filter, interface.arp_ignore)
            for interface in port.interfaces
        )
        accepts_local = tuple(interface.accept_local for interface in port.interfaces)
        link = link, accepts_local, port.physical_port in self.fabric.silent
        netmasks = tuple(address.network.prefixlen for address in port.addresses)
        pci = device.pci_path, device.physical_function, device.pci_speed, device.pci_width, device.numa_node
        gids_readable = isinstance(port.port.gids, list)
        # The flag tells a port that has no table from one whose table is unreadable, whatever the reason.
        pkeys = tuple(port.port.pkeys) if isinstance(port.port.pkeys, list) else port.port.pkeys is None
        return port.name, port.roce, port.port.rate, gids_readable, pkeys, link, gids, interfaces, netmasks, pci

    def duplicate_addresses(self, network: Network) -> tuple[str, ...]:
        """Return the host's addresses that are in a GID table and are in use more than once.

        Another host's address, on any interface, cuts this host off from that one.
        """
        duplicates = []
        for interface in network.interfaces:
            for text in interface.addresses:
                address = text.partition("/")[0]
                if address in self.prefixes_of and len(self.fabric.owners[ip_of(address)]) > 1:
                    duplicates.append(address)
        return tuple(duplicates)

    def of_host(self, host: Host) -> Hashable:
        fabric, network = self.fabric, host.network or NO_NETWORK
        routes = tuple(
            (route.destination, route.interface, self.of_owners(route.gateway), route.metric, route.table)
            for route in network.routes
            if prefix(route.destination) in self.deciding
        )
        # A rule's source is the host's own address, so `of_address` records only whether it matches.
        rules = tuple(
            (
                rule.priority,
                rule.destination,
                rule.table,
                rule.interface,
                rule.selective,
                rule.inverted,
                rule.suppress_length,
            )
            for rule in network.rules
        )
        rule_sources = [prefix(rule.source) for rule in network.rules]
        ports = tuple(self.of_port(port, rule_sources) for port in fabric.rdma_ports[host.name])
        duplicates = self.duplicate_addresses(network)
        return fabric.readable(host.name), host.name in fabric.routed, routes, rules, ports, duplicates


def network_classes(fabric: Fabric) -> dict[str, int]:
    """Return a number for each host, which it shares with the hosts that the network treats alike."""
    if not fabric.network_classes:
        signatures = Signatures(fabric)
        numbers: dict[Hashable, int] = {}
        for name, host in fabric.hosts.items():
            fabric.network_classes[name] = numbers.setdefault(signatures.of_host(host), len(numbers))
    return fabric.network_classes
