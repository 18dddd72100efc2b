"""Which GID a device uses (ncclIbGetGidIndex in transport/net_ib/connect.cc, v2.30.7-1)."""

from functools import cache

from msgspec import Struct

from inspector.fabric.ports import Endpoint
from inspector.nccl.settings import Settings
from inspector.snapshot.addresses import ip_address as parsed
from inspector.snapshot.addresses import ip_network
from inspector.snapshot.facts import Gid

AUTOMATIC_SINCE = (2, 21)  # before, the index is 0 unless it is set (transport/net_ib.cc, v2.20.5-1)


def family(gid: Gid | None) -> int:
    return 4 if gid and ":" not in gid.address else 6


def is_addressed(gid: Gid | None) -> bool:
    """Neither an empty slot nor fe80::/64, which NCCL calls a valid GID."""
    return gid is not None and not (family(gid) == 6 and parsed(gid.address).is_link_local)


@cache
def subnet(gid: Gid | None, prefix_length: int) -> tuple[int, int] | None:
    """Equal for GIDs that NCCL takes to be in one subnet: it ignores the netmask (gidSameSubnet)."""
    if gid is None or not is_addressed(gid):
        return None
    return family(gid), int(parsed(gid.address)) >> (32 - prefix_length if family(gid) == 4 else 64)


def in_range(gid: Gid, text: str, wanted_family: int) -> bool:
    """A range that NCCL cannot parse restricts nothing."""
    if "/" not in text:
        return True
    try:
        allowed = ip_network(text)
    except ValueError:
        return True
    return allowed.version != wanted_family or parsed(gid.address) in allowed


class GidRule(Struct, frozen=True):
    pinned: int | None
    family: int
    version: int  # of RoCE
    allowed: str

    @classmethod
    def of(cls, settings: Settings, version: tuple[int, ...]) -> "GidRule":
        pinned = settings.number("NCCL_IB_GID_INDEX", -1)
        return cls(
            max(pinned, 0) if pinned >= 0 or version < AUTOMATIC_SINCE else None,
            6 if settings.text("NCCL_IB_ADDR_FAMILY") == "AF_INET6" else 4,
            settings.number("NCCL_IB_ROCE_VERSION_NUM", 2),
            settings.text("NCCL_IB_ADDR_RANGE"),
        )


def gid_of(endpoint: Endpoint, rule: GidRule) -> tuple[int, Gid | None]:
    """The index, and what that slot holds."""
    index, gids = (rule.pinned or 0) if endpoint.roce else 0, endpoint.gids
    best = next((gid for gid in gids if gid.index == index), None)
    for gid in gids if endpoint.roce and rule.pinned is None else ():
        if gid.index == 0 or family(gid) != rule.family or not in_range(gid, rule.allowed, rule.family):
            continue
        # The first GID of the right family is taken, then the first of those with the right RoCE version.
        settled = best is not None and best.version == rule.version and is_addressed(best)
        if family(best) != rule.family or (gid.version == rule.version and not settled and is_addressed(gid)):
            best = gid
    return best.index if best else index, best
