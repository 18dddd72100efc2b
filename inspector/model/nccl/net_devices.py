"""A host's ports as NCCL's devices, and what its topology search may do with them."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from inspector.facts.link_tests import Side
from inspector.facts.snapshot import Gid, Host, Pkey, Verbs
from inspector.model.fabric.affinity import beside, shared_bridges
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl.gids import GidRule, gid_of
from inspector.model.nccl.partitions import PartitionRule
from inspector.model.nccl.settings import NameFilter
from inspector.wording import grouped

HOPPER = 90  # its compute capability


class PortGid(Struct, frozen=True, cache_hash=True):
    """A port with the GID and the partition that NCCL takes from it."""

    rdma_port: RdmaPort
    index: int  # in the GID table
    gid: Gid | None  # None if that slot is empty
    pkey: Pkey | None  # None if the table could not be read

    @property
    def side(self) -> Side:
        return Side(self.rdma_port.host, self.rdma_port.device.name, self.rdma_port.port.number, self.index)

    def __str__(self) -> str:
        if not self.rdma_port.roce:
            return str(self.rdma_port)
        if not self.gid:
            gid = "empty"
        elif self.gid.version == 1:
            gid = f"{self.gid.address} v1"
        else:
            gid = self.gid.address
        return f"{self.rdma_port} (GID {self.index}: {gid})"


class Nic(Struct, frozen=True, eq=False):
    """What NCCL calls a device: one port, or several fused."""

    number: int
    port_gids: tuple[PortGid, ...]

    @property
    def name(self) -> str:
        return "+".join(port_gid.rdma_port.name for port_gid in self.port_gids)

    @property
    def fused(self) -> bool:
        return len(self.port_gids) > 1

    @property
    def pci_slot(self) -> str:
        return self.port_gids[0].rdma_port.pci_slot


class Selection(Struct, frozen=True):
    """All that the settings and the library say about which ports are used, and how."""

    names: NameFilter  # NCCL_IB_HCA
    by_pci: bool  # the ports are numbered in PCI order, and not in that of libibverbs
    gid: GidRule
    partition: PartitionRule

    def port_gid(self, port: RdmaPort) -> PortGid:
        index, gid = gid_of(port, self.gid)
        return PortGid(port, index, gid, self.partition.slot(port))


class RoutingParams(Struct, frozen=True, kw_only=True):
    """All that the settings and the library say about which port faces which."""

    most_fused: int  # ports in one device
    fuses_virtual: bool  # NCCL_IB_MERGE_VFS
    port_order: bool  # fused devices first, then every first port
    prefix_length: int | None  # None without subnet-aware routing
    queue_pairs: int  # for each port of a connection
    may_cross: bool  # NCCL_CROSS_NIC is not 0
    must_cross: bool  # it is 1, so the search does not first try to stay on a rail
    keeps_rail: bool  # a channel enters and leaves the host by the same device
    gpu_direct: bool | None  # GPUDirect RDMA; None if the facts cannot tell
    pxn: bool | None  # PXN; None if the facts cannot tell
    topology: str  # the digest of a topology file that replaces the host's PCI tree, or else empty
    logged_devices: tuple[tuple[str, ...], ...]  # as in `Graph.devices`; none without a graph


@dataclass(frozen=True, eq=False)
class NetDevices:
    """One host's devices, and the ones that its channels and GPUs take.

    It sees no settings, so all the what-ifs that come to the same ports and parameters can share it and its hops.
    """

    host: Host
    port_gids: tuple[PortGid, ...]
    routing_params: RoutingParams

    @cached_property
    def nics(self) -> list[Nic]:
        """Return NCCL's devices: every port, and then the functions of each PCI device fused.

        See ncclTopoAutoMerge in graph/topo.cc, v2.30.7-1.
        """
        if self.routing_params.logged_devices:
            return self._logged_nics()
        # A PCI path ends in `00.1`. Virtual functions of one card differ in all of that, and others in the last digit.
        ignored_characters = 4 if self.routing_params.fuses_virtual else 1
        cards: dict[tuple[str, bool], list[PortGid]] = {}
        for port_gid in self.port_gids:
            card_path = (port_gid.rdma_port.device.pci_path or "")[:-ignored_characters]
            cards.setdefault((card_path, port_gid.rdma_port.roce), []).append(port_gid)

        devices: list[tuple[PortGid, ...]] = [(port_gid,) for port_gid in self.port_gids]
        for port_gids in cards.values():
            for start in range(0, len(port_gids), self.routing_params.most_fused):
                fused = tuple(port_gids[start : start + self.routing_params.most_fused])
                if len(fused) > 1:
                    devices.append(fused)
        return [Nic(number, port_gids) for number, port_gids in enumerate(devices)]

    def _logged_nics(self) -> list[Nic]:
        """Return the devices as NCCL listed them. The ports of one card have one name, and come in their order."""
        by_name = grouped((port_gid.rdma_port.device.name, port_gid) for port_gid in self.port_gids)
        alone = {name: iter(port_gids) for name, port_gids in by_name.items()}
        found = []
        for number, names in enumerate(self.routing_params.logged_devices):
            unused = alone if len(names) == 1 else {name: iter(by_name[name]) for name in names}
            found.append(Nic(number, tuple(next(unused[name]) for name in names)))
        return found

    @cached_property
    def starts(self) -> list[Nic]:
        """Return the devices that the topology search sees, in the order in which channels take them.

        That is PCI order, and a fused device hides its ports (graph/search.cc, v2.30.7-1).
        """
        hidden = {port_gid for nic in self.nics if nic.fused for port_gid in nic.port_gids}
        visible = [nic for nic in self.nics if nic.fused or nic.port_gids[0] not in hidden]
        visible.sort(key=lambda nic: nic.pci_slot)
        if not self.routing_params.port_order:
            return visible
        slots = [nic.pci_slot for nic in visible]
        position_in_slot = {nic: slots[:index].count(nic.pci_slot) for index, nic in enumerate(visible)}
        return sorted(visible, key=lambda nic: (-len(nic.port_gids), position_in_slot[nic]))

    @cached_property
    def layout(self) -> object:
        """Return a value that is equal for hosts that get equal results from the topology search."""
        slots = [nic.pci_slot for nic in self.starts]
        cards = [(slots.index(nic.pci_slot), len(nic.port_gids)) for nic in self.starts]
        if self.round_robin:
            return cards
        gpus = [(gpu.name, gpu.numa_node, gpu.nvlinks) for gpu in self.host.gpus]
        ports = [self._as_search_sees(nic.port_gids[0]) for nic in self.starts]
        params = self.routing_params
        return cards, ports, gpus, params.gpu_direct, params.pxn, params.topology

    def _as_search_sees(self, port_gid: PortGid) -> object:
        """Return all that the topology search knows of a port."""
        device = port_gid.rdma_port.device
        nearness = tuple(shared_bridges(gpu.pci_path, device.pci_path) for gpu in self.host.gpus)
        return port_gid.rdma_port.port.rate, device.pci_speed, device.pci_width, device.numa_node, nearness

    @cached_property
    def round_robin(self) -> bool:
        """Return whether the channels take the devices round-robin.

        With several GPUs or unlike devices, the topology search prefers some devices and may leave others out.
        """
        if self.routing_params.topology and len(self.starts) > 1:
            return False
        return len(self.host.gpus) <= 1 and len({self._as_search_sees(port_gid) for port_gid in self.port_gids}) <= 1

    @cached_property
    def gpu_nics(self) -> list[Nic | None]:
        """Return, for each GPU, the device that it is sure to take, or None (ncclTopoGetLocal).

        That is a device which is alone on the GPU's PCIe switch, and as fast as any.
        """
        if self.routing_params.topology:
            return [None] * len(self.host.gpus)
        speeds = {nic: sum(port_gid.rdma_port.speed for port_gid in nic.port_gids) for nic in self.starts}
        top_speed = max(speeds.values(), default=0)
        found: list[Nic | None] = []
        for gpu in self.host.gpus:
            near = [nic for nic in self.starts if beside(gpu, nic.port_gids[0].rdma_port)]
            found.append(near[0] if len(near) == 1 and speeds[near[0]] == top_speed else None)
        return found

    @cached_property
    def usable(self) -> list[Nic]:
        """Return the devices that a channel may take.

        From Hopper on, the search goes no further than the GPUs' own devices if it can reach them by PXN.
        """
        if self.routing_params.pxn and all(self.gpu_nics) and all(gpu.capability >= HOPPER for gpu in self.host.gpus):
            return [nic for nic in self.starts if nic in self.gpu_nics]
        return self.starts


class Hardware:
    """What all the what-ifs of one host have in common."""

    def __init__(self, host: Host, rdma_ports: list[RdmaPort]) -> None:
        self.host, self.rdma_ports = host, rdma_ports
        self._port_gids: dict[Selection, tuple[PortGid, ...]] = {}
        self._net_devices: dict[tuple[tuple[PortGid, ...], RoutingParams], NetDevices] = {}

    @cached_property
    def offered(self) -> list[RdmaPort]:
        """Return the active ports that libibverbs opens, in its order. If that is unreadable, return them all."""
        verbs = self.host.known.verbs if self.host.known else None
        if verbs is None:
            return []
        active = [port for port in self.rdma_ports if port.active]
        if not isinstance(verbs, Verbs):
            return active
        position = {name: index for index, name in enumerate(verbs.devices)}
        opened = [port for port in active if port.device.name in position]
        return sorted(opened, key=lambda port: position[port.device.name])

    def port_gids(self, selection: Selection) -> tuple[PortGid, ...]:
        """Return the ports that NCCL uses, in the order of their numbers (transport/net_ib/init.cc, v2.30.7-1)."""
        if selection not in self._port_gids:
            wanted = selection.names
            chosen = [port for port in self.offered if wanted.admits(port.device.name, port.port.number)][: wanted.most]
            if selection.by_pci:
                chosen.sort(key=lambda port: (not port.pci_address, port.pci_address))
            self._port_gids[selection] = tuple(selection.port_gid(port) for port in chosen)
        return self._port_gids[selection]

    def net_devices(self, port_gids: tuple[PortGid, ...], routing_params: RoutingParams) -> NetDevices:
        """Return the one `NetDevices` for these ports and parameters, so that its hops are worked out once."""
        return self._net_devices.setdefault(
            (port_gids, routing_params), NetDevices(self.host, port_gids, routing_params)
        )
