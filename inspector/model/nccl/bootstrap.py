"""The interface that carries NCCL's set-up traffic (misc/socket.cc, os/linux.cc and bootstrap.cc, v2.30.7-1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from inspector.facts.addresses import ip_address, ip_interface
from inspector.facts.snapshot import Host
from inspector.model.fabric.ports import Address, RdmaPort
from inspector.model.fabric.routes import look_up
from inspector.model.fabric.segments import FEW_HOSTS, Fabric
from inspector.model.nccl import comm_id
from inspector.model.nccl.node import Node
from inspector.model.nccl.settings import NameFilter

SETTINGS = ("NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY", "NCCL_COMM_ID")
ALL_PAIRS = 32  # up to this many hosts, each dials every other
DEFAULT_FILTERS = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")


@dataclass(frozen=True)
class Listener:
    host: str
    interface: str
    address: Address

    @cached_property
    def ip(self) -> str:
        return str(self.address.ip)

    @property
    def indirect(self) -> bool:
        """It is wireless, or a tunnel."""
        return self.interface.startswith(("wl", "tailscale", "tun", "wg", "zt"))

    def __str__(self) -> str:
        return f"{self.host} {self.interface} ({self.address})"


def listeners(host: Host) -> list[Listener]:
    """In the order of getifaddrs: every IPv4 address, then every IPv6 one."""
    interfaces = [interface for interface in (host.network.interfaces if host.network else []) if interface.running]
    found = [Listener(host.name, one.name, ip_interface(text)) for one in interfaces for text in one.addresses]
    return sorted(
        (one for one in found if (one.address.version, int(one.address)) != (6, 1)), key=lambda one: one.address.version
    )


def choose(node: Node) -> Listener | None:
    available, setting = listeners(node.host), node.settings.text("NCCL_SOCKET_IFNAME")
    root = comm_id.read(node.settings)
    if root and root.address:  # a name cannot be resolved from here
        return next((listener for listener in available if root.address in listener.address.network), None)
    family = {"AF_INET": 4, "AF_INET6": 6}.get(node.settings.text("NCCL_SOCKET_FAMILY"))
    available = [one for one in available if family in (None, one.address.version)]
    filters = map(NameFilter.parse, [setting] if len(setting) > 1 else DEFAULT_FILTERS)
    return next((one for wanted in filters for one in available if wanted.admits(one.interface)), None)


def can_listen_at_comm_id(node: Node) -> bool:
    """Return False if NCCL_COMM_ID is an address that this host lacks, so that it cannot hold rank 0."""
    root = comm_id.read(node.settings)
    if not (root and root.address and node.host.network) or root.address.is_loopback:
        return True
    return any(listener.address.ip == root.address for listener in listeners(node.host))


def rdma_port_of(fabric: Fabric, host: str, interface: str | None) -> RdmaPort | None:
    return next((end for end in fabric.rdma_ports[host] if end.active and end.interface(interface)), None)


def callees(place: int, count: int) -> list[int]:
    """Return the places of the hosts that the one at `place` dials.

    Of a few, that is all. Of many, it is the first, where ranks meet, and those at distances that double, both ways.
    """
    if count <= ALL_PAIRS:
        return list(range(count))
    places = {0}
    for power in range((count - 1).bit_length()):
        places.add((place + 2**power) % count)
        places.add((place - 2**power) % count)
    return sorted(places)


def dialled(fabric: Fabric, source: Listener, target: Listener) -> str | None:
    """Why a TCP connection failed; empty if it did not, and None if it was not tried."""
    link_tests = fabric.hosts[source.host].link_tests
    return link_tests.dials.get(target.host, {}).get(target.ip) if link_tests else None


def has_address(fabric: Fabric, host: str, listener: Listener) -> bool:
    """Return whether the host itself has the address that `listener` listens on."""
    return any(owner == host for owner, _ in fabric.owners.get(listener.address.ip, []))


def shares_network_stack(fabric: Fabric, source: str, target: str) -> bool:
    """Return whether `target` answered on an address of `source`, as containers with host networking do."""
    link_tests = fabric.hosts[source].link_tests
    results = link_tests.dials.get(target, {}) if link_tests else {}
    return any(results.get(own.ip) == "" for own in listeners(fabric.hosts[source]))


def reaches(fabric: Fabric, source: Listener, target: Listener) -> bool:
    """As measured; or else False only where the routes rule it out, for a router may know the network."""
    if (failure := dialled(fabric, source, target)) is not None:
        return not failure
    network, there = fabric.hosts[source.host].network, target.address.ip
    if not network or there.version != source.address.version:
        return False
    if has_address(fabric, source.host, target):
        return shares_network_stack(fabric, source.host, target.host)
    scope = source.interface if there.version == 6 and there.is_link_local else None
    route = look_up(network, source.address.ip, there, scope)
    if route is None:
        return False
    leaving, arriving = (
        rdma_port_of(fabric, source.host, route.interface),
        rdma_port_of(fabric, target.host, target.interface),
    )
    if not route.gateway:
        if leaving and arriving:
            return fabric.adjacent(source.host, target.host) is not False
        return not (leaving and len(fabric.segment(leaving).physical_ports) == 2)
    if routers := fabric.owners.get(ip_address(route.gateway)):
        return any(host == target.host or interface.forwarding for host, interface in routers)
    private_link = arriving is not None and target.host not in fabric.routed
    return not (private_link or there.is_link_local or target.interface.startswith(("docker", "virbr", "br-")))


def gaps(fabric: Fabric, chosen: Iterable[Listener]) -> list[tuple[Listener, Listener]]:
    """The pairs that cannot connect. Two hosts of each subnet stand for the rest of it."""
    everyone, samples = list(chosen), dict[object, list[Listener]]()
    for one in everyone:
        samples.setdefault(one.address.network, []).append(one)
    targets = everyone if len(everyone) <= FEW_HOSTS else [one for own in samples.values() for one in own[:2]]
    pairs = []
    if len(targets) > FEW_HOSTS:  # a subnet for each pod or rack: a few hosts call them all, and all call those few
        callers = [targets[0], targets[len(targets) // 2], targets[-1]]
        pairs, targets = [(a, b) for a in callers for b in targets if b not in callers], callers
    pairs += [(a, b) for a in everyone for b in targets]
    # A firewall is one host's own, and so is an address that two hosts have.
    by_name, sampled = {one.host: one for one in everyone}, {one.host for one in targets}
    for a in everyone:
        link_tests = fabric.hosts[a.host].link_tests
        odd = [host for host, own in link_tests.dials.items() if any(own.values())] if link_tests else []
        owners = [host for host, _ in fabric.owners.get(a.address.ip, [])[:2]]
        pairs += [(a, by_name[host]) for host in sorted({*odd, *owners} - sampled) if host in by_name]
    return [(a, b) for a, b in pairs if a.host != b.host and not reaches(fabric, a, b)]


def shared_interfaces(fabric: Fabric, hosts: Sequence[Host]) -> dict[str, Listener] | None:
    """An interface on each host by which all reach all: wired before wireless or tunnelled, management before RDMA."""

    def preference(one: Listener) -> tuple[bool, ...]:
        return one.address.version == 6, one.indirect, rdma_port_of(fabric, one.host, one.interface) is not None

    # NCCL listens on an interface's first address.
    firsts = [{one.interface: one for one in reversed(listeners(host))} for host in hosts]
    usable = [[one for one in reversed(own.values()) if not one.address.ip.is_loopback] for own in firsts]
    for anchor in sorted(usable[0], key=preference) if usable else []:
        same_subnet = [[one for one in own if one.address.ip in anchor.address.network] for own in usable]
        same_name = [[one for one in own if one.interface == anchor.interface] for own in usable]
        for matches in (same_subnet, same_name):
            picks = [own[0] for own in matches if own]
            if len(picks) == len(hosts) and not gaps(fabric, picks):
                return {pick.host: pick for pick in picks}
    return None


def exact_name(host: Host, interface: str) -> str:
    """The value of NCCL_SOCKET_IFNAME for that interface alone: a bare name is a prefix."""
    longer = any(one.interface.startswith(interface) and one.interface != interface for one in listeners(host))
    return f"={interface}" if longer or len(interface) == 1 else interface
