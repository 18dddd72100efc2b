"""The link rate that a ring's bus bandwidth is held against, in bytes per second."""

from collections.abc import Collection

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint
from inspector.fabric.speed import limit
from inspector.nccl.model import Prediction
from inspector.snapshot.bench import Bench


def plug_gigabits(fabric: Fabric, ends: Collection[Endpoint]) -> float | None:
    """Both halves of a DGX Spark's cable count, each with its PCIe link, up to the rate of the port."""
    slots = {end.pci_slot: limit(fabric, end) for end in ends}
    port = min(end.speed for end in ends)
    return min(port, sum(filter(None, slots.values()))) or None if all(slots.values()) else None


def over_rdma(now: Prediction, ranks_per_host: int) -> float | None:
    """The narrowest hop of the ring. A rank is counted on for one cable, though NCCL may give it more."""
    widths = []
    for hop in now.hops("ring"):
        ends = {pair.sender.endpoint for pair in hop.queue_pairs}
        plugs = [plug_gigabits(now.fabric, [e for e in ends if e.plug == plug]) for plug in {end.plug for end in ends}]
        if not (plugs and all(plugs)):
            return None
        widths.append(sum(sorted(filter(None, plugs), reverse=True)[:ranks_per_host]))
    return min(widths) * 1e9 / 8 if widths else None


def over_tcp(bench: Bench) -> float | None:
    """The lowest speed among the interfaces that carried each host's bytes."""
    speeds = []
    for host in set(bench.places):
        own = [one for one in bench.traffic if one.host == host and not one.rdma and one.device != "lo"]
        most = max((one.sent for one in own), default=0)
        speeds.append(sum(max(0, one.megabits or 0) for one in own if one.sent > most / 2))
    return min(speeds) * 1e6 / 8 or None
