"""What NCCL would do with one port, whether or not it can load on that host."""

from collections.abc import Mapping

from inspector.fabric.pairs import Pair
from inspector.fabric.ports import Endpoint
from inspector.nccl.node import Lane, Node
from inspector.nccl.settings import NameFilter
from inspector.snapshot.wires import Side


def lane_of(node: Node, end: Endpoint) -> Lane:
    return node.selection.lane(end)


def side_of(node: Node, end: Endpoint) -> Side:
    return lane_of(node, end).side


def admitted(node: Node, end: Endpoint) -> bool:
    return NameFilter.parse(node.settings.text("NCCL_IB_HCA")).admits(end.device.name, end.port.number)


def in_use(nodes: Mapping[str, Node], pair: Pair) -> bool:
    return all(admitted(nodes[end.host], end) for end in pair)


def queue_pair_settings(node: Node, end: Endpoint) -> dict[str, int]:
    """These decide which of a switch's queues and partitions the traffic takes."""
    names = {"traffic_class": "NCCL_IB_TC", "service_level": "NCCL_IB_SL"}
    rule = node.selection.partition
    slot = rule.slot(end)
    found = {key: max(0, node.settings.number(name, 0)) & 0xFF for key, name in names.items()}
    return found | {"pkey_index": slot.index if slot else rule.index}
