"""The warnings of NCCL's that end an operation, and the values in them."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Literal, get_args

# The signatures after which the operation cannot succeed. Many other warnings appear in healthy runs.
Fault = Literal["queue-pair", "completion", "registration", "version", "socket"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

STATUS = re.compile(r"(?:with error |status=(?:\w+\()?)(\d{1,3})\b")
GIDS = re.compile(r"localGid ?([\da-f:.]+) remoteGids? ?([\da-f:.]+)")
# IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR and IBV_WC_RETRY_EXC_ERR of enum ibv_wc_status.
REFUSED, FLUSHED, UNANSWERED = 4, 5, 12


def gid_address(gid: str | int | None) -> str | None:
    """Return a GID as an IP address, or None if it is missing, masked or all zeros."""
    try:
        address = IPv6Address(gid)
    except ValueError:
        return None
    if address.is_unspecified:
        return None
    return str(address.ipv4_mapped or address)


@dataclass(frozen=True)
class Completion:
    """A work completion with an error."""

    status: int | None  # enum ibv_wc_status
    local: str | None  # the addresses of the two GIDs
    remote: str | None

    @classmethod
    def parse(cls, text: str) -> "Completion":
        match = STATUS.search(text)
        status = int(match[1]) if match else None
        if gids := GIDS.search(text):
            return cls(status, gid_address(gids[1]), gid_address(gids[2]))
        return cls(status, None, None)
