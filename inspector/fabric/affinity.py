"""Which ports are there for the GPUs, and which for storage or management."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint
from inspector.snapshot.facts import Gpu, Host


@cache
def bridges(pci_path: str | None) -> tuple[str, ...]:
    """Those above a device, from its root port down."""
    return tuple(part for part in (pci_path or "").split("/")[:-1] if part.count(":") == 2)


@cache
def shared_bridges(first: str | None, second: str | None) -> int:
    return len(set(bridges(first)) & set(bridges(second)))


def beside(gpu: Gpu, end: Endpoint) -> bool:
    """Under one PCIe switch: what `nvidia-smi topo` calls PIX or PXB."""
    return shared_bridges(gpu.pci_path, end.device.pci_path) > 1


def nearest(gpu: Gpu, ends: Sequence[Endpoint], taken: Sequence[Endpoint]) -> list[Endpoint]:
    """The ports beside the GPU. On a board with none, those on its socket that are as good as the ones `taken`."""
    if near := [end for end in ends if beside(gpu, end)]:
        return near
    if gpu.numa_node is None or gpu.numa_node < 0:
        return []
    kinds = {(end.roce, end.speed) for end in taken}
    alike = (end for end in ends if (end.roce, end.speed) in kinds and (end.addresses or not end.roce))
    return [end for end in alike if end.device.numa_node == gpu.numa_node]


def spare(host: Host, ends: list[Endpoint]) -> Iterator[Endpoint]:
    """Ports that no GPU would prefer. Those that are down count, lest a storage port be taken for a lost rail."""
    near = [[end for end in ends if beside(gpu, end)] for gpu in host.gpus]
    if all(near):
        fastest = [(own, max(end.speed for end in own)) for own in near]
        wanted = {end for own, speed in fastest for end in own if end.speed == speed}
    elif len(host.gpus) > 1:
        speed = max((end.speed for end in ends if end.active), default=0)
        wanted = {end for end in ends if end.speed >= speed or not end.speed} | {end for own in near for end in own}
    else:
        return
    # A port like the GPUs' own, on a switch of its own, may serve a GPU that this job cannot see.
    kinds = {(end.roce, end.speed, len(bridges(end.device.pci_path))) for end in wanted}
    yield from (end for end in ends if (end.roce, end.speed, len(bridges(end.device.pci_path))) not in kinds)


@lru_cache(maxsize=1)
def auxiliary(fabric: Fabric) -> set[Endpoint]:
    """Spare on most hosts that have the port, so that one host's slow rail is not among them."""
    found = [end for name, host in fabric.hosts.items() if host.gpus for end in spare(host, fabric.endpoints[name])]
    votes = Counter(end.pci_address for end in found if end.active)
    present = Counter(end.pci_address for end in fabric.active)
    return {end for end in found if 2 * votes[end.pci_address] > present[end.pci_address]}
