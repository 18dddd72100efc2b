"""Predicts each operation from the hosts' facts and settings."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

from inspector.fabric.affinity import auxiliary
from inspector.fabric.links import FEW_HOSTS, Fabric
from inspector.fabric.paths import Status, Verdict, path, worst
from inspector.fabric.ports import Endpoint
from inspector.nccl import algorithms, bootstrap, partitions
from inspector.nccl import classes as equal
from inspector.nccl.agreement import disagreements
from inspector.nccl.node import Node
from inspector.nccl.routing import Hop, hop, unforeseeable
from inspector.nccl.settings import PREFIX_LENGTH, Differences, Edits, Settings
from inspector.nccl.wiring import Hardware, Lane, Wiring
from inspector.snapshot.facts import Pkey
from inspector.snapshot.run import OPERATIONS, Operation

Outcome = Literal["connects", "fails", "depends", "tcp"]
MOST_CHANNELS = 64
QUEUE_PAIRS, MOST_QUEUE_PAIRS = "NCCL_IB_QPS_PER_CONNECTION", 128  # NCCL_IB_MAX_QPS; NCCL does not check, and crashes
HOST_ID, ONE_HOST = "NCCL_HOSTID", "hosts that have the same one count as a single host with duplicate GPUs"
GPUS_BY_UUID_SINCE = (2, 30)  # before, by host and bus (init.cc, v2.29.7-1)
POINT_TO_POINT = ("send_recv_neighbours", "all_to_all")


@dataclass(frozen=True)
class Setup:
    """A what-if: the hosts as they are, but for these."""

    order: tuple[str, ...]
    edits: Mapping[str, Edits] = field(default_factory=dict)  # by host
    upgraded: bool = False


class Use(Struct, frozen=True):
    """An operation's need of a hop."""

    pattern: str  # an algorithm, or a point-to-point operation
    hop: Hop
    certain: bool = True

    @property
    def status(self) -> Status:
        return "depends" if self.hop.status == "fails" and not self.certain else self.hop.status


def combined(statuses: set[Status]) -> Status:
    return "fails" if "fails" in statuses else "depends" if "depends" in statuses else "connects"


def refusal(node: Node) -> tuple[str, str] | None:
    if node.routes and node.transport == "IB" and not 1 <= node.prefix_length <= 32:
        return PREFIX_LENGTH, f"{node.prefix_length} is not between 1 and 32"
    if node.transport == "IB" and not 1 <= (count := node.settings.number(QUEUE_PAIRS, 1)) <= MOST_QUEUE_PAIRS:
        return QUEUE_PAIRS, f"{count} is not between 1 and {MOST_QUEUE_PAIRS}"
    for name, names in (("NCCL_PROTO", algorithms.PROTOCOLS), ("NCCL_ALGO", algorithms.ALGORITHMS)):
        try:
            algorithms.enabled(node.settings.text(name), names, node.version)
        except ValueError as error:
            return name, str(error)
    return None


