"""Asks the NCCL model about each group of a plan, and looks for what would give every group its cables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from inspector.facts.run import Operation
from inspector.model.fabric.topology import SEARCH_STEPS, topology
from inspector.model.nccl.prediction import Model, Outcome, Prediction, Setup, Use
from inspector.model.nccl.settings import Edits
from inspector.model.parallelism.engine import Engine, Group

Order = tuple[str, ...]  # host names, in rank order
Mends = tuple[str, ...]  # keys of MENDS
# Settings under which NCCL connects fewer pairs of hosts.
MENDS: dict[str, Edits] = {
    "algorithm": {"NCCL_ALGO": "Ring"},
    "runtime-connect": {"NCCL_CUMEM_ENABLE": "1", "NCCL_RUNTIME_CONNECT": None},
}
WORST_FIRST: tuple[Outcome, ...] = ("fails", "tcp", "depends", "connects")


@dataclass(frozen=True)
class Span:
    """A group as the network sees it. Groups that differ only inside their hosts share one."""

    slots: tuple[int, ...]  # positions in the order of hosts
    one_each: bool  # it has one rank on each of its hosts
    aligned: bool  # it has the same GPUs on every host, so NCCL can keep to one rail
    operations: tuple[Operation, ...]
    certain: bool


@dataclass(frozen=True)
class Remedy:
    """An order of the hosts, and the settings to run them with."""

    order: Order
    mends: Mends


def seats(engine: Engine) -> list[tuple[int, int]]:
    """Return for each rank the position of its host, and its CUDA ordinal."""
    return [(slot, device) for slot, ordinals in enumerate(engine.devices) for device in ordinals]


def edits_of(mends: Mends) -> dict[str, str | None]:
    return {name: value for mend in mends for name, value in MENDS[mend].items()}


class Cables:
    """The groups of a plan that span hosts, on the fabric between those hosts."""

    def __init__(self, model: Model, engine: Engine, groups: Sequence[Group]) -> None:
        self.model, self.engine, self.fabric = model, engine, model.fabric
        self.order: Order = tuple(machine.name for machine in engine.pool)
        self._seats = seats(engine)
        self.spans: dict[Group, Span] = {}
        for group in groups:
            span = self._span(group)
            if len(span.slots) > 1:
                self.spans[group] = span
        self.whole, self.predict = cache(self._whole), cache(self._predict)
        self._stand_ins: dict[object, Prediction] = {}

    def _span(self, group: Group) -> Span:
        gpus: dict[int, set[str]] = {}
        for rank in group.ranks:
            slot, device = self._seats[rank]
            visible = self.engine.pool[slot].visible or ()
            gpus.setdefault(slot, set()).add(visible[device] if device < len(visible) else str(device))
        one_each = len(gpus) == len(group.ranks)
        same_gpus = len(set(map(frozenset, gpus.values()))) == 1
        # torch gives each two stages a communicator of their own, which starts from the NICs nearest to those two.
        aligned = same_gpus and (one_each or group.kind != "PP")
        return Span(tuple(gpus), one_each, aligned, group.operations, group.certain)

    def environment(self, host: str) -> dict[str, str]:
        """Return the variables with which the host's processes start. They have none from a nccl.conf."""
        facts = self.fabric.hosts[host]
        environment = dict(facts.known.environment) if facts.known else {}
        return environment | {name: variable.value for name, variable in facts.env.items()}

    def imposed(self, host: str, mends: Mends = ()) -> dict[str, str]:
        """Return the NCCL variables that the engine itself sets, or copies from the first host."""
        edits = edits_of(mends)
        environment = self.environment(host)
        copied = self.engine.copied(self.environment(self.order[0]), environment)
        copied = {name: value for name, value in copied.items() if name not in edits}
        return copied | self.engine.settings(
            environment | copied | {name: value or "" for name, value in edits.items()}
        )

    def _whole(self, mends: Mends, aligned: bool = True) -> Prediction:
        """Return the prediction for all hosts together, of which each group's is a part."""
        common = edits_of(mends)
        if not aligned:
            common["NCCL_CROSS_NIC"] = "2"
        return self.model.predict(Setup(self.order, {host: common | self.imposed(host, mends) for host in self.order}))

    def _predict(self, span: Span, remedy: Remedy) -> Prediction:
        hosts = tuple(remedy.order[slot] for slot in span.slots)
        return self.whole(remedy.mends, span.aligned).among(hosts, span.one_each)

    def stand_in(self, span: Span, remedy: Remedy) -> Prediction:
        """Return the prediction for this group, or among many hosts for another whose hosts are of the same classes."""
        whole = self.whole(remedy.mends, span.aligned)
        if not (whole.folded and whole.bootstraps):  # the classes know nothing of the bootstrap network
            return self.predict(span, remedy)
        key = whole, span.one_each, *(whole.peers[remedy.order[slot]][0] for slot in span.slots)
        if key not in self._stand_ins:
            self._stand_ins[key] = self.predict(span, remedy)
        return self._stand_ins[key]

    @property
    def present(self) -> Remedy:
        """The launch as it is, with no host moved and nothing set."""
        return Remedy(self.order, ())

    def outcome(self, span: Span, remedy: Remedy) -> Outcome:
        """Return the worst outcome of the group's operations."""
        outcomes = set(map(self.stand_in(span, remedy).outcome, span.operations))
        worst = next(outcome for outcome in WORST_FIRST if outcome in outcomes)
        return "depends" if worst == "fails" and not span.certain else worst

    def outcomes(self, remedy: Remedy) -> set[Outcome]:
        return {self.outcome(span, remedy) for span in set(self.spans.values())}

    def uses(self, remedy: Remedy) -> Iterator[tuple[Span, Use]]:
        """Yield each connection that a group makes between two hosts."""
        for span in dict.fromkeys(self.spans.values()):
            for use in self.predict(span, remedy).all_uses(span.operations):
                yield span, use

    def uncabled(self, remedy: Remedy) -> list[tuple[Span, Use]]:
        """Return the connections that are sure to be tried between hosts that share no link."""
        if self.fabric.complete:
            return []
        found = []
        for span, use in self.uses(remedy):
            fails = span.certain and use.status == "fails"
            if fails and self.fabric.adjacent(use.hop.sender, use.hop.receiver) is False:
                found.append((span, use))
        return found

    @cached_property
    def remedy(self) -> Remedy | None:
        """The fewest settings, and the nearest order of hosts, that leave no connection uncabled."""
        for mends in ((), ("algorithm",), ("runtime-connect",), ("algorithm", "runtime-connect")):
            unmoved = Remedy(self.order, mends)
            if not self.uncabled(unmoved):
                return unmoved
            along_cables = Remedy(topology(self.fabric).order, mends)
            if self.has_gpus_for(along_cables.order) and not self.uncabled(along_cables):
                return along_cables
            order = self.reordered(unmoved)
            if order and not self.uncabled(Remedy(order, mends)):
                return Remedy(order, mends)
        return None

    def has_gpus_for(self, order: Order) -> bool:
        """Return whether each host has the GPUs that its place in `order` needs."""
        counts = {machine.name: machine.count for machine in self.engine.pool}
        pairs = zip(map(counts.get, order), self.engine.devices, strict=False)
        return all(count is None or count > max(needed, default=-1) for count, needed in pairs)

    def earlier_peers(self, remedy: Remedy) -> list[set[int]]:
        """Return for each position the earlier positions that it is sure to connect with."""
        slots = {host: slot for slot, host in enumerate(self.order)}
        peers: list[set[int]] = [set() for _ in self.engine.devices]
        for span, use in self.uses(remedy):
            if span.certain and use.certain:
                earlier, later = sorted((slots[use.hop.sender], slots[use.hop.receiver]))
                peers[later].add(earlier)
        return peers

    def reordered(self, remedy: Remedy) -> Order | None:
        """Return an order in which all hosts that connect share a link, or None if the search finds none.

        The search fills the positions one by one and backtracks. It tries first the host that is there now.
        """
        peers = self.earlier_peers(remedy)
        adjacent = cache(self.fabric.adjacent)
        pool = self.engine.pool

        def candidates(chosen: Order) -> Iterator[str]:
            slot = len(chosen)
            highest_ordinal = max(self.engine.devices[slot], default=-1)
            for machine in (pool[slot], *pool[:slot], *pool[slot + 1 :]):
                if machine.name in chosen or (machine.count is not None and machine.count <= highest_ordinal):
                    continue
                if all(adjacent(machine.name, chosen[peer]) is not False for peer in peers[slot]):
                    yield machine.name

        order: Order = ()
        untried = [candidates(order)]  # for each position so far
        for _ in range(SEARCH_STEPS):
            host = next(untried[-1], None)
            if host is None:
                if not order:
                    break
                order = order[:-1]
                untried.pop()
                continue
            order = (*order, host)
            if len(order) == len(peers):
                return (*order, *(name for name in self.order if name not in order))
            untried.append(candidates(order))
        return None
