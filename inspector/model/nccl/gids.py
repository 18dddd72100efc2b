"""Which GID a device uses (ncclIbGetGidIndex in transport/net_ib/connect.cc, v2.30.7-1)."""

from functools import cache

from msgspec import Struct

from inspector.facts.addresses import ip_address, ip_network
from inspector.facts.snapshot import Gid
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl import releases
from inspector.model.nccl.settings import Settings

AUTOMATIC_SINCE = releases.AUTOMATIC_GID_SINCE
RANGE = "NCCL_IB_ADDR_RANGE"


def family(gid: Gid | None) -> int:
    """Return 4 for an IPv4-mapped GID, and 6 for any other or an empty slot."""
    return 4 if gid and ":" not in gid.address else 6


def is_addressed(gid: Gid | None) -> bool:
    """Return whether it is what NCCL calls a valid GID: neither an empty slot nor IPv6 link-local."""
    if gid is None:
        return False
    return family(gid) == 4 or not ip_address(gid.address).is_link_local


@cache
def subnet(gid: Gid | None, prefix_length: int) -> tuple[int, int] | None:
    """Return a value that is equal for GIDs that NCCL takes to be in one subnet, or None for an invalid GID.

    NCCL ignores the netmask. It uses `prefix_length` for IPv4, and 64 for IPv6 (gidSameSubnet).
    """
    if gid is None or not is_addressed(gid):
        return None
    host_bits = 32 - prefix_length if family(gid) == 4 else 64
    return family(gid), int(ip_address(gid.address)) >> host_bits


def in_range(gid: Gid, text: str, wanted_family: int) -> bool:
    """Return whether a value of NCCL_IB_ADDR_RANGE allows the GID. One that NCCL cannot parse restricts nothing."""
    if "/" not in text:
        return True
    try:
        allowed = ip_network(text)
    except ValueError:
        return True
    return allowed.version != wanted_family or ip_address(gid.address) in allowed


class GidRule(Struct, frozen=True):
    """All that a host's settings and library say about which GID to use."""

    pinned: int | None  # the index, or None if NCCL searches the table
    family: int
    version: int  # of RoCE
    allowed: str  # NCCL_IB_ADDR_RANGE

    @classmethod
    def of(cls, settings: Settings, version: tuple[int, ...]) -> "GidRule":
        index = settings.number("NCCL_IB_GID_INDEX", -1)
        if index >= 0:
            pinned = index
        elif version < AUTOMATIC_SINCE:
            pinned = 0
        else:
            pinned = None
        return cls(
            pinned=pinned,
            family=6 if settings.text("NCCL_IB_ADDR_FAMILY") == "AF_INET6" else 4,
            version=settings.number("NCCL_IB_ROCE_VERSION_NUM", 2),
            allowed=settings.text(RANGE),
        )

    def is_met_by(self, gid: Gid | None) -> bool:
        """Return whether the GID is valid and has the wanted RoCE version."""
        return gid is not None and gid.version == self.version and is_addressed(gid)


def refusal(settings: Settings) -> str | None:
    """Return why NCCL cannot search a RoCE port's table with the value of NCCL_IB_ADDR_RANGE, or None if it can."""
    if settings.release >= releases.RANGE_WITHOUT_MASK_IGNORED_SINCE:
        return None
    rule = GidRule.of(settings, settings.release)
    if rule.pinned is None and rule.allowed and "/" not in rule.allowed:
        return "it has no /LENGTH, on which NCCL 2.21 and 2.22 crash"
    return None


def gid_at(port: RdmaPort, index: int) -> Gid | None:
    return next((gid for gid in port.gids if gid.index == index), None)


def gid_of(port: RdmaPort, rule: GidRule) -> tuple[int, Gid | None]:
    """Return the GID index that NCCL uses on a port, and what that slot holds."""
    if not port.roce:
        return 0, gid_at(port, 0)
    if rule.pinned is not None:
        return rule.pinned, gid_at(port, rule.pinned)

    best = gid_at(port, 0)
    for gid in port.gids:
        if gid.index == 0 or family(gid) != rule.family or not in_range(gid, rule.allowed, rule.family):
            continue
        # The first GID of the right family is taken, then the first of those with the right RoCE version.
        if family(best) != rule.family or (rule.is_met_by(gid) and not rule.is_met_by(best)):
            best = gid
    return (best.index if best else 0), best
