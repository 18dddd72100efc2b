"""Which InfiniBand partition a port's queue pairs are in, and whether two such can talk."""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct

from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.nccl.settings import Settings
from inspector.snapshot.facts import Pkey, Unreadable

BY_INDEX, BY_VALUE = "NCCL_IB_PKEY", "NCCL_IB_PKEY_VALUE"
FULL, NUMBER = 0x8000, 0x7FFF
DEFAULT_TABLE = [Pkey(0, 0xFFFF)]  # all that a RoCE port has


def table(end: Endpoint) -> list[Pkey] | None:
    """None if it could not be read."""
    pkeys = end.port.pkeys
    return DEFAULT_TABLE if pkeys is None else None if isinstance(pkeys, Unreadable) else pkeys


class PartitionRule(Struct, frozen=True):
    """The index is in transport/net_ib/connect.cc, v2.30.7-1. The value, which wins, came with 2.31."""

    index: int
    value: int | None

    @classmethod
    def of(cls, settings: Settings, parameters: Collection[str]) -> "PartitionRule":
        value = settings.number(BY_VALUE, -1)
        known = value >= 0 and BY_VALUE in parameters
        return cls(settings.number(BY_INDEX, 0) & 0xFFFF, value & NUMBER if known else None)

    def slot(self, end: Endpoint) -> Pkey | None:
        """Its key is 0 if the table has nothing for this rule. None if the table could not be read."""
        if (slots := table(end)) is None:
            return None
        for one in slots:
            if one.index == self.index if self.value is None else one.key & NUMBER == self.value:
                return one
        return Pkey(self.index, 0)


def admits(first: Pkey | None, second: Pkey | None) -> Verdict:
    keys = [one.key for one in (first, second) if one]
    if 0 in keys:
        return Verdict.NO_PARTITION
    if len(keys) < 2:
        return Verdict.PARTITION_UNKNOWN
    if (keys[0] ^ keys[1]) & NUMBER:
        return Verdict.OTHER_PARTITION
    if keys[0] & keys[1] & FULL:
        return Verdict.DIRECT
    return Verdict.LIMITED_MEMBER if (keys[0] | keys[1]) & FULL else Verdict.LIMITED_MEMBERS


def outsiders(slots: Mapping[Endpoint, Pkey | None]) -> list[Endpoint]:
    """The ports that are no full members of a partition that most hosts use. Each rail may have its own."""
    keys = {end: slot.key for end, slot in slots.items() if slot}
    users = Counter(key for _, key in {(end.host, key) for end, key in keys.items()})
    hosts = len({end.host for end in keys})
    numbers = {key & NUMBER for key in keys.values()}
    common = {number for number in numbers if 2 * (users[number] + users[number | FULL]) > hosts}
    return [end for end, key in keys.items() if not (key & FULL and key & NUMBER in common)]
