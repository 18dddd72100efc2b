"""What is compared: each host's facts as short texts. A fact that could not be read gives no trait at all."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from inspector.checks.common.ports import pcie_link
from inspector.checks.context import Context
from inspector.checks.playbooks import ChangeSubject
from inspector.facts.snapshot import (
    Cuda,
    Host,
    HostFacts,
    Interface,
    Library,
    Memory,
    Network,
    Torch,
    Unreached,
    Unreadable,
)
from inspector.model.fabric.ports import RdmaPort, addresses_of
from inspector.model.fabric.routes import MAIN_TABLE
from inspector.model.fabric.segments import Segment
from inspector.model.nccl.gids import is_addressed
from inspector.wording import listed, ranges

NONE = "none"
BRIDGE = re.compile("br-[0-9a-f]{12}")  # it has a new name after each `docker compose up`


class Key(NamedTuple):
    subject: ChangeSubject
    name: str
    of: str = ""  # a port or an interface


Traits = Iterator[tuple[Key, object]]  # None is not known


def joined(values: Iterable[object]) -> str:
    return " ".join(sorted(set(map(str, values)))) or NONE


@lru_cache(maxsize=256)  # a segment holds on to its whole cluster
def usual_ports(segment: Segment) -> str:
    """A rail is known by the name that most of its ports have."""
    counts = Counter(end.name for end in segment.rdma_ports)
    return listed(sorted(name for name, count in counts.items() if 2 * count > max(counts.values())))


def far_end(context: Context, end: RdmaPort) -> str | None:
    segment = context.fabric.segment(end)
    if not segment.measured:
        return "no listed host" if end.roce else None
    if len(segment.physical_ports) > 2:
        return f"a switch with the others' {usual_ports(segment)}"
    return str(next((one for one in segment.rdma_ports if one.physical_port != end.physical_port), "no listed host"))


def of_port(context: Context, end: RdmaPort, with_cabling: bool) -> Traits:
    port, name = end.port, end.name
    yield Key("port", "state", name), port.state
    yield Key("port", "link layer", name), port.link_layer
    yield Key("firmware", "firmware", name), end.device.firmware
    yield Key("rate", "PCIe link", name), pcie_link(end)
    yield Key("kernel", "IOMMU mode", name), end.device.iommu
    yield Key("setting", "forced traffic class", name), port.traffic_class
    if isinstance(port.lossless_dscp, list):
        yield Key("setting", "lossless DSCP values", name), joined(ranges(port.lossless_dscp))
    if context.fabric.hosts[end.host].network:
        yield Key("mtu", "MTU", name), end.interfaces[0].mtu if end.interfaces else None
    if not end.active:  # all else follows from that
        return
    # On a Spark two devices share a cable.
    leads = end is next(one for one in context.fabric.rdma_ports[end.host] if one.physical_port == end.physical_port)
    yield Key("rate", "rate", name), port.rate
    yield Key("cabling", "far end", name), far_end(context, end) if with_cabling and leads else None
    if context.fabric.hosts[end.host].network:
        yield Key("address", "address", name), joined(end.addresses)
    if end.roce and isinstance(port.gids, list):
        slots = [gid.index for gid in port.gids if gid.version == 2 and is_addressed(gid)]
        yield Key("gid", "RoCE v2 GID index", name), listed(slots) or None  # with none, the address tells it
    if not end.roce:
        yield Key("cabling", "subnet manager's LID", name), port.sm_lid
    if isinstance(port.pkeys, list):
        yield Key("address", "partitions", name), joined(f"{one.index}:{one.key:#06x}" for one in port.pkeys)


def ipv4(interface: Interface) -> list[str]:
    """IPv6 addresses rotate."""
    return [str(address) for address in addresses_of(interface) if address.version == 4]


def of_network(network: Network, ports: set[str]) -> Traits:
    bridges = [one for one in network.interfaces if BRIDGE.fullmatch(one.name)]
    yield Key("address", "address", "Docker's bridges"), joined(ip for one in bridges for ip in ipv4(one))
    for one in network.interfaces:
        if one.name in ports:
            arp = f"arp_ignore={one.arp_ignore} arp_filter={one.arp_filter} rp_filter={one.rp_filter}"
            yield Key("route", "kernel settings", one.name), arp
        elif (own := ipv4(one)) and one not in bridges:
            yield Key("address", "address", one.name), joined(own)
            yield Key("mtu", "MTU", one.name), one.mtu
    for route in network.routes:
        if route.gateway or not route.interface:  # the others follow from the addresses
            name = f"route to {route.destination}" + f" in table {route.table}" * (route.table != MAIN_TABLE)
            yield Key("route", name, route.interface or ""), f"via {route.gateway}" if route.gateway else "rejects"
    for rule in network.rules:
        yield Key("route", f"rule {rule.priority} from {rule.source} to {rule.destination}"), f"table {rule.table}"


def of_software(facts: HostFacts) -> Traits:
    library, box = facts.library, facts.container
    if not isinstance(library, Unreadable):
        yield Key("library", "NCCL"), library.version if library else NONE
    if isinstance(library, Library):
        yield Key("library", "NCCL's path"), library.path
        yield Key("library", "NCCL's build"), (library.build_id or library.sha256 or "")[:12] or None
    yield Key("library", "torch"), facts.torch.version if isinstance(facts.torch, Torch) else None
    if isinstance(facts.plugins, list):
        yield Key("plugin", "net plugin"), joined(one.file for one in facts.plugins if one.file)
    yield Key("image", "image"), box.image if box else NONE
    if box:
        yield Key("image", "image's content"), (box.content or box.image_id).removeprefix("sha256:")[:12] or None
        yield Key("container", "container's flags"), joined(box.flags)
        yield Key("container", "container's mounts"), joined(box.mounts)
    yield Key("kernel", "kernel"), facts.kernel or None
    if not isinstance(facts.verbs, Unreadable):
        yield Key("container", "libibverbs"), "loads" if facts.verbs else NONE


def of_machine(host: Host, facts: HostFacts) -> Traits:
    if not isinstance(facts.cuda, Unreadable):
        yield Key("gpu", "number of GPUs"), len(host.gpus)
    if isinstance(facts.cuda, Cuda):
        yield Key("driver", "NVIDIA driver"), facts.cuda.driver if isinstance(facts.cuda.driver, str) else None
    yield Key("gpu", "number of NVLinks"), sum(gpu.nvlinks or 0 for gpu in host.gpus) if host.gpus else None
    yield Key("driver", "nvidia_peermem"), "loaded" if facts.peer_memory else "not loaded"
    if isinstance(facts.devices, list):
        yield Key("port", "RDMA devices"), joined(one.name for one in facts.devices)
    if not isinstance(facts.device_nodes, Unreadable):
        yield Key("container", "/dev/infiniband"), "present" if facts.device_nodes else NONE
    limit = facts.locked_memory
    yield Key("limit", "locked-memory limit"), "unlimited" if limit is None else f"{limit >> 10} KiB"
    # By default it is half the memory, which varies a little from boot to boot.
    yield Key("limit", "size of /dev/shm"), facts.shared_memory and f"{facts.shared_memory / 2**30:.2g} GiB"
    if isinstance(memory := facts.memory, Memory):
        yield Key("kernel", "CmaFree above CmaTotal"), "yes" if memory.cma_free > memory.cma_total else "no"
    if isinstance(facts.own_addresses, list):
        first = next(iter(facts.own_addresses), NONE)  # a link-local one may be of a veth, which comes and goes
        yield Key("address", "address of its host name"), "link-local" if first.startswith("fe80:") else first


def of_host(context: Context, host: Host, with_cabling: bool) -> dict[Key, str]:
    if isinstance(facts := host.facts, Unreached):
        return {Key("host", "inspection"): f"failed: {facts.cause}"}
    ends = context.fabric.rdma_ports[host.name]
    ports = {one.name for end in ends for one in end.interfaces}
    traits = [
        (Key("host", "inspection"), "done"),
        *(trait for end in ends for trait in of_port(context, end, with_cabling)),
        *(of_network(host.network, ports) if host.network else ()),
        *of_software(facts),
        *of_machine(host, facts),
        *(
            (Key("setting", name), one.value or "''")
            for name, one in context.model.settings[host.name].variables.items()
        ),
    ]
    return {key: str(value) for key, value in traits if value is not None}


def absent(key: Key, host: Host, ends: list[RdmaPort]) -> str | None:
    """What to call a trait that a host lacks, or None if that only means that it is not known."""
    if key.subject == "setting" and not key.of:
        return "not set" if host.known else None
    if not host.network or key.name == "kernel settings":
        return None
    if key.subject == "route":
        return None if any(end.interface(key.of) and not end.active for end in ends) else NONE
    return NONE if key.name == "address" and all(end.name != key.of for end in ends) else None
