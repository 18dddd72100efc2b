"""The interface that carries NCCL's set-up traffic (misc/socket.cc, os/linux.cc and bootstrap.cc, v2.30.7-1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from inspector.facts.addresses import ip_address, ip_interface
from inspector.facts.snapshot import Host
from inspector.model.fabric.ports import Address, RdmaPort
from inspector.model.fabric.routes import look_up
from inspector.model.fabric.segments import FEW_HOSTS, Fabric
from inspector.model.nccl import comm_id, releases
from inspector.model.nccl.node import Node
from inspector.model.nccl.settings import NameFilter, Settings
from inspector.wording import grouped

SETTINGS = ("NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY", "NCCL_COMM_ID")
ALL_PAIRS = 32  # up to this many hosts, each dials every other
ADDRESS_FAMILIES = {"AF_INET": 4, "AF_INET6": 6}
BRIDGES = ("docker", "virbr", "br-")  # their addresses mean nothing on another host
DEFAULT_FILTERS = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")
EARLIER_DEFAULT_FILTERS = ("ib", "^docker,lo", "docker", "lo")


@dataclass(frozen=True)
class Listener:
    """An address on which NCCL could listen."""

    host: str
    interface: str
    address: Address
    running: bool = True  # the interface is up and has carrier

    @cached_property
    def ip(self) -> str:
        return str(self.address.ip)

    @property
    def indirect(self) -> bool:
        """Return whether the interface is wireless, or a tunnel."""
        return self.interface.startswith(("wl", "tailscale", "tun", "wg", "zt"))

    def __str__(self) -> str:
        state = "" if self.running else ", no carrier"
        return f"{self.host} {self.interface} ({self.address}{state})"


def addresses(host: Host) -> list[Listener]:
    """Return the host's addresses in the order of getifaddrs: every IPv4 one, then every IPv6 one."""
    found = []
    for interface in host.network.interfaces if host.network else []:
        for address in map(ip_interface, interface.addresses):
            is_ipv6_loopback = address.version == 6 and int(address) == 1
            if not is_ipv6_loopback:
                found.append(Listener(host.name, interface.name, address, interface.running))
    return sorted(found, key=lambda listener: listener.address.version)


def listeners(host: Host) -> list[Listener]:
    """Return the addresses on which a peer could reach the host: those of the interfaces that have carrier."""
    return [listener for listener in addresses(host) if listener.running]


def candidates(host: Host, release: releases.Release) -> list[Listener]:
    """Return the addresses among which that release chooses by the interface's name."""
    return listeners(host) if release >= releases.CARRIER_NEEDED_SINCE else addresses(host)


def first_named(host: Host, settings: Settings, filters: Iterable[str]) -> Listener | None:
    """Return the first address of the wanted family that the first filter with any match admits."""
    available = candidates(host, settings.release)
    if family := ADDRESS_FAMILIES.get(settings.text("NCCL_SOCKET_FAMILY")):
        available = [listener for listener in available if listener.address.version == family]
    for name_filter in map(NameFilter.parse, filters):
        for listener in available:
            if name_filter.admits(listener.interface):
                return listener
    return None


def in_subnet_of_comm_id(node: Node) -> Listener | None:
    """Return the address that NCCL takes to be in the subnet of NCCL_COMM_ID. No release asks for carrier here."""
    root = comm_id.read(node.settings)
    if not (root and root.address):
        return None
    inverted = misreads_comm_id(node)
    for listener in addresses(node.host):
        if listener.address.version == root.address.version and (root.address in listener.address.network) != inverted:
            return listener
    return None


def misreads_comm_id(node: Node) -> bool:
    """Return whether NCCL_COMM_ID makes the host's release take an address outside that subnet, usually loopback."""
    root = comm_id.read(node.settings)
    return bool(root and root.address and root.address.version == 4 and releases.inverts_subnet_match(node.version))


