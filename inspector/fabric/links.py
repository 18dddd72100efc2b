"""Which plug shares a link with which: measured where beacons were heard, and otherwise read from the subnets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from itertools import combinations

from inspector.fabric import infiniband
from inspector.fabric.ports import Address, Endpoint, Plug, addresses_of, endpoints_of, ip_of
from inspector.fabric.routes import Ip
from inspector.snapshot.facts import Host, Interface, Snapshot

FEW_HOSTS = 16  # up to here, every pair is judged by itself


@dataclass(frozen=True, eq=False)
class Segment:
    """A cable, or a switch with all that is plugged into it."""

    endpoints: tuple[Endpoint, ...]
    measured: bool

    @cached_property
    def plugs(self) -> list[Plug]:
        return list(dict.fromkeys(endpoint.plug for endpoint in self.endpoints))

    @cached_property
    def hosts(self) -> dict[str, list[Endpoint]]:
        hosts = defaultdict(list)
        for endpoint in self.endpoints:
            hosts[endpoint.host].append(endpoint)
        return dict(hosts)

    @property
    def shared(self) -> bool:
        return len(self.hosts) > 1

    @cached_property
    def addressed(self) -> bool:
        return any(end.addresses or (not end.roce and end.port.sm_lid) for end in self.endpoints)

    @cached_property
    def certain(self) -> bool:
        """A subnet on two plugs of one host may be one switch, or several cables that reuse the subnet."""
        if not self.endpoints[0].roce:
            return infiniband.is_one(self.endpoints)
        return self.measured or len(self.plugs) == len(self.hosts)


def groups(members: Iterable[Plug], joins: Iterable[tuple[Plug, Plug]]) -> dict[Plug, Plug]:
    """Each member's representative, once the pairs are joined."""
    parent = {member: member for member in members}

    def root(plug: Plug) -> Plug:
        while parent[plug] != plug:
            parent[plug] = parent[parent[plug]]
            plug = parent[plug]
        return plug

    for first, second in joins:
        parent[root(second)] = root(first)
    return {member: root(member) for member in parent}


def subnet_groups(endpoints: Iterable[Endpoint]) -> list[list[tuple[Endpoint, Address]]]:
    """The addresses that count each other as on-link, even where their netmasks differ."""
    by_network = defaultdict(list)
    for endpoint in endpoints:
        for address in endpoint.addresses:
            by_network[address.network].append((endpoint, address))
    lengths = {network.prefixlen for network in by_network}
    found = []
    for network, members in by_network.items():
        wider = [network.supernet(new_prefix=length) for length in lengths if length < network.prefixlen]
        found.append(members + [item for net in wider for item in by_network.get(net, []) if item[1].ip in network])
    return found


