"""Whether a peer answers ARP or neighbour discovery. RoCE needs that answer, and no IP firewall keeps it back."""

from __future__ import annotations

import socket
import time

from pyroute2.netlink import rtnl
from pyroute2.netlink.rtnl import ndmsg

from .network import dump

# The kernel trusts an old entry for 5 s after its first use, and then asks three times, a second apart.
RECHECK_SECONDS, POLL_SECONDS = 7, 0.2


def state(netdev: str, address: str) -> int | None:
    """Return the NUD_* state of a neighbour, or None if the table has no entry for it."""
    index = socket.if_nametoindex(netdev)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for entry in dump(rtnl.RTM_GETNEIGH, ndmsg.ndmsg, family):
        if entry["ifindex"] == index and entry.get_attr("NDA_DST") == address:
            return int(entry["state"])
    return None


def answers(netdev: str, address: str) -> bool | None:
    """Return whether the address answered, after something was sent to it. Return None if it was not asked."""
    deadline = time.monotonic() + RECHECK_SECONDS
    try:
        while (now := state(netdev, address)) in (ndmsg.NUD_DELAY, ndmsg.NUD_PROBE) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
    except OSError:
        return None
    if now == ndmsg.NUD_REACHABLE:
        return True
    return False if now in (ndmsg.NUD_INCOMPLETE, ndmsg.NUD_FAILED) else None
