"""The devices that the two ends of a connection settle on (transport/net_ib/connect.cc, v2.30.7-1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from math import lcm
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from inspector.model.fabric.paths import PathStatus, Status
from inspector.model.fabric.segments import Fabric
from inspector.model.nccl.channels import Starts
from inspector.model.nccl.gids import subnet
from inspector.model.nccl.net_devices import NetDevices, Nic, PortGid
from inspector.model.nccl.node import DISABLE_INTRA, Node

ADVERTISED_GIDS = 2  # how many of its device's GIDs a listener tells the sender

T = TypeVar("T")
Judge = Callable[[PortGid, PortGid], PathStatus]
NicPair = tuple[Nic, Nic]  # the sender's and the receiver's


class End(Struct, frozen=True):
    """The device at one end of a connection."""

    start: Nic  # given to the channel by the topology search
    nic: Nic  # after subnet-aware routing


class QueuePair(Struct, frozen=True):
    sender: PortGid
    receiver: PortGid
    verdict: PathStatus


class Connection(Struct, frozen=True):
    """One channel's way from one host to another."""

    sender: End
    receiver: End
    queue_pairs: tuple[QueuePair, ...]
    expected: bool  # False for one that NCCL only might make

    @property
    def sound(self) -> bool:
        """Return whether every queue pair is sure to carry data."""
        return all(pair.verdict is PathStatus.DIRECT for pair in self.queue_pairs)

    @property
    def fails(self) -> bool:
        return any(pair.verdict.status == "fails" for pair in self.queue_pairs)


@dataclass(frozen=True)
class Hop:
    """All the channels from one host to another, or between the GPUs of one host by way of its NICs."""

    sender: str
    receiver: str
    connections: tuple[Connection, ...] = ()
    verdict: PathStatus | None = None  # where no connection can be worked out
    certain: bool = True  # False if NCCL only might join these two

    @property
    def hosts(self) -> tuple[str, str]:
        return self.sender, self.receiver

    @property
    def is_inside(self) -> bool:
        return self.sender == self.receiver

    @cached_property
    def likely(self) -> list[Connection]:
        """Return the connections that NCCL is expected to make, or all if none is."""
        return [connection for connection in self.connections if connection.expected] or list(self.connections)

    @cached_property
    def queue_pairs(self) -> list[QueuePair]:
        """Return the queue pairs of the likely connections, and of any other that leaves a doubt."""
        connections = list(self.likely)
        if self.status == "depends":
            connections += [connection for connection in self.connections if not connection.sound]
        return list(dict.fromkeys(pair for connection in connections for pair in connection.queue_pairs))

    @cached_property
    def risky(self) -> bool:
        """Return whether some connection that NCCL might make would fail."""
        return any(connection.fails for connection in self.connections)

    @cached_property
    def status(self) -> Status:
        status = self._status_if_joined()
        return "depends" if status == "fails" and not self.certain else status

    def _status_if_joined(self) -> Status:
        if self.verdict:
            return self.verdict.status
        failing = [connection for connection in self.connections if connection.fails]
        if len(failing) == len(self.connections) or any(connection.expected for connection in failing):
            return "fails"
        return "connects" if all(connection.sound for connection in self.connections) else "depends"


def dealt_in_turn(near: Sequence[T], far: Sequence[T], count: int) -> list[tuple[T, T]]:
    """Return `count` pairs, for which each side goes round its own list."""
    return [(near[turn % len(near)], far[turn % len(far)]) for turn in range(count)]


def device_facing(host: NetDevices, start: Nic, remote: Sequence[PortGid]) -> Nic:
    """Return the device that subnet-aware routing takes to reach the `remote` ports.

    That is `start` if all its ports are in their subnets, else the first device whose ports are, else `start`.
    """
    length = host.routing_params.prefix_length
    if length is None or not 1 <= length <= 32:
        return start
    subnets = {subnet(port_gid.gid, length) for port_gid in remote if port_gid.rdma_port.roce} - {None}
    for nic in (start, *host.nics):
        if all(port_gid.rdma_port.roce and subnet(port_gid.gid, length) in subnets for port_gid in nic.port_gids):
            return nic
    return start


