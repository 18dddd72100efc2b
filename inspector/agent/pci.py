"""What GPUDirect RDMA needs of the kernel and of the PCIe bridges."""

from __future__ import annotations

import os
import struct

# As NCCL looks for them (transport/net_ib/gdr.cc, v2.30.7-1).
PEER_MEMORY = ("module/nvidia_peermem", "kernel/mm/memory_peers/nv_mem", "kernel/mm/memory_peers/nv_mem_nc")
EXTENDED, SIZE = 0x100, 0x1000
ACS, REDIRECTS = 0x0D, 0b1100  # the capability; its P2P request and completion redirect bits


def has_peer_memory() -> bool | None:
    """Return whether a peer-memory module is loaded, or None where the modules cannot be seen."""
    if any(os.path.exists(f"/sys/{path}/version") for path in PEER_MEMORY):
        return True
    return False if os.path.isdir("/sys/module") else None


def redirects(bridge: str) -> bool | None:
    """Return whether a bridge's ACS redirects peer-to-peer traffic.

    None if its extended configuration space cannot be read: other users than root get only the first 64 bytes.
    """
    try:
        with open(f"{bridge}/config", "rb", buffering=0) as file:
            offset = EXTENDED
            for _ in range(SIZE // 8):
                header, _, control = struct.unpack("<IHH", os.pread(file.fileno(), 8, offset))
                if header & 0xFFFF == ACS:
                    return bool(control & REDIRECTS)
                offset = (header >> 20) & ~3  # of the next capability
                if offset < EXTENDED:
                    break
    except (OSError, struct.error):
        return None
    return False


def redirecting(paths: list[str]) -> dict[str, bool]:
    """Return whether each bridge above these devices redirects, as far as that can be read."""
    bridges = set()
    for path in paths:
        parts = path.split("/")
        for end in range(5, len(parts)):  # from the first folder below /sys/devices/pciDDDD:BB
            bridges.add("/".join(parts[:end]))
    found = {os.path.basename(bridge): redirects(bridge) for bridge in sorted(bridges)}
    return {name: value for name, value in found.items() if value is not None}
