"""Which ports are there for the GPUs, and which for storage or management."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

from inspector.facts.snapshot import Gpu, Host
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric


@cache
def bridges(pci_path: str | None) -> tuple[str, ...]:
    """Return the PCI bridges above a device, from its root port down."""
    parents = (pci_path or "").split("/")[:-1]
    return tuple(part for part in parents if part.count(":") == 2)


@cache
def shared_bridges(first: str | None, second: str | None) -> int:
    """Return how many PCI bridges are above both of two devices."""
    return len(set(bridges(first)) & set(bridges(second)))


def beside(gpu: Gpu, port: RdmaPort) -> bool:
    """Return whether the two are under one PCIe switch: what `nvidia-smi topo` calls PIX or PXB."""
    return shared_bridges(gpu.pci_path, port.device.pci_path) > 1


def nearest(gpu: Gpu, ports: Sequence[RdmaPort], taken: Sequence[RdmaPort]) -> list[RdmaPort]:
    """Return the ports on the GPU's PCIe switch.

    If it has none, return the usable ports on its NUMA node that have the link layer and speed of one that is `taken`.
    """
    if on_switch := [port for port in ports if beside(gpu, port)]:
        return on_switch
    if gpu.numa_node is None or gpu.numa_node < 0:
        return []
    kinds = {(port.roce, port.speed) for port in taken}
    alike = [port for port in ports if (port.roce, port.speed) in kinds and port.addressable]
    return [port for port in alike if port.device.numa_node == gpu.numa_node]


def port_kind(port: RdmaPort) -> tuple[bool, float, int]:
    """Return the port's link layer, its speed and its depth in the PCI tree."""
    return port.roce, port.speed, len(bridges(port.device.pci_path))


def spare_ports(host: Host, ports: list[RdmaPort]) -> list[RdmaPort]:
    """Return the ports that no GPU would prefer.

    Ports that are down are included, so that a storage port is not taken for a lost rail.
    """
    near_each_gpu = [[port for port in ports if beside(gpu, port)] for gpu in host.gpus]
    preferred: set[RdmaPort] = set()
    if all(near_each_gpu):
        for near in near_each_gpu:
            top_speed = max(port.speed for port in near)
            preferred.update(port for port in near if port.speed == top_speed)
    elif len(host.gpus) > 1:
        top_speed = max((port.speed for port in ports if port.active), default=0)
        preferred.update(port for port in ports if port.speed >= top_speed or not port.speed)
        preferred.update(*near_each_gpu)
    else:
        return []
    # A port like the GPUs' own, on a switch of its own, may serve a GPU that this job cannot see.
    kinds = {port_kind(port) for port in preferred}
    return [port for port in ports if port_kind(port) not in kinds]


@lru_cache(maxsize=1)
def auxiliary(fabric: Fabric) -> set[RdmaPort]:
    """Return the ports that are there for storage or management.

    A port must be spare on most hosts that have it, so that one host's slow rail is not among them.
    """
    spare: list[RdmaPort] = []
    for name, host in fabric.hosts.items():
        if host.gpus:
            spare += spare_ports(host, fabric.rdma_ports[name])
    times_spare = Counter(port.pci_address for port in spare if port.active)
    times_active = Counter(port.pci_address for port in fabric.active)
    return {port for port in spare if 2 * times_spare[port.pci_address] > times_active[port.pci_address]}