class Fabric:
    def __init__(self, snapshot: Snapshot) -> None:
        self.hosts: dict[str, Host] = {host.name: host for host in snapshot.hosts}
        self.endpoints = {host.name: endpoints_of(host) for host in snapshot.hosts}
        self.kinds: dict[str, int] = {}  # filled by classes.py on first use
        self.active = [endpoint for own in self.endpoints.values() for endpoint in own if endpoint.active]
        self.subnets = subnet_groups(endpoint for endpoint in self.active if endpoint.roce)

        heard = list(self._heard())
        measured = {plug for pair in heard for plug in pair}
        roots = groups((endpoint.plug for endpoint in self.active), [*heard, *self._inferred(measured)])
        members = defaultdict(list)
        for endpoint in self.active:
            members[roots[endpoint.plug]].append(endpoint)
        self.segments = [Segment(tuple(own), all(one.plug in measured for one in own)) for own in members.values()]
        self._segment = {plug: segment for segment in self.segments for plug in segment.plugs}

        self.owners: dict[Ip, list[tuple[str, Interface]]] = defaultdict(list)
        for host in snapshot.hosts:
            for interface in host.network.interfaces if host.network else []:
                for address in interface.addresses:
                    self.owners[ip_of(address)].append((host.name, interface))

    def with_settings_of(self, snapshot: Snapshot) -> "Fabric":
        """For hosts that differ from these only in their environment."""
        if [host.name for host in snapshot.hosts] != list(self.hosts):
            return Fabric(snapshot)
        same = copy(self)
        same.hosts = {host.name: host for host in snapshot.hosts}
        return same

    def _heard(self) -> Iterator[tuple[Plug, Plug]]:
        plugs = {(one.host, interface.name): one.plug for one in self.active for interface in one.interfaces}
        for host in self.hosts.values():
            for beacon in host.heard:
                here, there = plugs.get((host.name, beacon.netdev)), plugs.get((beacon.host, beacon.host_netdev))
                if here and there:
                    yield here, there

    def _inferred(self, measured: set[Plug]) -> Iterator[tuple[Plug, Plug]]:
        sets = [[endpoint for endpoint, _ in members] for members in self.subnets]
        for members in [*sets, *infiniband.subnets([endpoint for endpoint in self.active if not endpoint.roce])]:
            silent = next((one.plug for one in members if one.plug not in measured), None)
            if silent and len({one.host for one in members}) > 1:
                yield from ((silent, one.plug) for one in members)

    def segment(self, endpoint: Endpoint) -> Segment:
        return self._segment[endpoint.plug]

    def linked(self, first: Endpoint, second: Endpoint) -> bool | None:
        """Whether a frame from one reaches the other. None if the facts cannot tell."""
        own, other = self.segment(first), self.segment(second)
        if own is other:
            return own.certain or None
        if (own.shared and other.shared) or (own.addressed and other.addressed):
            return False
        # A plug with no address may lead anywhere, but not into a cable whose two ends are known.
        return False if any(len(segment.plugs) == 2 for segment in (own, other)) else None

    def between(self, first: str, second: str) -> list[Segment]:
        return [segment for segment in self._by_host[first] if second in segment.hosts]

    @cached_property
    def behind_routers(self) -> set[Endpoint]:
        """The active ports that have a route through a gateway which is none of these hosts."""
        found: set[Endpoint] = set()
        for name, host in self.hosts.items():
            routes = host.network.routes if host.network else []
            names = {one.interface for one in routes if one.gateway and ip_of(one.gateway) not in self.owners}
            found.update(e for e in self.endpoints[name] if e.active and any(i.name in names for i in e.interfaces))
        return found

    @cached_property
    def routed(self) -> set[str]:
        """The hosts of those ports."""
        return {end.host for end in self.behind_routers}

    @cached_property
    def _by_host(self) -> dict[str, list[Segment]]:
        found = defaultdict(list)
        for segment in self.segments:
            for host in segment.hosts:
                found[host].append(segment)
        return found

    def other_subnets(self, name: str) -> list[tuple[IPv4Network | IPv6Network, str]]:
        """The subnets of a host's running interfaces that are not RDMA ports, such as a container bridge."""
        network = self.hosts[name].network
        ports = {interface.name for endpoint in self.endpoints[name] for interface in endpoint.interfaces}
        others = [one for one in (network.interfaces if network else []) if one.running and one.name not in ports]
        return [(address.network, one.name) for one in others for address in addresses_of(one)]

    def readable(self, name: str) -> bool:
        host = self.hosts[name]
        return bool(host.known and isinstance(host.known.devices, list) and host.network)

    def adjacent(self, first: str, second: str) -> bool | None:
        """Whether any RDMA path may join two hosts. None if the facts cannot tell."""
        if self.between(first, second):
            return True
        pair = (first, second)
        if not all(map(self.readable, pair)) or all(name in self.routed for name in pair):
            return None
        if any(self.hosts[name].foreign for name in pair):
            return None
        ends = [[segment.endpoints[0] for segment in self._by_host[name]] for name in pair]
        return None if any(self.linked(a, b) is None for a in ends[0] for b in ends[1]) else False

    @cached_property
    def complete(self) -> bool:
        """Every two hosts may have a link, as all-to-all needs."""
        if len(self.routed) == len(self.hosts) or any(len(one.hosts) == len(self.hosts) for one in self.segments):
            return True
        some = [name for names in self.alike for name in names[:2]]
        return all(self.adjacent(first, second) is not False for first, second in combinations(some, 2))

    @cached_property
    def alike(self) -> list[list[str]]:
        """Hosts of which `adjacent` says the same."""
        found = defaultdict(list)
        for name, host in self.hosts.items():
            links = frozenset(s if s.shared else (s.addressed, len(s.plugs) == 2) for s in self._by_host[name])
            found[links, self.readable(name), name in self.routed, host.foreign].append(name)
        return list(found.values())

    @cached_property
    def large(self) -> bool:
        """Many hosts, on switches: a few of them can stand for the rest."""
        cables = sum(segment.shared and len(segment.plugs) == 2 for segment in self.segments)
        return len(self.hosts) > FEW_HOSTS and 2 * cables < len(self.hosts)