def connect(sender: NetDevices, receiver: NetDevices, starts: NicPair, expected: bool, judge: Judge) -> Connection:
    """Return the connection that results when the topology search gives a channel the devices `starts`."""
    sender_start, receiver_start = starts
    advertised = receiver_start.port_gids[:ADVERTISED_GIDS] if receiver.routing_params.prefix_length is not None else ()
    sending = device_facing(sender, sender_start, advertised)
    receiving = device_facing(receiver, receiver_start, sending.port_gids)
    # The number of queue pairs is agreed before the receiver changes device. They are dealt over each side's ports.
    count = max(len(sending.port_gids), len(receiver_start.port_gids)) * sender.routing_params.queue_pairs
    facing = dict.fromkeys(dealt_in_turn(sending.port_gids, receiving.port_gids, count))
    queue_pairs = tuple(QueuePair(near, far, judge(near, far)) for near, far in facing)
    return Connection(End(sender_start, sending), End(receiver_start, receiving), queue_pairs, expected)


def expected_starts(sender: NetDevices, receiver: NetDevices, channels: int, pattern: str) -> list[NicPair]:
    """Return the pairs of devices that the topology search is expected to give to the two ends of a channel."""
    if sender.round_robin and receiver.round_robin:
        turns = min(channels, lcm(len(sender.usable), len(receiver.usable)))
        return dealt_in_turn(sender.usable, receiver.usable, turns)
    if sender.layout != receiver.layout and not len(sender.gpu_nics) == len(receiver.gpu_nics) == 1:
        return []
    # A search that need not keep to a rail, or is cut to a few channels, may leave out the GPUs' own devices.
    may_leave_some_out = sender.routing_params.must_cross or channels < 2 * len(sender.usable)
    if may_leave_some_out and not pattern and len(sender.gpu_nics) > 1:
        return []

    facing = list(zip(sender.gpu_nics, receiver.gpu_nics, strict=True))
    each_sends_by_its_own = sender.routing_params.pxn is False and sender.routing_params.may_cross
    if pattern and each_sends_by_its_own:
        if pattern == "all_to_all":
            facing += product(sender.gpu_nics, receiver.gpu_nics)
        else:  # neighbouring ranks: one host's last GPU, and the other's first
            facing += [(sender.gpu_nics[-1], receiver.gpu_nics[0]), (sender.gpu_nics[0], receiver.gpu_nics[-1])]
    return [(near, far) for near, far in facing if near and far]


def stays_on_rail(host: NetDevices, pattern: str) -> bool:
    """Return whether the host's traffic leaves on the rail on which the peer receives it.

    A send goes by the device of the GPU that has the receiver's number, if it must or can (ncclTopoGetNetDev).
    """
    return host.routing_params.keeps_rail or bool(pattern and host.routing_params.pxn and all(host.gpu_nics))


def possible_starts(sender: NetDevices, receiver: NetDevices, channels: int, pattern: str) -> dict[NicPair, bool]:
    """Return the pairs of devices that may face each other, each with whether it is expected to (graph/search.cc)."""
    expected = dict.fromkeys(expected_starts(sender, receiver, channels, pattern), True)
    round_robin = sender.round_robin and receiver.round_robin
    # The search skips a device whose PCIe link is full, so unlike hosts fall out of step after the first channel.
    in_step = sender.layout == receiver.layout and stays_on_rail(sender, pattern) and stays_on_rail(receiver, pattern)
    if round_robin and (in_step or channels == 1):
        return expected
    if in_step:
        return {pair: pair in expected for pair in zip(sender.usable, receiver.usable, strict=True)}
    return {pair: pair in expected for pair in product(sender.usable, receiver.usable)}


def has_only_empty_gids(node: Node) -> bool:
    """Return whether every port that NCCL is given has an empty slot at its GID index, which no plugin gets round."""
    tables_were_read = all(isinstance(port_gid.rdma_port.port.gids, list) for port_gid in node.port_gids)
    are_empty = [port_gid.rdma_port.roce and not port_gid.gid for port_gid in node.port_gids]
    return bool(are_empty) and all(are_empty) and tables_were_read and not node.plugin_fabric


