"""The link rate that a ring's bus bandwidth is held against, in bytes per second."""

from collections.abc import Collection

from inspector.facts.bench import Bench
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric
from inspector.model.fabric.speed import limit
from inspector.model.nccl.prediction import Prediction
from inspector.wording import grouped


def cable_gigabits(fabric: Fabric, ends: Collection[RdmaPort]) -> float | None:
    """Return what the devices on one cable can send together, or None if that is not known.

    Both halves of a DGX Spark's cable count, each with its PCIe link, up to the rate of the port.
    """
    limits = {end.pci_slot: limit(fabric, end) for end in ends}
    if not all(limits.values()):
        return None
    port_speed = min(end.speed for end in ends)
    return min(port_speed, sum(filter(None, limits.values()))) or None


def fastest_cables(prediction: Prediction, host: str) -> list[float]:
    """Return the rate of each cable that NCCL is given on a host, or nothing if one is not known."""
    node = prediction.nodes[host]
    ports = [port_gid.rdma_port for port_gid in node.port_gids if port_gid.rdma_port not in prediction.model.auxiliary]
    by_cable = grouped((port.physical_port, port) for port in ports)
    rates = [cable_gigabits(prediction.fabric, ends) for ends in by_cable.values()]
    return [rate for rate in rates if rate] if all(rates) and not node.plugin_fabric else []


def over_rdma(prediction: Prediction, ranks_per_host: int) -> float | None:
    """Return the rate of the ring's narrowest hop, or None if a hop's is not known.

    A rank is counted on for one cable, though NCCL may give it more.
    """
    widths = []
    for hop in prediction.hops("ring"):
        ends = {pair.sender.rdma_port for pair in hop.queue_pairs}
        cables = []
        for physical_port in {end.physical_port for end in ends}:
            gigabits = cable_gigabits(prediction.fabric, [end for end in ends if end.physical_port == physical_port])
            if not gigabits:
                return None
            cables.append(gigabits)
        if not cables:  # a plugin or a setting hides which ports are used, but none is faster than its own link
            cables = fastest_cables(prediction, hop.sender)
        if not cables:
            return None
        widths.append(sum(sorted(cables, reverse=True)[:ranks_per_host]))
    return min(widths) * 1e9 / 8 if widths else None


def over_tcp(bench: Bench) -> float | None:
    """Return the lowest of the hosts' rates, each that of the interfaces that carried its bytes, or None if unknown."""
    speeds = []
    for host in set(bench.places):
        counters = [traffic for traffic in bench.traffic if traffic.host == host]
        interfaces = [traffic for traffic in counters if not traffic.rdma and traffic.device != "lo"]
        most_sent = max((interface.sent for interface in interfaces), default=0)
        busy = [interface for interface in interfaces if interface.sent > most_sent / 2]
        speeds.append(sum(max(0, interface.megabits or 0) for interface in busy))
    return min(speeds) * 1e6 / 8 or None
