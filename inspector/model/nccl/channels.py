"""The connections of a communicator, worked out from the graphs that its hosts logged (graph/connect.cc, v2.30.7-1)."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from math import lcm
from typing import NamedTuple

from inspector.facts.graph import Communicator, Cost, Graph, Island, Search
from inspector.model.nccl import algorithms, graphs, point_to_point
from inspector.model.nccl.node import Node
from inspector.model.nccl.point_to_point import NearestNics, distance
from inspector.model.nccl.releases import (
    EACH_NODE_ALTERNATES_SINCE,
    ONLY_CROSSING_2_ALTERNATES_SINCE,
    SHM_BETWEEN_ISLANDS_SINCE,
)

SPLIT_TREE, ONE_GPU_TREE = 2, 3  # NCCL_TOPO_PATTERN_*; the balanced tree is 1
NVLS_CHANNELS = 16  # at least; each takes its head's NICs and the two trees in turn

NicNumbers = tuple[int, int] | None  # the sender's and the receiver's; None where NCCL has no transport at all
Starts = dict[NicNumbers, bool]  # each with whether NCCL is sure to make that connection


@dataclass(frozen=True, eq=False)
class Member:
    """What NCCL calls a node: a host, or one island of it."""

    position: int
    node: Node
    graph: Graph
    island: Island
    kind: tuple[str, tuple[int, ...]]  # the first host of its class, and its GPUs

    @cached_property
    def nearest(self) -> NearestNics:
        return NearestNics(self.node, self.island, self.graph.nvml_indexes)


class Seat(NamedTuple):
    """One rank."""

    member: Member
    gpu: int


class Link(NamedTuple):
    """A connection from one rank to another, with the NICs that it takes if it goes over the network."""

    sender: Seat
    receiver: Seat
    nics: tuple[int, int]
    sure: bool = True


def is_faster_by_nics(island: Island, first: int, second: int) -> bool:
    """Return whether both GPUs have a NIC beside them that is faster than the way between them (ncclTopoCheckNet)."""
    rows = island.gpus.index(first), island.gpus.index(second)
    direct = island.gpu_to_gpu[rows[0]][rows[1]].bandwidth
    return all(
        any(distance(path.kind) <= distance("PXB") and path.bandwidth > direct for path in island.gpu_to_nic[row])
        for row in rows
    )


def transport_between(sender: Seat, receiver: Seat) -> str:
    """Return `net`, `local` for P2P or shared memory, or `none` (selectTransport in transport.cc)."""
    node, island = sender.member.node, sender.member.island
    if node is not receiver.member.node:
        return "net"
    may_use_nics = node.settings.number("NCCL_NET_DISABLE_INTRA", 0) != 1
    if sender.member is receiver.member:
        if island.gpu_to_gpu[island.gpus.index(sender.gpu)][island.gpus.index(receiver.gpu)].kind != "NET":
            return "local"
        return "net" if may_use_nics and is_faster_by_nics(island, sender.gpu, receiver.gpu) else "none"
    has_shared_memory = node.settings.number("NCCL_SHM_DISABLE", 0) != 1
    if has_shared_memory and (node.version >= SHM_BETWEEN_ISLANDS_SINCE or not may_use_nics):
        return "local"
    return "net" if may_use_nics else "none"


def nic_in(search: Search, channel: int, gpu: int) -> int:
    """Return a GPU's NIC in a channel of Ring or Tree, or -1 where no traffic leaves the host."""
    found = search.channels[channel]
    if not found.nics:
        return -1
    return found.nics[0] if gpu == found.gpus[0] else found.nics[1]


