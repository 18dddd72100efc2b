"""How fast a link should be, and whether a measured figure falls short of that."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from inspector.facts.link_tests import Pcie, PortReading
from inspector.model.fabric.pairs import Pair
from inspector.model.fabric.ports import RdmaPort, leading_number
from inspector.model.fabric.segments import Fabric

# A sound DGX Spark half reaches 87% of its PCIe link, and a stuck one 10%.
SLOW_OF_LIMIT, BROKEN_OF_LIMIT = 0.7, 0.5
SLOW_OF_SIBLINGS, BROKEN_OF_SIBLINGS = 0.75, 0.25
SLOW_IN_SOFTWARE = 0.5  # there the CPU sets the speed, and it varies more


def pcie_rate(link: Pcie) -> float | None:
    """Return the link's Gb/s after line coding (8b/10b up to 5 GT/s, 128b/130b above), or None if it is not known."""
    transfers = leading_number(link.speed)
    if not (transfers and link.width and link.width <= 32):  # the kernel shows an unknown width as 63 or 255
        return None
    efficiency = 0.8 if transfers <= 5 else 128 / 130
    return transfers * link.width * efficiency


def reading(fabric: Fabric, port: RdmaPort) -> PortReading | None:
    """Return what the link tests read of the port's PCIe link and counters, if they ran."""
    link_tests = fabric.hosts[port.host].link_tests
    if not link_tests:
        return None
    for port_reading in link_tests.ports:
        if port_reading.device == port.device.name and port_reading.port == port.port.number:
            return port_reading
    return None


def limit(fabric: Fabric, *ports: RdmaPort) -> float | None:
    """Return the least of the ports' rates and their PCIe links' rates, in Gb/s.

    Return None if no rate is known, or for a software device, whose rate is only nominal.
    """
    if not all(port.device.pci_path for port in ports):
        return None
    rates = []
    for port in ports:
        rates += [port.speed, pcie_rate(Pcie(port.device.pci_speed, port.device.pci_width))]
        if port_reading := reading(fabric, port):
            rates.append(pcie_rate(port_reading.slot))
    return min((rate for rate in rates if rate), default=None)


@dataclass(frozen=True)
class Rating:
    """A link's measured speed, with the figures that it is held against. All are in Gb/s."""

    measured: float
    limit: float | None
    siblings: float | None  # the median of the other links of its kind

    def _is_below(self, share_of_limit: float, share_of_siblings: float) -> bool:
        threshold = max(share_of_limit * (self.limit or 0), share_of_siblings * (self.siblings or 0))
        return not self.measured or self.measured < threshold

    @property
    def slow(self) -> bool:
        return self._is_below(SLOW_OF_LIMIT, SLOW_OF_SIBLINGS if self.limit else SLOW_IN_SOFTWARE)

    @property
    def broken(self) -> bool:
        return self._is_below(BROKEN_OF_LIMIT, BROKEN_OF_SIBLINGS)


def siblings(figures: Mapping[Pair, float], used: Collection[Pair]) -> dict[Pair, float | None]:
    """Return, for each link, the median figure of the other links of its kind, or None if there is no other.

    Links are of one kind if their devices are alike, and NCCL may use both or neither. The port rate is no part of
    that, because it may be the fault.
    """
    kinds = defaultdict(list)
    for pair in figures:
        devices = frozenset((port.roce, port.device.pci_speed, port.device.pci_width) for port in pair)
        kinds[devices, pair in used].append(pair)
    medians: dict[Pair, float | None] = {}
    for links in kinds.values():
        links.sort(key=lambda pair: figures[pair])
        middle = (len(links) - 1) // 2
        for index, pair in enumerate(links):
            if len(links) == 1:
                medians[pair] = None
            elif index <= middle:  # leaving this link out moves the middle one further on
                medians[pair] = figures[links[middle + 1]]
            else:
                medians[pair] = figures[links[middle]]
    return medians


def ratings(fabric: Fabric, speeds: Mapping[Pair, float], used: Collection[Pair]) -> dict[Pair, Rating]:
    """Return a rating of each measured link. `used` holds the links that NCCL may use."""
    medians = siblings(speeds, used)
    return {pair: Rating(speed, limit(fabric, *pair), medians[pair]) for pair, speed in speeds.items()}
