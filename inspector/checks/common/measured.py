"""Each link with what was measured on it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from inspector.checks.common.ports import roce_mtu
from inspector.checks.context import Context
from inspector.checks.diagnostic import Place, on_ports
from inspector.facts.link_tests import LinkTest, PathMtu, Speed, Write
from inspector.model.fabric.pairs import Pair, pairs
from inspector.model.fabric.paths import PathStatus
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.speed import Rating, ratings
from inspector.model.nccl import bootstrap
from inspector.model.nccl.bootstrap import callees
from inspector.model.nccl.node import PortGid
from inspector.model.nccl.ports import in_use, port_gid_of
from inspector.wording import unique

LARGEST_IP_PACKET = 65535


@dataclass(frozen=True, eq=False)
class Link:
    context: Context
    pair: Pair
    like: "Link | None" = None  # the first between the same ports of equal hosts

    @cached_property
    def port_gids(self) -> list[PortGid]:
        return [port_gid_of(self.context.prediction.nodes[port.host], port) for port in self.pair]

    @cached_property
    def used(self) -> bool:
        """Return whether NCCL_IB_HCA admits both ports."""
        return in_use(self.context.prediction.nodes, self.pair)

    @property
    def predicted(self) -> PathStatus:
        return self.context.model.judge(*(self.like or self).port_gids)

    @cached_property
    def test(self) -> LinkTest | None:
        """Return its RDMA test. One with other GIDs, as in a what-if on a saved run, says nothing about these."""
        sides = {port_gid.side for port_gid in self.port_gids}
        for host in self.pair.hosts:
            measured = self.context.fabric.hosts[host].link_tests
            for test in measured.tests if measured else []:
                if {test.first, test.second} == sides:
                    return test
        return None

    @property
    def outcome(self) -> str:
        return self.test.write.outcome if self.test else "not-done"

    @property
    def speed(self) -> Speed | None:
        return self.test.speed if self.test else None

    @property
    def failed_write(self) -> Write | None:
        """Return the write that failed, alone or under load."""
        if self.speed and self.speed.stalled:
            return Write("failed", "perftest", "write", f"{self.speed.detail}, under load")
        return self.test.write if self.test and self.outcome == "failed" else None

    @cached_property
    def probes(self) -> list[tuple[RdmaPort, RdmaPort, PathMtu]]:
        """Return the MTU probes, each with the port that sent it and the one that it was for."""
        found = []
        for source, target in (self.pair, self.pair[::-1]):
            measured = self.context.fabric.hosts[source.host].link_tests
            for probe in measured.mtus if measured else []:
                if probe.host == target.host and source.interface(probe.netdev) and target.interface(probe.host_netdev):
                    found.append((source, target, probe))
        return found

    @cached_property
    def port_mtu(self) -> int | None:
        """Return the smaller of the two ends' own MTUs."""
        interfaces = []
        for source, target, probe in self.probes:
            interfaces += [source.interface(probe.netdev), target.interface(probe.host_netdev)]
        return min((interface.mtu for interface in interfaces if interface), default=None)

    @cached_property
    def path_mtu(self) -> int | None:
        return min((probe.largest for _, _, probe in self.probes if probe.largest), default=None)

    @property
    def narrow(self) -> bool:
        """Return whether something between the ports drops packets that both would take."""
        return bool(self.path_mtu and self.port_mtu and self.path_mtu < min(self.port_mtu, LARGEST_IP_PACKET))

    @property
    def drops_roce_packets(self) -> bool:
        return self.narrow and roce_mtu(self.path_mtu or 0) < roce_mtu(self.port_mtu or 0)


@lru_cache(maxsize=1)  # several checks ask in turn
def measured_links(context: Context) -> list[Link]:
    links, first_of_kind = [], dict[object, Link]()
    for pair in pairs(context.fabric):
        kind = tuple((context.prediction.peers[port.host][0], port.name) for port in pair)
        # The classes of hosts ignore LIDs, so an InfiniBand link stands only for itself.
        links.append(Link(context, pair, first_of_kind.get(kind) if pair.first.roce else None))
        first_of_kind.setdefault(kind, links[-1])
    return links


def tested_links(context: Context) -> list[Link]:
    """Return the links, or none if no host took part in a measurement."""
    return measured_links(context) if any(host.link_tests for host in context.hosts) else []


def ports_at_fault(bad: list[Link], tried: list[Link]) -> tuple[Place, ...]:
    """Return the ports of the bad links, less those that do well with another peer or whose peer fails with all."""
    faulty = set(bad)
    cleared = {port for link in tried if link not in faulty for port in link.pair}
    suspects = [[port for port in link.pair if port not in cleared] or list(link.pair) for link in bad]
    in_all = set.intersection(*({port.host for port in ports} for ports in suspects))
    return on_ports(port for ports in suspects for port in ports if len(in_all) != 1 or port.host in in_all)


def untraced_ports(context: Context) -> list[RdmaPort]:
    """Return the ports on which no beacon was heard, although one should have been. None crosses a router."""
    fabric = context.fabric
    listened = [port for port in fabric.active if port.roce and fabric.hosts[port.host].link_tests]
    heard = {
        port.physical_port
        for port in listened
        for beacon in fabric.hosts[port.host].beacons
        if port.interface(beacon.netdev)
    }
    paired = {port for link in measured_links(context) for port in link.pair if fabric.segment(port).shared}
    return [port for port in listened if port.physical_port not in heard and (port in paired or not port.addresses)]


def undialled_hosts(context: Context) -> list[str]:
    """Return the hosts whose bootstrap address was not called by all that were to call it."""
    listeners = [listener for listener in context.prediction.listeners.values() if listener]
    missed = []
    for place, caller in enumerate(listeners):
        called = (listeners[other] for other in callees(place, len(listeners)) if other != place)
        missed += [target.host for target in called if bootstrap.dialled(context.fabric, caller, target) is None]
    return unique(missed)


def rated_links(context: Context) -> dict[Link, Rating]:
    """Return how each link whose speed was measured compares with its limit and its siblings."""
    links = measured_links(context)
    speeds = {link.pair: link.speed.slower for link in links if link.speed and link.speed.slower is not None}
    found = ratings(context.fabric, speeds, {link.pair for link in links if link.used})
    return {link: found[link.pair] for link in links if link.pair in found}


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