class ChannelPlan:
    """Which ranks each algorithm joins, and by which NICs.

    `stands_for` gives the first host of each host's class. Of the connections between two classes only one of each
    sort is worked out.
    """

    def __init__(self, nodes: Sequence[Node], stands_for: Callable[[str], str]) -> None:
        self.members: list[Member] = []
        self.seats: list[Seat] = []  # in rank order
        for node in nodes:
            assert node.graph
            of_host: dict[int, Member] = {}
            for island in sorted(node.graph.islands, key=lambda island: min(island.gpus)):
                kind = stands_for(node.name), island.gpus
                self.members.append(Member(len(self.members), node, node.graph, island, kind))
                of_host |= dict.fromkeys(island.gpus, self.members[-1])
            self.seats += [Seat(of_host[gpu], gpu) for gpu in sorted(of_host)]
        self.first = nodes[0]
        self.islands = list(dict.fromkeys(member.island for member in self.members))
        # Every rank cuts its searches down to the fewest channels that any has.
        self.searched = min(len(search.channels) for island in self.islands for search in (island.ring, island.tree))
        self.nvls_searched = min(len(island.nvls.channels) if island.nvls else 0 for island in self.islands)

    @property
    def one_gpu_each(self) -> bool:
        return len(self.seats) == len(self.members)

    @cached_property
    def is_folded(self) -> bool:
        """Return whether some member stands for others."""
        return len({member.kind for member in self.members}) < len(self.members)

    @cached_property
    def communicator(self) -> Communicator | None:
        """Return what was logged of the whole, if that was for as many ranks and the same limits on channels."""
        for member in self.members:
            logged = member.graph.communicator
            if logged and logged.ranks == len(self.seats):
                return logged if graphs.is_unchanged(member.graph, self.first.settings, graphs.CHANNEL_LIMITS) else None
        return None

    @cached_property
    def costs(self) -> tuple[Cost, ...] | None:
        """Return NCCL's estimates, if they were logged for all that the present settings allow."""
        graph = next((member.graph for member in self.members if member.graph.communicator), None)
        if not (graph and self.communicator and self.communicator.costs):
            return None
        if not algorithms.allows_no_more(self.first, graph.settings):
            return None
        return self.communicator.costs

    @cached_property
    def channels(self) -> list[tuple[int, int]]:
        """Return, for each channel that differs, the channel whose peers it copies and the one whose NICs it takes.

        The searched channels come twice, the second time with the second tree. Then they are cut to the most that the
        settings allow, and repeated up to the fewest. A repeat takes NICs by its own number.
        """
        fewest, most = algorithms.channel_limits([self.first])
        kept = min(most, 2 * self.searched)
        return list(dict.fromkeys((number % kept, number % self.searched) for number in range(max(kept, fewest))))

    def _alternates(self, member: Member) -> bool:
        """Return whether the member swaps its rings in pairs, as every second one does so that they keep to a rail."""
        if member.position % 2 == 0 or self.searched % 2:
            return False
        if self.first.version >= EACH_NODE_ALTERNATES_SINCE:
            return member.island.ring.cross_nic == 2
        crossing = max(island.ring.cross_nic for island in self.islands)
        return crossing == 2 if self.first.version >= ONLY_CROSSING_2_ALTERNATES_SINCE else crossing != 0

    def _link(self, sender: Seat, receiver: Seat, search: str, channel: int) -> Link:
        near, far = (nic_in(getattr(seat.member.island, search), channel, seat.gpu) for seat in (sender, receiver))
        return Link(sender, receiver, (near, far))

    def _inside(self, member: Member, gpus: Sequence[int], search: str, channel: int) -> Iterator[Link]:
        for sender, receiver in pairwise(gpus):
            yield self._link(Seat(member, sender), Seat(member, receiver), search, channel)

    def _ring(self) -> Iterator[Link]:
        def order(member: Member, channel: int) -> tuple[int, ...]:
            return member.island.ring.channels[channel % self.searched ^ self._alternates(member)].gpus

        following = [*self.members[1:], self.members[0]]
        neighbours = {
            (near.kind, far.kind, near.position % 2, far.position % 2, near.node is far.node): (near, far)
            for near, far in reversed(list(zip(self.members, following, strict=True)))
        }
        for (near, far), (peers, nics) in product(reversed(neighbours.values()), self.channels):
            yield from self._inside(near, order(near, peers), "ring", nics)
            if len(self.seats) > 1:
                yield self._link(Seat(near, order(near, peers)[-1]), Seat(far, order(far, peers)[0]), "ring", nics)

    def _edges(self, tree: int) -> list[tuple[Member, Member, int]]:
        """Return the child, the parent and which child it is, for each sort of edge in the first or second tree."""
        found: dict[Hashable, tuple[Member, Member, int]] = {}
        for child, parent, which in algorithms.tree_edges(len(self.members), tree):
            near, far = self.members[child], self.members[parent]
            found.setdefault((near.kind, far.kind, which, near.node is far.node), (near, far, which))
        return list(found.values())

    def _tree(self) -> Iterator[Link]:
        edges = self._edges(0), self._edges(1)
        for peers, nics in self.channels:
            tree, channel = divmod(peers, self.searched)
            for member in {member.kind: member for member in reversed(self.members)}.values():
                chain = member.island.tree.channels[channel].gpus
                yield from self._inside(member, chain, "tree", nics)
                yield from self._inside(member, chain[::-1], "tree", nics)
            for child, parent, which in edges[tree]:
                search = parent.island.tree
                by_second_gpu = search.pattern == SPLIT_TREE or (search.pattern != ONE_GPU_TREE and which == 0)
                below = Seat(child, child.island.tree.channels[channel].gpus[0])
                above = Seat(parent, search.channels[channel].gpus[min(by_second_gpu, len(parent.island.gpus) - 1)])
                yield self._link(below, above, "tree", nics)
                yield self._link(above, below, "tree", nics)

    def _distinct_seats(self, ranks: Sequence[tuple[int, int]]) -> list[tuple[Seat, Seat]]:
        """Return the seats of these pairs of ranks, with one pair standing for all that are alike."""
        found: dict[Hashable, tuple[Seat, Seat]] = {}
        for sender, receiver in ((self.seats[near], self.seats[far]) for near, far in ranks):
            same_host = sender.member.node is receiver.member.node
            key = sender.member.kind, sender.gpu, receiver.member.kind, receiver.gpu, same_host
            found.setdefault(key, (sender, receiver))
        return list(found.values())

    def _pat(self) -> Iterator[Link]:
        for (sender, receiver), (_, nics) in product(
            self._distinct_seats(algorithms.pat(len(self.seats))), self.channels
        ):
            yield self._link(sender, receiver, "tree", nics)

    def _heads(self, member: Member) -> list[tuple[Seat, list[int]]]:
        """Return the GPUs by which NVLS leaves a member, each with its NICs."""
        nics: dict[int, list[int]] = {}
        for channel in member.island.nvls.channels[: self.nvls_searched] if member.island.nvls else ():
            nics.setdefault(channel.gpus[0], []).extend(channel.nics[:1])
        return [(Seat(member, gpu), of_gpu) for gpu, of_gpu in nics.items()]

    def _nvls_tree(self) -> Iterator[Link]:
        for tree in (0, 1):
            for child, parent, _ in self._edges(tree):
                for (below, near), (above, far) in zip(self._heads(child), self._heads(parent), strict=False):
                    for channel in range(tree, NVLS_CHANNELS, 2):
                        nics = near[channel % len(near)], far[channel % len(far)]
                        yield Link(below, above, nics)
                        yield Link(above, below, (nics[1], nics[0]))

    @cached_property
    def _places(self) -> dict[Seat, int]:
        """Return each rank's place when they are counted member by member."""
        seats = (Seat(member, gpu) for member in self.members for gpu in sorted(member.island.gpus))
        return {seat: place for place, seat in enumerate(seats)}

    def _p2p_channels(self, sender: Seat, receiver: Seat) -> Sequence[int] | None:
        """Return the channels of a send between two ranks, or None if they are not known."""
        size = point_to_point.group_size([len(island.gpus) for island in self.islands], self.first.settings)
        if not self.communicator or self.is_folded or not size:
            return None
        count = len(self.seats) // size
        groups_ahead = self._places[receiver] // size - self._places[sender] // size
        turn = point_to_point.turn_of(groups_ahead % count, count)
        return point_to_point.channels_in_turn(turn, self.communicator, self.first.version)

    def _sends(self, pairs: Sequence[tuple[Seat, Seat]], takes_every_channel: bool) -> Iterator[Link]:
        for sender, receiver in pairs:
            transport = transport_between(sender, receiver)
            if transport != "net":
                yield Link(sender, receiver, (-1, -1))
                continue
            near, far = sender.member.nearest, receiver.member.nearest
            period = lcm(*(len(turns) for side in (near, far) for turns in side.turns.values()))
            channels = self._p2p_channels(sender, receiver) if period > 1 else [0]
            peer_index = receiver.member.graph.nvml_indexes[receiver.gpu]
            possible = {
                (near.towards(sender.gpu, peer_index, channel), far.own(receiver.gpu, channel))
                for channel in channels or range(period)
            }
            sure = bool(channels) or takes_every_channel or len(possible) == 1
            yield from (Link(sender, receiver, nics, sure) for nics in sorted(possible))

    def _all_to_all(self, host_pairs: Sequence[tuple[str, str]]) -> Iterator[Link]:
        seats: dict[str, list[Seat]] = {}
        for seat in self.seats:
            seats.setdefault(seat.member.node.name, []).append(seat)
        # Of a class, only the first host's inside is looked at.
        insides = [(name, name) for name in seats if seats[name][0].member.kind[0] == name]
        for near, far in [*host_pairs, *insides]:
            pairs = [(sender, receiver) for sender, receiver in product(seats[near], seats[far]) if sender != receiver]
            yield from self._sends(pairs, takes_every_channel=self.one_gpu_each or self.is_folded)

    def links(self, pattern: str, host_pairs: Sequence[tuple[str, str]]) -> Iterator[Link]:
        """Yield the connections of an algorithm or a point-to-point operation. All-to-all is judged on `host_pairs`."""
        if pattern == "ring":
            return self._ring()
        if pattern == "tree":
            return self._tree()
        if pattern == "pat":
            return self._pat()
        if pattern == "nvls":
            return self._nvls_tree()
        if pattern == "all_to_all":
            return self._all_to_all(host_pairs)
        neighbours = self._distinct_seats(algorithms.both_ways(algorithms.ring(len(self.seats))))
        return self._sends(neighbours, takes_every_channel=self.one_gpu_each)

    def starts(self, pattern: str, host_pairs: Sequence[tuple[str, str]] = ()) -> dict[tuple[str, str], Starts]:
        """Return, for each sending and receiving host, the NICs that face each other. The two may be one host."""
        found: dict[tuple[str, str], Starts] = {}
        for link in self.links(pattern, host_pairs):
            transport = transport_between(link.sender, link.receiver)
            if transport == "local":
                continue
            starts = found.setdefault((link.sender.member.node.name, link.receiver.member.node.name), {})
            nics = link.nics if transport == "net" and -1 not in link.nics else None
            starts[nics] = starts.get(nics, False) or link.sure
        return found