def choose(node: Node) -> Listener | None:
    """Return the address that NCCL takes on a host, or None if its settings leave it none."""
    names = node.settings.text("NCCL_SOCKET_IFNAME")
    is_named = len(names) > 1  # NCCL ignores a value of one character
    root = comm_id.read(node.settings)
    if root and root.address:  # a name cannot be resolved from here
        # The transports open sockets of their own, for which NCCL_SOCKET_IFNAME and then ib* come before NCCL_COMM_ID.
        of_transport = first_named(node.host, node.settings, [names if is_named else "ib"])
        if is_named and not of_transport:
            return None
        if of_transport and not of_transport.running:
            return of_transport
        return in_subnet_of_comm_id(node)
    if is_named:
        return first_named(node.host, node.settings, [names])
    filters = DEFAULT_FILTERS if node.version >= releases.VIRBR_LAST_SINCE else EARLIER_DEFAULT_FILTERS
    return first_named(node.host, node.settings, filters)


def can_listen_at_comm_id(node: Node) -> bool:
    """Return False if NCCL_COMM_ID is an address that this host lacks, so that it cannot hold rank 0."""
    root = comm_id.read(node.settings)
    if not (root and root.address and node.host.network) or root.address.is_loopback:
        return True
    return any(listener.address.ip == root.address for listener in addresses(node.host))


def rdma_port_of(fabric: Fabric, host: str, interface: str | None) -> RdmaPort | None:
    """Return the active RDMA port whose network interface this is, or None if it is an ordinary one."""
    return next((port for port in fabric.rdma_ports[host] if port.active and port.interface(interface)), None)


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
    """Return why a TCP connection failed, an empty text if it did not, or None if it was not tried."""
    link_tests = fabric.hosts[source.host].link_tests
    return link_tests.dials.get(target.host, {}).get(target.ip) if link_tests else None


def has_address(fabric: Fabric, host: str, listener: Listener) -> bool:
    """Return whether the host itself has the address that `listener` listens on."""
    return any(owner == host for owner, _ in fabric.owners.get(listener.address.ip, []))


def shares_network_stack(fabric: Fabric, source: str, target: str) -> bool:
    """Return whether `target` answered on an address of `source`, as containers with host networking do."""
    link_tests = fabric.hosts[source].link_tests
    results = link_tests.dials.get(target, {}) if link_tests else {}
    return any(results.get(listener.ip) == "" for listener in listeners(fabric.hosts[source]))


def reaches(fabric: Fabric, source: Listener, target: Listener) -> bool:
    """Return whether `source` can connect to `target`, as measured, or else as far as the routes tell."""
    failure = dialled(fabric, source, target)
    if failure is not None:
        return not failure
    network, destination = fabric.hosts[source.host].network, target.address.ip
    if not network or destination.version != source.address.version:
        return False
    if has_address(fabric, source.host, target):
        return shares_network_stack(fabric, source.host, target.host)
    if not target.running:
        return False
    scope = source.interface if destination.version == 6 and destination.is_link_local else None
    route = look_up(network, source.address.ip, destination, scope)
    if route is None:
        return False
    if route.gateway:
        return reaches_through_gateway(fabric, route.gateway, target)
    return reaches_on_link(fabric, source.host, route.interface, target)


def reaches_on_link(fabric: Fabric, host: str, interface: str | None, target: Listener) -> bool:
    """Return False if the cables show that `target` is not on the link of the host's interface."""
    leaving = rdma_port_of(fabric, host, interface)
    if not leaving:
        return True
    if rdma_port_of(fabric, target.host, target.interface):
        return fabric.adjacent(host, target.host) is not False
    # A direct cable ends in an RDMA port, and the target is none.
    return len(fabric.segment(leaving).physical_ports) != 2


