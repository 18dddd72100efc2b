"""What NCCL would do with one port, whether or not it can load on that host."""

from collections.abc import Mapping

from inspector.facts.link_tests import Side
from inspector.model.fabric.pairs import Pair
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl.node import Node, PortGid


def port_gid_of(node: Node, port: RdmaPort) -> PortGid:
    """Return the port with the GID and the partition that NCCL would take from it."""
    return node.selection.port_gid(port)


def side_of(node: Node, port: RdmaPort) -> Side:
    """Return the port as one side of a link test, with the GID index that NCCL would use."""
    return port_gid_of(node, port).side


def admitted(node: Node, port: RdmaPort) -> bool:
    """Return whether the host's NCCL_IB_HCA lets NCCL use the port."""
    return node.settings.device_filter().admits(port.device.name, port.port.number)


def in_use(nodes: Mapping[str, Node], pair: Pair) -> bool:
    """Return whether NCCL_IB_HCA lets NCCL use both ends of a link."""
    return all(admitted(nodes[port.host], port) for port in pair)


def queue_pair_settings(node: Node, port: RdmaPort) -> dict[str, int]:
    """Return the attributes that decide which of a switch's queues and partitions NCCL's traffic takes."""
    rule = node.selection.partition
    slot = rule.slot(port)
    return {
        "traffic_class": max(0, node.settings.number("NCCL_IB_TC", 0)) & 0xFF,
        "service_level": max(0, node.settings.number("NCCL_IB_SL", 0)) & 0xFF,
        "pkey_index": slot.index if slot else rule.index,
    }
