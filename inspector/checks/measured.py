"""Each link with what was measured on it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from inspector.checks.case import Case
from inspector.fabric.pairs import Pair, pairs
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.nccl.node import Lane
from inspector.nccl.ports import in_use, lane_of
from inspector.snapshot.wires import LinkTest, PathMtu


@dataclass(frozen=True, eq=False)
class Link:
    case: Case
    pair: Pair
    like: "Link | None" = None  # the first between the same ports of equal hosts

    @cached_property
    def lanes(self) -> list[Lane]:
        return [lane_of(self.case.now.nodes[end.host], end) for end in self.pair]

    @cached_property
    def used(self) -> bool:
        """NCCL_IB_HCA admits both ports."""
        return in_use(self.case.now.nodes, self.pair)

    @property
    def predicted(self) -> Verdict:
        return self.case.model.judge(*(self.like or self).lanes)

    @cached_property
    def test(self) -> LinkTest | None:
        """A test with other GIDs, as in a what-if on a saved run, says nothing about these."""
        sides = {lane.side for lane in self.lanes}
        wires = (self.case.fabric.hosts[host].wires for host in self.pair.hosts)
        return next((test for one in wires if one for test in one.tests if {test.first, test.second} == sides), None)

    @cached_property
    def probes(self) -> list[tuple[Endpoint, Endpoint, PathMtu]]:
        """From, to, and the result."""
        return [
            (source, target, probe)
            for source, target in (self.pair, self.pair[::-1])
            if (wires := self.case.fabric.hosts[source.host].wires)
            for probe in wires.mtus
            if probe.host == target.host and source.interface(probe.netdev) and target.interface(probe.host_netdev)
        ]

    @cached_property
    def port_mtu(self) -> int | None:
        """The smaller of the two ends' own."""
        names = [(end, name) for a, b, p in self.probes for end, name in ((a, p.netdev), (b, p.host_netdev))]
        return min((one.mtu for end, name in names if (one := end.interface(name))), default=None)

    @cached_property
    def path_mtu(self) -> int | None:
        return min((probe.largest for _, _, probe in self.probes if probe.largest), default=None)

    @property
    def narrow(self) -> bool:
        """Something between the ports drops packets that both would take."""
        return bool(self.path_mtu and self.port_mtu and self.path_mtu < min(self.port_mtu, 65535))

    @property
    def outcome(self) -> str:
        return self.test.write.outcome if self.test else "not-done"


@lru_cache(maxsize=1)  # several checks ask in turn
def measured(case: Case) -> list[Link]:
    found, firsts = [], dict[object, Link]()
    for pair in pairs(case.fabric):
        kind = tuple((case.now.peers[end.host][0], end.name) for end in pair)
        found.append(Link(case, pair, firsts.get(kind) if pair.first.roce else None))  # the classes ignore LIDs
        firsts.setdefault(kind, found[-1])
    return found


def at_fault(bad: list[Link], tried: list[Link]) -> list[str]:
    """The hosts of the bad links, less those whose port does well with another peer or whose peer fails with all."""
    faulty = set(bad)
    cleared = {end for link in tried if link not in faulty for end in link.pair}
    suspects = [[end.host for end in link.pair if end not in cleared] or list(link.pair.hosts) for link in bad]
    common = set.intersection(*map(set, suspects)) if suspects else set()
    return sorted(common) if len(common) == 1 else list(dict.fromkeys(host for own in suspects for host in own))
