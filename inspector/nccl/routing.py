"""The devices that the two ends of a connection settle on (transport/net_ib/connect.cc, v2.30.7-1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import lcm

from msgspec import Struct
from msgspec.structs import replace

from inspector.fabric.links import Fabric
from inspector.fabric.paths import Status, Verdict
from inspector.nccl.gids import subnet
from inspector.nccl.node import Node
from inspector.nccl.wiring import Lane, Nic, Wiring

ADVERTISED_GIDS = 2

Judge = Callable[[Lane, Lane], Verdict]


class End(Struct, frozen=True):
    start: Nic  # given to the channel by the topology search
    nic: Nic  # after subnet-aware routing


class QueuePair(Struct, frozen=True):
    sender: Lane
    receiver: Lane
    verdict: Verdict


class Connection(Struct, frozen=True):
    sender: End
    receiver: End
    queue_pairs: tuple[QueuePair, ...]
    expected: bool  # False for one that NCCL only might make

    @property
    def sound(self) -> bool:
        return all(pair.verdict is Verdict.DIRECT for pair in self.queue_pairs)

    @property
    def fails(self) -> bool:
        return any(pair.verdict.status == "fails" for pair in self.queue_pairs)


@dataclass(frozen=True)
class Hop:
    """All the channels from one host to another."""

    sender: str
    receiver: str
    connections: tuple[Connection, ...] = ()
    verdict: Verdict | None = None  # where no connection can be worked out

    @property
    def hosts(self) -> tuple[str, str]:
        return self.sender, self.receiver

    @cached_property
    def likely(self) -> list[Connection]:
        return [connection for connection in self.connections if connection.expected] or list(self.connections)

    @cached_property
    def queue_pairs(self) -> list[QueuePair]:
        """Those of the likely connections, and of any other that leaves a doubt."""
        doubtful = [one for one in self.connections if not one.sound] if self.status == "depends" else []
        return list(dict.fromkeys(pair for connection in [*self.likely, *doubtful] for pair in connection.queue_pairs))

    @cached_property
    def risky(self) -> bool:
        """A connection that NCCL might make would fail."""
        return any(connection.fails for connection in self.connections)

    @cached_property
    def status(self) -> Status:
        if self.verdict:
            return self.verdict.status
        failing = [connection for connection in self.connections if connection.fails]
        if len(failing) == len(self.connections) or any(connection.expected for connection in failing):
            return "fails"
        return "connects" if all(connection.sound for connection in self.connections) else "depends"


def route(host: Wiring, start: Nic, remote: Sequence[Lane]) -> Nic:
    """Keeps `start` if all its ports face the peer, else takes the first device whose ports do, else keeps it."""
    length = host.steering.prefix_length
    if length is None or not 1 <= length <= 32:
        return start
    subnets = {subnet(lane.gid, length) for lane in remote if lane.endpoint.roce} - {None}

    def faces_peer(nic: Nic) -> bool:
        return all(lane.endpoint.roce and subnet(lane.gid, length) in subnets for lane in nic.lanes)

    return next(filter(faces_peer, [start, *host.nics]), start)


def connect(
    sender: Wiring, sent_from: Nic, receiver: Wiring, heard_on: Nic, expected: bool, judge: Judge
) -> Connection:
    advertised = heard_on.lanes[:ADVERTISED_GIDS] if receiver.steering.prefix_length is not None else ()
    own = route(sender, sent_from, advertised)
    other = route(receiver, heard_on, own.lanes)
    # The number of queue pairs is agreed before the receiver changes device. They are dealt over each side's ports.
    count = max(len(own.lanes), len(heard_on.lanes)) * sender.steering.queue_pairs
    lanes = [(own.lanes[at % len(own.lanes)], other.lanes[at % len(other.lanes)]) for at in range(count)]
    pairs = tuple(QueuePair(first, second, judge(first, second)) for first, second in dict.fromkeys(lanes))
    return Connection(End(sent_from, own), End(heard_on, other), pairs, expected)


def start_pairs(sender: Wiring, receiver: Wiring, channels: int, pattern: str) -> dict[tuple[Nic, Nic], bool]:
    """The devices that may face each other, and for each pair whether it is expected to (graph/search.cc)."""
    own, other, hosts = sender.usable, receiver.usable, (sender, receiver)
    alike, taking_turns = sender.layout == receiver.layout, sender.takes_turns and receiver.takes_turns
    # A send goes by the device of the GPU that has the receiver's number, if it must or can (ncclTopoGetNetDev).
    in_step = all(one.steering.keeps_rail or (pattern and one.steering.relays and all(one.homes)) for one in hosts)
    facing: list[tuple[Nic | None, Nic | None]] = []
    if taking_turns:
        turns = range(min(channels, lcm(len(own), len(other))))
        facing = [(own[turn % len(own)], other[turn % len(other)]) for turn in turns]
    elif alike or len(sender.homes) == len(receiver.homes) == 1:
        facing = list(zip(sender.homes, receiver.homes, strict=True))
        if pattern and sender.steering.relays is False and sender.steering.may_cross:
            ends = [(sender.homes[-1], receiver.homes[0]), (sender.homes[0], receiver.homes[-1])]
            facing += product(sender.homes, receiver.homes) if pattern == "all_to_all" else ends
    expected = dict.fromkeys((first, second) for first, second in facing if first and second)
    if in_step and alike:
        possible = list(expected if taking_turns else zip(own, other, strict=True))
    else:  # the search skips a device whose PCIe link is full, so unlike hosts fall out of step
        possible = list(expected if taking_turns and channels == 1 else product(own, other))
    return {pair: pair in expected for pair in possible}


def unforeseeable(fabric: Fabric, sender: Node, receiver: Node) -> Verdict | None:
    """The verdict where the devices cannot be worked out."""
    transports = sender.transport, receiver.transport
    if "unknown" in transports:
        return Verdict.UNREADABLE
    if not (sender.unmodelled or receiver.unmodelled):
        return None
    relays = "plugin" in transports or sender.settings.number("NCCL_RELAY_ENABLE", 0)
    hopeless = fabric.adjacent(sender.name, receiver.name) is False and not relays
    return Verdict.NO_CABLE if hopeless else Verdict.UNMODELLED


def hop(judge: Judge, sender: Wiring, receiver: Wiring, channels: int, pattern: str) -> Hop:
    """`pattern` names a point-to-point operation in which every GPU of both hosts takes part."""
    names = sender.host.name, receiver.host.name
    if not (sender.lanes and receiver.lanes):
        return Hop(*names, verdict=Verdict.NO_CABLE)
    pairs = start_pairs(sender, receiver, channels, pattern).items()
    made = [connect(sender, own, receiver, other, sure, judge) for (own, other), sure in pairs]
    if pattern == "all_to_all":  # each GPU receives on its own device, so one that nothing reaches is fatal
        lost = set(receiver.homes) - {one.receiver.start for one in made if not one.fails}
        made = [replace(one, expected=True) if one.receiver.start in lost else one for one in made]
    return Hop(*names, tuple(made))