def verdict_if_unpredictable(fabric: Fabric, sender: Node, receiver: Node) -> PathStatus | None:
    """Return the verdict on two hosts whose devices cannot be worked out from their facts, or None if they can."""
    transports = sender.transport, receiver.transport
    if "unknown" in transports:
        return PathStatus.UNREADABLE
    if not (sender.unmodelled or receiver.unmodelled):
        return None
    may_relay = "plugin" in transports or sender.settings.number("NCCL_RELAY_ENABLE", 0)  # through a third host
    if sender is not receiver and fabric.adjacent(sender.name, receiver.name) is False and not may_relay:
        return PathStatus.NO_CABLE
    if has_only_empty_gids(sender) or has_only_empty_gids(receiver):
        return PathStatus.EMPTY_GID
    return PathStatus.UNMODELLED


def has_only_nics_inside(node: Node) -> bool:
    """Return whether the host has several GPUs, with both P2P and shared memory turned off."""
    return len(node.host.gpus) > 1 and node.refuses_p2p and node.settings.number("NCCL_SHM_DISABLE", 0) != 0


def has_no_transport_inside(node: Node) -> bool:
    return has_only_nics_inside(node) and node.settings.number(DISABLE_INTRA, 0) != 0


def hop_inside(judge: Judge, node: Node, pattern: str) -> Hop | None:
    """Return the connections that a host's GPUs may make to each other through its NICs, or None if they make none.

    `pattern` is as for `hop`.
    """
    if not node.may_split:
        return None
    has_no_other_way = has_only_nics_inside(node)
    if node.settings.number(DISABLE_INTRA, 0):
        return Hop(node.name, node.name, verdict=PathStatus.NO_TRANSPORT, certain=has_no_other_way)
    if node.transport != "IB" or node.unmodelled:
        return None  # sockets reach their own host, and the rest is in doubt anyway
    devices = node.net_devices
    follows_the_receiver = pattern and not devices.routing_params.may_cross
    expected = list(pairwise(devices.gpu_nics)) if has_no_other_way and not follows_the_receiver else []
    connections = [
        connect(devices, devices, starts, starts in expected, judge)
        for starts in product(devices.usable, devices.usable)
    ]
    return Hop(node.name, node.name, tuple(connections), certain=has_no_other_way)


def logged_hop(judge: Judge, sender: NetDevices, receiver: NetDevices, starts: Starts) -> Hop:
    """Return the connections that start from the devices which NCCL's own graph gives."""
    connections = []
    for numbers, expected in starts.items():
        if numbers is None:
            return Hop(sender.host.name, receiver.host.name, verdict=PathStatus.NO_TRANSPORT)
        near, far = numbers
        connections.append(connect(sender, receiver, (sender.nics[near], receiver.nics[far]), expected, judge))
    return Hop(sender.host.name, receiver.host.name, tuple(connections))


def hop(judge: Judge, sender: NetDevices, receiver: NetDevices, channels: int, pattern: str) -> Hop:
    """Return all the connections that NCCL may make from one host to another.

    `pattern` names a point-to-point operation in which every GPU of both hosts takes part, and is otherwise empty.
    """
    if not (sender.port_gids and receiver.port_gids):
        return Hop(sender.host.name, receiver.host.name, verdict=PathStatus.NO_CABLE)
    connections = [
        connect(sender, receiver, starts, expected, judge)
        for starts, expected in possible_starts(sender, receiver, channels, pattern).items()
    ]
    if pattern == "all_to_all":  # each GPU receives on its own device, so one that nothing reaches is fatal
        reached = {connection.receiver.start for connection in connections if not connection.fails}
        unreached = set(receiver.gpu_nics) - reached
        for index, connection in enumerate(connections):
            if connection.receiver.start in unreached:
                connections[index] = replace(connection, expected=True)
    return Hop(sender.host.name, receiver.host.name, tuple(connections))
