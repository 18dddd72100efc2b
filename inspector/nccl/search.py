"""Searches the model for settings that work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from inspector.fabric.ports import Endpoint
from inspector.fabric.topology import Topology
from inspector.nccl.changes import Change, applied, job_knobs, link_knobs
from inspector.nccl.classes import sample
from inspector.nccl.gids import is_addressed
from inspector.nccl.model import Model, Prediction, Setup
from inspector.nccl.wiring import Lane
from inspector.snapshot.run import OPERATIONS

# TCP ranks last: it hides every fault of the fabric behind a tenth of the speed.
WORTH = {"connects": 3, "depends": 2, "fails": 0, "tcp": -1}
# What switchless cabling needs. On rails these are tried only if nothing else will do.
SWITCHLESS = ("upgrade", "routing", "prefix", "fusion")


def lanes_in_use(prediction: Prediction) -> set[Lane]:
    hops = [hop for hop in prediction.distinct("ring") if hop.status != "fails"] if prediction.over_rdma else []
    lanes = {lane for hop in hops for pair in hop.queue_pairs for lane in (pair.sender, pair.receiver)}
    if not prediction.folded:
        return lanes
    used = {(prediction.peers[lane.endpoint.host][0], lane.endpoint.name) for lane in lanes}
    every = (lane for node in prediction.known for lane in node.lanes)
    return {lane for lane in every if (prediction.peers[lane.endpoint.host][0], lane.endpoint.name) in used}


def risks(prediction: Prediction) -> int:
    """With several GPUs, the hops that NCCL might take over a path that is known to fail."""
    return sum(hop.risky for hop in prediction.distinct("ring")) if prediction.whole_hosts else 0


def addressed_ports(prediction: Prediction) -> set[Endpoint]:
    return {lane.endpoint for node in prediction.known for lane in node.lanes if lane.endpoint.addresses}


def reach(prediction: Prediction) -> tuple[int, int]:
    """The operations carried; then the neighbours joined, which still counts where a cable is missing."""
    operations = sum(WORTH[prediction.carries(operation)] for operation in OPERATIONS)
    if not prediction.over_rdma:
        return operations, -sum(node.transport not in ("IB", "plugin") for node in prediction.known)
    neighbours = prediction.distinct("send_recv_neighbours")
    if prediction.folded:  # the number of classes varies with the settings, so only their worst counts
        return operations, min(WORTH[hop.status] for hop in neighbours) - bool(risks(prediction))
    return operations, sum(WORTH[hop.status] for hop in neighbours) - risks(prediction)


@dataclass(frozen=True)
class Solution:
    model: Model
    base: Setup
    changes: tuple[Change, ...]

    @cached_property
    def prediction(self) -> Prediction:
        return self.model.predict(applied(self.base, self.changes))

    @cached_property
    def reach(self) -> tuple[int, int]:
        return reach(self.prediction)

    @cached_property
    def width(self) -> int:
        """The ports in use. One without an address may work, but is no reason to choose a block.

        One that is meant for storage or management counts against it.
        """
        spare = self.model.auxiliary
        used = [lane for lane in lanes_in_use(self.prediction) if lane.endpoint not in spare]
        strays = sum(lane.endpoint in spare for node in self.prediction.known if spare for lane in node.lanes)
        return sum(is_addressed(lane.gid) or not lane.endpoint.roce for lane in used) - strays

    @property
    def size(self) -> tuple[int, int]:
        return len(self.changes), sum(len(change.hosts) for change in self.changes)

    @property
    def narrows(self) -> bool:
        return any(change.narrows for change in self.changes)

    def has(self, kind: str) -> bool:
        return any(change.kind == kind for change in self.changes)

    def replacing(self, old: Change, new: Sequence[Change] = ()) -> "Solution":
        return Solution(self.model, self.base, (*(change for change in self.changes if change is not old), *new))


@dataclass(frozen=True)
class Solutions:
    nearest: Solution  # carries all that can be carried, with the fewest changes
    widest: Solution  # carries the same over the most ports
    needs_routing: bool


def is_perfect(solution: Solution) -> bool:
    fabric, prediction = solution.model.fabric, solution.prediction
    ends = [end for host in prediction.nodes for end in fabric.endpoints[host] if end not in solution.model.auxiliary]
    linked = [end for end in ends if end.active and (fabric.segment(end).shared or end.host in fabric.routed)]
    outcomes = {prediction.carries(name) for name in OPERATIONS}
    # No setting can vouch for a router.
    routed = prediction.whole_hosts and fabric.routed.issuperset(node.name for node in prediction.known)
    unsteered = any(node.unmodelled for node in prediction.typical)
    allowed = {"connects", "depends"} if routed and not (unsteered or risks(prediction)) else {"connects"}
    return outcomes <= allowed and solution.width >= sum(bool(end.addresses or not end.roce) for end in linked)


def tried_on(now: Prediction) -> Setup:
    """Of many hosts, a few stand for the rest. What is found is then predicted for all."""
    return replace(now.setup, order=sample(now.classes, now.setup.order)) if now.folded else now.setup


def trimmed(solution: Solution, knobs: list[list[Change]]) -> Solution:
    """Undoes each job-wide change that was not needed, or takes a milder one."""
    for *milder, surest in knobs:
        options = (solution.replacing(surest, instead) for instead in [[], *([one] for one in milder if one.hosts)])
        solution = next((option for option in options if option.reach >= solution.reach), solution)
    return solution


def combinations_of(start: Solution, knobs: list[list[Change]]) -> list[tuple[Solution, bool]]:
    """Each with whether it uses subnet-aware routing."""
    candidates = []
    for picks in product(*([None, *knob] for knob in knobs)):
        candidate = replace(start, changes=(*start.changes, *filter(None, picks)))
        routes = any(node.routes for node in candidate.prediction.known)
        lengthens = any(change.kind == "prefix" and change.reason for change in candidate.changes)
        if routes or not (candidate.has("upgrade") or lengthens):  # both are idle without routing
            candidates.append((candidate, routes))
    return candidates


def search(model: Model, base: Setup, shape: Topology) -> Solutions:
    unchanged = Solution(model, base, ())
    now = unchanged.prediction
    if len(base.order) == 1 or any(node.foreign for node in now.known):
        return Solutions(unchanged, unchanged, False)
    if not any(node.routes for node in now.known) and is_perfect(unchanged):
        return Solutions(unchanged, unchanged, False)

    job, knobs = job_knobs(now, shape), link_knobs(now, shape)
    start = Solution(model, tried_on(now), tuple(knob[-1] for knob in job))
    plain = [knob for knob in knobs if knob[0].kind not in SWITCHLESS]
    candidates = combinations_of(start, plain) if now.whole_hosts else []
    if not any(is_perfect(candidate) and not routes for candidate, routes in candidates):
        candidates = combinations_of(start, knobs)

    def best_of(solutions: list[Solution]) -> list[Solution]:
        """A new library is asked for only where no setting does as well."""
        best = max((one.reach, not one.has("upgrade")) for one in solutions)
        return [one for one in solutions if (one.reach, not one.has("upgrade")) == best]

    every = [candidate for candidate, _ in candidates]
    nearest = min(best_of(every), key=lambda one: (one.narrows, one.size[0], -one.width, one.size))
    # Giving up ports that have an address is no use to a job that fails all the same.
    useful = [
        one
        for one in every
        if not one.narrows
        or one.prediction.carries("broadcast") != "fails"
        or addressed_ports(one.prediction) >= addressed_ports(start.prediction)
    ]
    widest = min(best_of(useful), key=lambda one: (-one.width, one.size))
    needs_routing = all(candidate.reach < nearest.reach for candidate, routes in candidates if not routes)
    nearest, widest = (trimmed(one, job) for one in (nearest, widest))
    if now.folded:
        nearest, widest = (replace(one, base=base) if one.changes else unchanged for one in (nearest, widest))
    return Solutions(nearest, widest, needs_routing)