def reaches_through_gateway(fabric: Fabric, gateway: str, target: Listener) -> bool:
    """Return False only where the gateway cannot know the target's network. A router usually does."""
    if routers := fabric.owners.get(ip_address(gateway)):  # it is one of the hosts
        return any(host == target.host or interface.forwarding for host, interface in routers)
    if rdma_port_of(fabric, target.host, target.interface) and target.host not in fabric.routed:
        return False  # a private link between hosts
    return not (target.address.ip.is_link_local or target.interface.startswith(BRIDGES))


def pairs_to_judge(fabric: Fabric, chosen: list[Listener]) -> list[tuple[Listener, Listener]]:
    """Return pairs of a caller and a target. Among many hosts, two of each subnet stand for the rest of it."""
    targets = chosen
    if len(chosen) > FEW_HOSTS:
        by_subnet = grouped((listener.address.network, listener) for listener in chosen)
        targets = [listener for in_subnet in by_subnet.values() for listener in in_subnet[:2]]
    pairs = []
    if len(targets) > FEW_HOSTS:  # a subnet for each pod or rack: a few hosts call them all, and all call those few
        callers = [targets[0], targets[len(targets) // 2], targets[-1]]
        pairs = [(caller, target) for caller in callers for target in targets if target not in callers]
        targets = callers
    pairs += product(chosen, targets)

    # No sample stands for a host's firewall, nor for an address that two hosts have.
    by_host = {listener.host: listener for listener in chosen}
    sampled = {target.host for target in targets}
    for caller in chosen:
        link_tests = fabric.hosts[caller.host].link_tests
        dials = link_tests.dials if link_tests else {}
        suspects = {host for host, failures in dials.items() if any(failures.values())}
        suspects.update(host for host, _ in fabric.owners.get(caller.address.ip, [])[:2])
        pairs += [(caller, by_host[host]) for host in sorted(suspects - sampled) if host in by_host]
    return pairs


def gaps(fabric: Fabric, chosen: Iterable[Listener]) -> list[tuple[Listener, Listener]]:
    """Return the pairs of a caller and a target that cannot connect."""
    return [
        (caller, target)
        for caller, target in pairs_to_judge(fabric, list(chosen))
        if caller.host != target.host and not reaches(fabric, caller, target)
    ]


def usable_listeners(host: Host) -> list[Listener]:
    """Return the first address of each interface, which is the one that NCCL listens on, without loopback."""
    firsts = {listener.interface: listener for listener in reversed(listeners(host))}
    return [listener for listener in reversed(firsts.values()) if not listener.address.ip.is_loopback]


def shared_interfaces(fabric: Fabric, hosts: Sequence[Host]) -> dict[str, Listener] | None:
    """Return an interface on each host by which all reach all, or None if there is none.

    IPv4 comes before IPv6, wired before wireless or tunnelled, and management before RDMA.
    """

    def preference(listener: Listener) -> tuple[bool, ...]:
        is_rdma = rdma_port_of(fabric, listener.host, listener.interface) is not None
        return listener.address.version == 6, listener.indirect, is_rdma

    if not hosts:
        return None
    usable = [usable_listeners(host) for host in hosts]
    for candidate in sorted(usable[0], key=preference):
        subnet, name = candidate.address.network, candidate.interface
        same_subnet = [[listener for listener in of_host if listener.address.ip in subnet] for of_host in usable]
        same_name = [[listener for listener in of_host if listener.interface == name] for of_host in usable]
        for matches in (same_subnet, same_name):
            picks = [of_host[0] for of_host in matches if of_host]
            if len(picks) == len(hosts) and not gaps(fabric, picks):
                return {pick.host: pick for pick in picks}
    return None


def exact_name(host: Host, interface: str) -> str:
    """Return the value of NCCL_SOCKET_IFNAME for that interface alone. A bare name is a prefix."""
    others = {listener.interface for listener in candidates(host, releases.of(host))} - {interface}
    if len(interface) == 1 or any(other.startswith(interface) for other in others):
        return f"={interface}"
    return interface
