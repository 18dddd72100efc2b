"""Which channels and NICs a send and its receive take. No search is made for these: NCCL goes by the nearest NIC."""

from collections.abc import Collection, Sequence
from functools import cached_property
from math import ceil, gcd

from inspector.facts.graph import Communicator, Island, Path
from inspector.model.nccl.node import Node
from inspector.model.nccl.releases import (
    CHANNELS_REVERSED_SINCE,
    PXN_OVER_C2C_SINCE,
    SCHEDULE_BY_GROUPS_SINCE,
    SHARED_NICS_COUNTED_SINCE,
)
from inspector.model.nccl.settings import Settings

# From the nearest to the furthest (graph/topo.h, v2.30.7-1).
PATH_KINDS = ("LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS", "NET", "DIS")
BATCH = 8  # NCCL_MAX_DEV_WORK_P2P_PER_BATCH


def distance(kind: str) -> int:
    """Return a number that is the higher the further a kind of path leads. An unknown kind counts as the furthest."""
    return PATH_KINDS.index(kind) if kind in PATH_KINDS else len(PATH_KINDS)


def best(paths: Sequence[Path]) -> list[int]:
    """Return the positions of the fastest paths, and among those of the nearest (ncclTopoGetLocal)."""
    scores = [(-path.bandwidth, distance(path.kind)) for path in paths]
    return [position for position, score in enumerate(scores) if score == min(scores)]


def mirrored(value: int, power_of_two: int) -> int:
    """Return the low bits of the value in reverse order, as many as count up to `power_of_two`."""
    bits = power_of_two.bit_length() - 1
    return sum((value >> bit & 1) << (bits - 1 - bit) for bit in range(bits))


def group_size(node_sizes: Collection[int], settings: Settings) -> int | None:
    """Return how many ranks of a node take their turn together, or None where the schedule is not modelled."""
    if settings.text("NCCL_P2P_SCHEDULE_GROUP_SIZE"):
        return None
    if settings.release >= SCHEDULE_BY_GROUPS_SINCE:
        return gcd(BATCH, *node_sizes)
    return max(node_sizes) if min(node_sizes) == max(node_sizes) <= BATCH else None


def turn_of(groups_ahead: int, group_count: int) -> int:
    """Return in which turn a group sends to the one that is so many ahead (ncclP2pSchedule in init.cc, v2.30.7-1)."""
    slots = 1 << (group_count - 1).bit_length()
    order = [step * (step + 1) // 2 % slots for step in range(slots)]
    return [ahead for ahead in order if ahead < group_count].index(groups_ahead)


def channels_in_turn(turn: int, communicator: Communicator, version: tuple[int, ...]) -> tuple[int, ...]:
    """Return the channels that two ranks connect (ncclP2pChannelBaseForRound and ncclP2pChannelForPart)."""
    count = max(1, communicator.p2p_channels)
    parts = range(min(count, max(1, communicator.p2p_channels_per_peer)))
    if version >= CHANNELS_REVERSED_SINCE:
        return tuple((mirrored(turn, count) + part) % count for part in parts)
    return tuple((turn + mirrored(part, count)) % count for part in parts)


class NearestNics:
    """The NICs of one island's GPUs (ncclTopoGetLocalNet in graph/topo.cc, v2.30.7-1)."""

    def __init__(self, node: Node, island: Island, nvml_indexes: Sequence[int]) -> None:
        self.node, self.island, self.nvml_indexes = node, island, nvml_indexes

    def _nics_per_gpu(self, near_nics: int, sharing_gpus: int) -> int:
        policy = self.node.settings.text("NCCL_NETDEVS_POLICY").upper()
        if "NCCL_NETDEVS_POLICY" in self.node.parameters:
            if policy == "ALL":
                return near_nics
            most = policy.removeprefix("MAX:")
            if policy.startswith("MAX:") and most.isdecimal() and int(most[:9]) > 0:
                return min(int(most[:9]), near_nics)
        return ceil(near_nics / sharing_gpus)

    @cached_property
    def turns(self) -> dict[int, list[int]]:
        """Return each GPU's own NICs, which its channels take in turn."""
        found = {}
        for gpu, paths in zip(self.island.gpus, self.island.gpu_to_nic, strict=True):
            near = best(paths)
            sharing_gpus = len(best(self.island.nic_to_gpu[near[0]]))
            first = self.nvml_indexes[gpu]
            if self.node.version >= SHARED_NICS_COUNTED_SINCE:
                first %= sharing_gpus
            if len(near).bit_count() == 1:
                first = mirrored(first, len(near))
            count = self._nics_per_gpu(len(near), sharing_gpus)
            found[gpu] = [self.island.nics[near[(first + turn) % len(near)]] for turn in range(count)]
        return found

    def own(self, gpu: int, channel: int) -> int:
        """Return the NIC on which a GPU receives."""
        return self.turns[gpu][channel % len(self.turns[gpu])]

    def _owner(self, nic: int) -> int | None:
        """Return the GPU that a NIC serves, if any (ncclTopoGetLocalGpu)."""
        near = [self.island.gpus[position] for position in best(self.island.nic_to_gpu[self.island.nics.index(nic)])]
        return min(
            (gpu for gpu in near if nic in self.turns[gpu]), key=lambda gpu: self.turns[gpu].index(nic), default=None
        )

    def _reaches_by_pxn(self, gpu: int, nic: int) -> bool:
        """Return whether the GPU may send through that NIC, by way of NVLink and the GPU that the NIC serves."""
        island, settings = self.island, self.node.settings
        level = 0 if settings.number("NCCL_PXN_DISABLE", 0) == 1 else settings.number("NCCL_P2P_PXN_LEVEL", 2)
        row, column = island.gpus.index(gpu), island.nics.index(nic)
        if level == 1:
            return distance(island.gpu_to_nic[row][column].kind) <= distance("PXN")
        owner = self._owner(nic)
        if level != 2 or owner is None:
            return False
        over_c2c = settings.number("NCCL_PXN_C2C", int(self.node.version >= PXN_OVER_C2C_SINCE))
        owners_row = island.gpus.index(owner)
        on_nvlink = distance(island.gpu_to_gpu[owners_row][row].kind) <= distance("NVL")
        return on_nvlink and distance(island.gpu_to_nic[owners_row][column].kind) <= distance(
            "P2C" if over_c2c else "PXB"
        )

    def towards(self, gpu: int, peer_index: int, channel: int) -> int:
        """Return the NIC by which a GPU sends to the one with that NVML index (ncclTopoGetNetDev in graph/search.cc).

        It is the NIC of the GPU that has the peer's index here, if the sender must or can use that.
        """
        twin = next((other for other in self.island.gpus if self.nvml_indexes[other] == peer_index), None)
        if twin is not None:
            nic = self.own(twin, channel)
            if self.node.settings.number("NCCL_CROSS_NIC", 2) == 0 or self._reaches_by_pxn(gpu, nic):
                return nic
        return self.own(gpu, channel)