class Model:
    """Holds what the predictions for one fabric have in common."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.settings = {name: Settings.of(host) for name, host in fabric.hosts.items()}
        self.judge = cache(self._judge)
        # Searches from different starts meet the same settings, and other settings often come to the same wiring.
        self.node = cache(self._node)
        self.hop = cache(self._hop)
        self._hardware = {name: Hardware(host, fabric.endpoints[name]) for name, host in fabric.hosts.items()}
        self._predictions: dict[Hashable, Prediction] = {}

    @cached_property
    def auxiliary(self) -> set[Endpoint]:
        return auxiliary(self.fabric)

    @cached_property
    def classes(self) -> dict[str, int]:
        return equal.of_hosts(self.fabric, self.settings)

    def _judge(self, first: Lane, second: Lane) -> Verdict:
        own, other = first.endpoint, second.endpoint
        verdict = path(self.fabric, own, first.gid, other, second.gid)
        if verdict is Verdict.DIRECT and not own.roce and (own in self.auxiliary) != (other in self.auxiliary):
            verdict = Verdict.SUBNET_UNKNOWN  # storage usually has a fabric of its own, with the same defaults
        return worst(verdict, partitions.admits(first.pkey, second.pkey))

    def _node(self, name: str, edits: Differences, upgraded: bool) -> Node:
        settings = self.settings[name].edited(dict(edits)) if edits else self.settings[name]
        return Node(self._hardware[name], settings, upgraded)

    def _hop(self, sender: Wiring, receiver: Wiring, channels: int, pattern: str) -> Hop:
        return hop(self.judge, sender, receiver, channels, pattern)

    def predict(self, setup: Setup | None = None) -> "Prediction":
        """What-ifs that come to the same settings share one prediction, whose `setup` has only the edits that count."""
        if setup is None:
            return self._now
        edits = {name: self.settings[name].differences(setup.edits.get(name, {})) for name in setup.order}
        if (key := (*edits.items(), setup.upgraded)) not in self._predictions:
            nodes = {name: self.node(name, own, setup.upgraded) for name, own in edits.items()}
            least = replace(setup, edits={name: dict(own) for name, own in edits.items() if own})
            self._predictions[key] = Prediction(self, least, nodes)
        return self._predictions[key]

    @cached_property
    def _now(self) -> "Prediction":
        return self.predict(Setup(tuple(self.fabric.hosts)))


class Prediction:
    def __init__(self, model: Model, setup: Setup, nodes: dict[str, Node]) -> None:
        self.model, self.fabric, self.setup, self.nodes = model, model.fabric, setup, nodes
        self.known = [node for node in self.nodes.values() if node.host.known]
        self.one_gpu_each = all(len(node.host.gpus) <= 1 for node in self.known)
        self.whole_hosts = not self.one_gpu_each
        self.distinct = cache(self._distinct)
        self.uses = cache(self._uses)
        self.choices = cache(self._choices)
        self.carries = cache(self._carries)

    def among(self, order: tuple[str, ...], one_rank_each: bool) -> "Prediction":
        """A communicator of some of these hosts. It has its own ring and trees, and its own choice between them."""
        part = Prediction(self.model, replace(self.setup, order=order), {name: self.nodes[name] for name in order})
        part.one_gpu_each = one_rank_each  # NCCL counts the communicator's ranks on a host, and not the host's GPUs
        part.whole_hosts = False
        return part

    @cached_property
    def channels(self) -> int:
        """An upper bound (graph/connect.cc, v2.30.7-1)."""
        names = ("NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS")
        limits = (node.settings.number(name, -2) for node in self.typical for name in names)
        return max(1, min([MOST_CHANNELS, *(limit for limit in limits if limit != -2)]))

    @cached_property
    def lazy(self) -> bool:
        return all(node.lazy for node in self.known)

    def hop(self, sender: str, receiver: str, pattern: str = "") -> Hop:
        first, second = self.nodes[sender], self.nodes[receiver]
        if verdict := unforeseeable(self.fabric, first, second):
            return Hop(sender, receiver, verdict=verdict)
        return self.model.hop(first.wiring, second.wiring, self.channels, pattern)

    def _joined(self, pattern: str) -> list[tuple[str, str]]:
        order = self.setup.order
        return [(order[a], order[b]) for a, b in algorithms.joined(pattern, len(order), self.channels)]

    def _hops(self, pattern: str, pairs: Iterable[tuple[str, str]]) -> list[Hop]:
        own = pattern if self.whole_hosts and pattern in POINT_TO_POINT else ""
        return [self.hop(sender, receiver, own) for sender, receiver in pairs]

    def hops(self, pattern: str) -> list[Hop]:
        return self._hops(pattern, self._joined(pattern))

    @cached_property
    def folded(self) -> bool:
        return self.fabric.large and len(self.nodes) > FEW_HOSTS

    @cached_property
    def peers(self) -> dict[str, list[str]]:
        """By host: its class, in rank order. Among few hosts, each is its own."""
        if not self.folded:
            return {name: [name] for name in self.nodes}
        kinds, edits, addresses = self.model.classes, self.setup.edits, equal.by_address(self.known)
        members: dict[object, list[str]] = {}
        found = {}
        for name in self.nodes:
            found[name] = members.setdefault((kinds[name], *edits.get(name, {}).items(), addresses.get(name)), [])
            found[name].append(name)
        return found

    @cached_property
    def classes(self) -> list[list[str]]:
        return [members for name, members in self.peers.items() if members[0] == name]

    @cached_property
    def typical(self) -> list[Node]:
        """One known host of each class."""
        return [node for node in self.known if self.peers[node.name][0] == node.name]

    def _distinct(self, pattern: str) -> list[Hop]:
        """One hop for all that join the same two classes."""
        if not self.folded:
            return self.hops(pattern)
        if pattern == "all_to_all":
            return self._hops(pattern, equal.all_pairs(self.classes))
        pairs: dict[tuple[str, str], tuple[str, str]] = {}
        for sender, receiver in self._joined(pattern):
            pairs.setdefault((self.peers[sender][0], self.peers[receiver][0]), (sender, receiver))
        return self._hops(pattern, pairs.values())

    @cached_property
    def partitions(self) -> dict[Endpoint, Pkey | None]:
        """Of the ports that are there for the GPUs."""
        spare = self.model.auxiliary
        return {lane.endpoint: lane.pkey for node in self.known for lane in node.lanes if lane.endpoint not in spare}

    @cached_property
    def outsiders(self) -> list[Endpoint]:
        return partitions.outsiders(self.partitions)

    @cached_property
    def namesakes(self) -> list[Node]:
        """Hosts that NCCL takes for one, and may try to join through shared memory."""
        users = Counter(node.settings.text(HOST_ID) for node in self.known)
        return [node for node in self.known if (text := node.settings.text(HOST_ID)) and users[text] > 1]

    @cached_property
    def refused(self) -> dict[str, tuple[str, str]]:
        """By host: the setting that makes NCCL give up, and why."""
        old = [node for node in self.namesakes if node.version < GPUS_BY_UUID_SINCE]
        seats = Counter((node.settings.text(HOST_ID), gpu.bus_id) for node in old for gpu in node.host.gpus)
        clashing = (n for n in old if any(seats[n.settings.text(HOST_ID), gpu.bus_id] > 1 for gpu in n.host.gpus))
        twins = {node.name: (HOST_ID, ONE_HOST) for node in clashing}
        return twins | {node.name: found for node in self.known if (found := refusal(node))}

    def _choices(self, operation: Operation) -> list[dict[str, bool]]:
        """What the hosts would choose for a collective: more than one entry means that they disagree."""
        if operation in POINT_TO_POINT:
            return [{operation: True}]
        names = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_PAT_ENABLE", "NCCL_TUNER_PLUGIN")
        kinds = {tuple(map(node.settings.text, names)): node for node in self.typical if node.name not in self.refused}
        function, size = operation.replace("_", ""), len(self.nodes)
        found = [algorithms.chosen(node, function, size, self.one_gpu_each) for node in kinds.values()]
        return [choice for at, choice in enumerate(found) if choice not in found[:at]] or [{"ring": True}]

    @cached_property
    def init_uses(self) -> list[Use]:
        """Without lazy connection, init connects every algorithm, whatever NCCL_ALGO says (init.cc, v2.30.7-1)."""
        if self.lazy:
            return []
        patterns = ["ring"]
        if not all(node.skips_trees for node in self.known):
            has_pat = self.one_gpu_each and all(node.version >= algorithms.PAT_SINCE for node in self.known)
            patterns += ["tree", "pat"] if has_pat else ["tree"]
        return [Use(pattern, hop) for pattern in patterns for hop in self.distinct(pattern)]

    def _uses(self, operation: Operation) -> list[Use]:
        # What a ring build does when it has been told to skip the algorithm that it then prefers is not known.
        skips = ("tree", "pat") if any(node.skips_trees for node in self.known) else ()
        patterns = {name: sure and name not in skips for one in self.choices(operation) for name, sure in one.items()}
        return [Use(pattern, hop, sure) for pattern, sure in patterns.items() for hop in self.distinct(pattern)]

    @cached_property
    def transports(self) -> set[str]:
        return {node.transport for node in (self.nodes[members[0]] for members in self.classes)}

    @property
    def over_rdma(self) -> bool:
        return self.transports.isdisjoint({"Socket", "none"})

    def _carries(self, operation: Operation) -> Outcome:
        """The outcome, supposing that the ranks find each other."""
        choices = self.choices(operation)
        if self.refused or "none" in self.transports or len(choices) > 1 or not choices[0]:
            return "fails"
        if len(self.nodes) == 1:
            through_nics = self.whole_hosts and self.transports == {"IB"} and self.known[0].may_split
            return "depends" if through_nics else "connects"
        if "Socket" in self.transports:
            return "fails" if "IB" in self.transports else "tcp" if len(self.transports) == 1 else "depends"
        statuses = {use.status for use in [*self.init_uses, *self.uses(operation)]}
        if operation == "all_to_all" and self.folded and len(self.classes) > equal.MOST_PAIRED:
            statuses.add("depends")
        return combined(statuses)

    @cached_property
    def listeners(self) -> dict[str, bootstrap.Listener | None]:
        if self._bootstraps_as_now:
            return self.model.predict().listeners
        return {node.name: bootstrap.choose(node) for node in self.known if node.host.network}

    @cached_property
    def _bootstraps_as_now(self) -> bool:
        now, edited = self.model.predict(), {name for own in self.setup.edits.values() for name in own}
        return self is not now and self.setup.order == now.setup.order and edited.isdisjoint(bootstrap.SETTINGS)

    @cached_property
    def bootstrap_gaps(self) -> list[tuple[bootstrap.Listener, bootstrap.Listener]]:
        if self._bootstraps_as_now:
            return self.model.predict().bootstrap_gaps
        return bootstrap.gaps(self.fabric, filter(None, self.listeners.values()))

    @cached_property
    def bootstraps(self) -> bool:
        return all(self.listeners.values()) and not self.bootstrap_gaps

    @cached_property
    def versions(self) -> dict[str, str]:
        return {node.name: node.host.library.version for node in self.known if node.host.library}

    @cached_property
    def unsure(self) -> bool:
        unread = len(self.versions) < len(self.nodes) or len(self.listeners) < len(self.nodes)
        return unread or bool(self.namesakes or disagreements(self.typical))

    def outcome(self, operation: Operation) -> Outcome:
        if not self.bootstraps or len(set(self.versions.values())) > 1:
            return "fails"
        outcome = self.carries(operation)
        return "depends" if outcome == "connects" and self.unsure else outcome

    @cached_property
    def operations(self) -> dict[Operation, Outcome]:
        return {operation: self.outcome(operation) for operation in OPERATIONS}

    def all_uses(self, operations: tuple[Operation, ...] = OPERATIONS) -> Iterator[Use]:
        if self.over_rdma:
            yield from self.init_uses
            for operation in operations:
                yield from self.uses(operation)

    def overrides(self, operations: tuple[Operation, ...] = OPERATIONS) -> dict[str, set[tuple[int, int]]]:
        """By host: the `overriding dev A with dev B` lines that it would log."""
        shared: dict[str, set[tuple[int, int]]] = {members[0]: set() for members in self.classes}
        found = {name: shared[members[0]] for name, members in self.peers.items()}
        for use in self.all_uses(operations):
            for connection in use.hop.likely:
                for name, end in ((use.hop.sender, connection.sender), (use.hop.receiver, connection.receiver)):
                    if end.nic != end.start:
                        found[name].add((end.start.number, end.nic.number))
        return found
