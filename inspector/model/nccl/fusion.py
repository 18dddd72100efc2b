"""How many of a card's ports NCCL fuses into one device."""

from collections import Counter
from collections.abc import Iterable

from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl import releases
from inspector.model.nccl.settings import Settings


def would_be_uneven(settings: Settings, ports: Iterable[RdmaPort]) -> bool:
    """Return whether fusing by twos would leave devices of both one port and two (ncclIbInit, v2.23.4-1)."""
    ignored_characters = 4 if settings.number("NCCL_IB_MERGE_VFS", 1) else 1  # of the `00.1` that ends a PCI path
    cards = Counter(((port.device.pci_path or "")[:-ignored_characters], port.roce) for port in ports)
    return any(count > 1 for count in cards.values()) and any(count % 2 for count in cards.values())


def most_fused(settings: Settings, ports: Iterable[RdmaPort]) -> int:
    """Return how many of these ports NCCL may fuse into one device, which is 1 where it fuses none."""
    if settings.number("NCCL_IB_MERGE_NICS", 1) == 0 or settings.text("NCCL_NET_MERGE_LEVEL") == "LOC":
        return 1
    even_only = releases.EVEN_FUSION_ONLY_SINCE <= settings.release < releases.UNEVEN_FUSION_SINCE
    if even_only and would_be_uneven(settings, ports):
        return 1
    return max((most for since, most in releases.MOST_FUSED_SINCE.items() if settings.release >= since), default=1)
