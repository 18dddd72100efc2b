"""How many bytes each RDMA port and each network interface has carried."""

from __future__ import annotations

from . import sysfs
from .rdma import CLASS
from .wire import Message

WORD_BYTES = 4  # the unit of InfiniBand's data counters


def rdma_ports() -> list[Message]:
    found = []
    for device in sysfs.names(CLASS):
        ports = sysfs.names(f"{CLASS}/{device}/ports")
        for port in ports:
            counters = f"{CLASS}/{device}/ports/{port}/counters"
            sent, received = (sysfs.number(f"{counters}/port_{way}_data") for way in ("xmit", "rcv"))
            if sent is not None and received is not None:
                name = device if len(ports) == 1 else f"{device}:{port}"
                found.append(
                    {"device": name, "rdma": True, "sent": sent * WORD_BYTES, "received": received * WORD_BYTES}
                )
    return found


def interfaces() -> list[Message]:
    """Return each netdev's counters. RDMA bypasses them, so they show what went over TCP."""
    with open("/proc/net/dev") as file:
        rows = [line.rpartition(":") for line in file if ":" in line]
    return [
        {
            "device": name.strip(),
            "rdma": False,
            "sent": int(counts.split()[8]),
            "received": int(counts.split()[0]),
            "megabits": sysfs.number(f"/sys/class/net/{name.strip()}/speed"),
        }
        for name, _, counts in rows
    ]


def read() -> list[Message]:
    return [*rdma_ports(), *interfaces()]
