"""Completes a container's facts with those of the hardware that only its host can read."""

from __future__ import annotations

from . import pci, probe, rdma
from .wire import Message

# A container has no udev records, and may be kept from parts of /sys and from a port's interface. NCCL reads none of
# these. What it does read, such as the GIDs, must stay as the container sees it.
OF_A_DEVICE = ("appeared", "iommu", "trained_speed", "trained_width", "firmware")
OF_A_PORT = ("traffic_class", "lossless_dscp")


def fill(inside: Message, outside: Message, names: tuple[str, ...]) -> None:
    """Give `inside` those of the named facts that it could not read, and `outside` could."""
    for name in names:
        is_unread = inside[name] is None or isinstance(inside[name], dict)
        if is_unread and outside[name] is not None:
            inside[name] = outside[name]


def complete(facts: Message) -> None:
    """On the host, add to the facts that were read in its container."""
    devices = probe.attempt(rdma.read)
    if isinstance(devices, list) and isinstance(facts["devices"], list):
        on_host = {device["name"]: device for device in devices}
        for device in facts["devices"]:
            if device["name"] not in on_host:
                continue
            fill(device, on_host[device["name"]], OF_A_DEVICE)
            ports_on_host = {port["number"]: port for port in on_host[device["name"]]["ports"]}
            for port in device["ports"]:
                fill(port, ports_on_host.get(port["number"], port), OF_A_PORT)
    # ACS takes CAP_SYS_ADMIN to read, which a root login has and a container's root has not.
    facts["redirecting"] = {**pci.redirecting(probe.pci_paths(facts)), **facts["redirecting"]}
