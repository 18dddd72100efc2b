"""Which InfiniBand partition a port's queue pairs are in, and whether two such can talk."""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct

from inspector.facts.snapshot import Pkey, Unreadable
from inspector.model.fabric.paths import PathStatus
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl.settings import Settings

BY_INDEX, BY_VALUE = "NCCL_IB_PKEY", "NCCL_IB_PKEY_VALUE"
FULL, NUMBER = 0x8000, 0x7FFF  # the parts of a key: the bit of full membership, and the partition's number
DEFAULT_TABLE = [Pkey(0, 0xFFFF)]  # all that a RoCE port has


def table(port: RdmaPort) -> list[Pkey] | None:
    """Return the port's table of partitions, or None if it could not be read."""
    pkeys = port.port.pkeys
    if isinstance(pkeys, Unreadable):
        return None
    return DEFAULT_TABLE if pkeys is None else pkeys


class PartitionRule(Struct, frozen=True):
    """Which slot of the table NCCL uses.

    The index is read in transport/net_ib/connect.cc, v2.30.7-1. The value came with 2.31, and wins over the index.
    """

    index: int
    value: int | None  # None if it is not set, or the library does not know it

    @classmethod
    def of(cls, settings: Settings, parameters: Collection[str]) -> "PartitionRule":
        index = settings.number(BY_INDEX, 0) & 0xFFFF
        value = settings.number(BY_VALUE, -1)
        if value < 0 or BY_VALUE not in parameters:
            return cls(index, None)
        return cls(index, value & NUMBER)

    def selects(self, pkey: Pkey) -> bool:
        if self.value is None:
            return pkey.index == self.index
        return pkey.key & NUMBER == self.value

    def slot(self, port: RdmaPort) -> Pkey | None:
        """Return the slot that NCCL uses, whose key is 0 if it is empty. Return None if the table is unreadable."""
        pkeys = table(port)
        if pkeys is None:
            return None
        for pkey in pkeys:
            if self.selects(pkey):
                return pkey
        return Pkey(self.index, 0)


def partition_verdict(first: Pkey | None, second: Pkey | None) -> PathStatus:
    """Return whether two ports that use these slots can talk. None stands for a table that could not be read."""
    if (first and first.key == 0) or (second and second.key == 0):
        return PathStatus.NO_PARTITION
    if first is None or second is None:
        return PathStatus.PARTITION_UNKNOWN
    if first.key & NUMBER != second.key & NUMBER:
        return PathStatus.OTHER_PARTITION
    if first.key & FULL and second.key & FULL:
        return PathStatus.DIRECT
    if first.key & FULL or second.key & FULL:
        return PathStatus.LIMITED_MEMBER
    return PathStatus.LIMITED_MEMBERS


def outsiders(slots: Mapping[RdmaPort, Pkey | None]) -> list[RdmaPort]:
    """Return the ports that are not full members of a partition that most hosts use. Each rail may have its own."""
    keys = {port: slot.key for port, slot in slots.items() if slot}
    hosts_and_keys = {(port.host, key) for port, key in keys.items()}
    users = Counter(key & NUMBER for _, key in hosts_and_keys)
    host_count = len({port.host for port in keys})
    common = {number for number, count in users.items() if 2 * count > host_count}
    return [port for port, key in keys.items() if not (key & FULL and key & NUMBER in common)]
