"""How fast a link should be, and whether a measured figure falls short of that."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from inspector.fabric.links import Fabric
from inspector.fabric.pairs import Pair
from inspector.fabric.ports import Endpoint, leading_number
from inspector.snapshot.wires import Pcie, PortReading

# A sound DGX Spark half reaches 87% of its PCIe link, and a stuck one 10%.
SLOW_OF_LIMIT, BROKEN_OF_LIMIT = 0.7, 0.5
SLOW_OF_SIBLINGS, BROKEN_OF_SIBLINGS = 0.75, 0.25
SLOW_IN_SOFTWARE = 0.5  # there the CPU sets the speed, and it varies more


def pcie_rate(link: Pcie) -> float | None:
    """Gb/s after line coding: 8b/10b up to 5 GT/s, and 128b/130b above."""
    transfers = leading_number(link.speed)
    if not (transfers and link.width and link.width <= 32):  # the kernel shows an unknown width as 63 or 255
        return None
    return transfers * link.width * (0.8 if transfers <= 5 else 128 / 130)


def reading(fabric: Fabric, end: Endpoint) -> PortReading | None:
    wires = fabric.hosts[end.host].wires
    ports = wires.ports if wires else []
    return next((one for one in ports if (one.device, one.port) == (end.device.name, end.port.number)), None)


def limit(fabric: Fabric, *ends: Endpoint) -> float | None:
    """The least of the ports' rates and their PCIe links. A software device's rate is only nominal."""
    if not all(end.device.pci_path for end in ends):
        return None
    links = [Pcie(end.device.pci_speed, end.device.pci_width) for end in ends]
    links += [read.slot for end in ends if (read := reading(fabric, end))]
    return min(filter(None, [*map(pcie_rate, links), *(end.speed for end in ends)]), default=None)


@dataclass(frozen=True)
class Rating:
    measured: float
    limit: float | None
    siblings: float | None  # the median of the other links of its kind

    def _below(self, of_limit: float, of_siblings: float) -> bool:
        return not self.measured or self.measured < max(
            of_limit * (self.limit or 0), of_siblings * (self.siblings or 0)
        )

    @property
    def slow(self) -> bool:
        return self._below(SLOW_OF_LIMIT, SLOW_OF_SIBLINGS if self.limit else SLOW_IN_SOFTWARE)

    @property
    def broken(self) -> bool:
        return self._below(BROKEN_OF_LIMIT, BROKEN_OF_SIBLINGS)


def siblings(figures: Mapping[Pair, float], used: Collection[Pair]) -> dict[Pair, float | None]:
    """Links are alike if their devices are, and NCCL may use both or neither. The port rate may be the fault."""
    kinds = defaultdict(list)
    for pair in figures:
        devices = frozenset((end.roce, end.device.pci_speed, end.device.pci_width) for end in pair)
        kinds[devices, pair in used].append(pair)
    found: dict[Pair, float | None] = {}
    for alike in kinds.values():
        alike.sort(key=figures.__getitem__)
        middle = (len(alike) - 1) // 2  # of the others, so one further on for a link at or before it
        for at, pair in enumerate(alike):
            found[pair] = figures[alike[middle + (at <= middle)]] if len(alike) > 1 else None
    return found


def ratings(fabric: Fabric, speeds: Mapping[Pair, float], used: Collection[Pair]) -> dict[Pair, Rating]:
    others = siblings(speeds, used)
    return {pair: Rating(speed, limit(fabric, *pair), others[pair]) for pair, speed in speeds.items()}
