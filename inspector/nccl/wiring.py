"""A host's ports as NCCL's devices, and what its topology search may do with them."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from inspector.fabric.affinity import beside, shared_bridges
from inspector.fabric.ports import Endpoint
from inspector.nccl.gids import GidRule, gid_of
from inspector.nccl.partitions import PartitionRule
from inspector.nccl.settings import NameFilter
from inspector.snapshot.facts import Gid, Host, Pkey, Verbs
from inspector.snapshot.wires import Side

MOST_PORTS = 32  # MAX_IB_DEVS


class Lane(Struct, frozen=True, cache_hash=True):
    """A port with the GID and the partition that NCCL takes from it."""

    endpoint: Endpoint
    index: int
    gid: Gid | None
    pkey: Pkey | None  # None if the table could not be read

    @property
    def side(self) -> Side:
        return Side(self.endpoint.host, self.endpoint.device.name, self.endpoint.port.number, self.index)

    def __str__(self) -> str:
        if not self.endpoint.roce:
            return str(self.endpoint)
        gid = f"{self.gid.address}{' v1' if self.gid.version == 1 else ''}" if self.gid else "empty"
        return f"{self.endpoint} (GID {self.index}: {gid})"


class Nic(Struct, frozen=True, eq=False):
    """What NCCL calls a device: one port, or several fused."""

    number: int
    lanes: tuple[Lane, ...]

    @property
    def name(self) -> str:
        return "+".join(lane.endpoint.name for lane in self.lanes)


class Selection(Struct, frozen=True):
    """All that the settings and the library say about which ports are used, and how."""

    names: str  # NCCL_IB_HCA
    by_pci: bool
    gid: GidRule
    partition: PartitionRule

    def lane(self, end: Endpoint) -> Lane:
        return Lane(end, *gid_of(end, self.gid), self.partition.slot(end))


class Steering(Struct, frozen=True, kw_only=True):
    """All that they say about which port faces which."""

    most_fused: int
    fuses_virtual: bool
    port_order: bool  # fused devices first, then every first port
    prefix_length: int | None  # None without subnet-aware routing
    queue_pairs: int
    may_cross: bool  # NCCL_CROSS_NIC is not 0
    keeps_rail: bool
    gpu_direct: bool | None
    relays: bool | None


@dataclass(frozen=True, eq=False)
class Wiring:
    """It sees no settings, so all the what-ifs that come to the same lanes and steering can share it and its hops."""

    host: Host
    lanes: tuple[Lane, ...]
    steering: Steering

    @cached_property
    def nics(self) -> list[Nic]:
        """Every port, then the functions of each PCI device fused (ncclTopoAutoMerge in graph/topo.cc, v2.30.7-1)."""
        most, digits = self.steering.most_fused, 4 if self.steering.fuses_virtual else 1
        cards: dict[tuple[str, bool], list[Lane]] = {}
        for lane in self.lanes:
            cards.setdefault(((lane.endpoint.device.pci_path or "")[:-digits], lane.endpoint.roce), []).append(lane)
        chunks = (tuple(lanes[at : at + most]) for lanes in cards.values() for at in range(0, len(lanes), most))
        members = [*((lane,) for lane in self.lanes), *(chunk for chunk in chunks if len(chunk) > 1)]
        return [Nic(number, lanes) for number, lanes in enumerate(members)]

    @cached_property
    def starts(self) -> list[Nic]:
        """Channels take these in turn, in PCI order; a fused device hides its ports (graph/search.cc, v2.30.7-1)."""
        fused = {lane for nic in self.nics if len(nic.lanes) > 1 for lane in nic.lanes}
        visible = [nic for nic in self.nics if len(nic.lanes) > 1 or nic.lanes[0] not in fused]
        visible.sort(key=lambda nic: nic.lanes[0].endpoint.pci_slot)
        if not self.steering.port_order:
            return visible
        slots = [nic.lanes[0].endpoint.pci_slot for nic in visible]
        port = {nic.number: slots[:at].count(slots[at]) for at, nic in enumerate(visible)}
        return sorted(visible, key=lambda nic: (-len(nic.lanes), port[nic.number]))

    @cached_property
    def layout(self) -> object:
        """Hosts with equal layouts get equal results from the topology search."""
        slots = [nic.lanes[0].endpoint.pci_slot for nic in self.starts]
        cards = [(slots.index(slot), len(nic.lanes)) for slot, nic in zip(slots, self.starts, strict=True)]
        if self.takes_turns:
            return cards
        gpus = [(gpu.name, gpu.numa_node, gpu.nvlinks) for gpu in self.host.gpus]
        places = [self.place(nic.lanes[0]) for nic in self.starts]
        return cards, places, gpus, self.steering.gpu_direct, self.steering.relays

    def place(self, lane: Lane) -> object:
        """What the topology search knows of a port."""
        device = lane.endpoint.device
        nearness = tuple(shared_bridges(gpu.pci_path, device.pci_path) for gpu in self.host.gpus)
        return lane.endpoint.port.rate, device.pci_speed, device.pci_width, device.numa_node, nearness

    @cached_property
    def takes_turns(self) -> bool:
        """With several GPUs or unlike devices, the topology search prefers some devices and may leave others out."""
        return len(self.host.gpus) <= 1 and len(set(map(self.place, self.lanes))) <= 1

    @cached_property
    def homes(self) -> list[Nic | None]:
        """By GPU: the device that it is sure to take, alone on its switch and as fast as any (ncclTopoGetLocal)."""
        speeds = {nic: sum(lane.endpoint.speed for lane in nic.lanes) for nic in self.starts}
        near = ([nic for nic in self.starts if beside(gpu, nic.lanes[0].endpoint)] for gpu in self.host.gpus)
        return [own[0] if len(own) == 1 and speeds[own[0]] == max(speeds.values()) else None for own in near]

    @cached_property
    def usable(self) -> list[Nic]:
        """From Hopper on, the search goes no further than the GPUs' own devices if it can relay to them."""
        if self.steering.relays and all(self.homes) and all(gpu.capability >= 90 for gpu in self.host.gpus):
            return [nic for nic in self.starts if nic in self.homes]
        return self.starts


class Hardware:
    """What all the what-ifs of one host have in common."""

    def __init__(self, host: Host, endpoints: list[Endpoint]) -> None:
        self.host, self.endpoints = host, endpoints
        self._lanes: dict[Selection, tuple[Lane, ...]] = {}
        self._wirings: dict[tuple[tuple[Lane, ...], Steering], Wiring] = {}

    @cached_property
    def offered(self) -> list[Endpoint]:
        """The active ports that libibverbs opens, in its order."""
        verbs = self.host.known.verbs if self.host.known else None
        active = [endpoint for endpoint in self.endpoints if endpoint.active]
        if not isinstance(verbs, Verbs):
            return active if verbs else []
        order = {name: at for at, name in enumerate(verbs.devices)}
        return sorted((end for end in active if end.device.name in order), key=lambda end: order[end.device.name])

    def lanes(self, selection: Selection) -> tuple[Lane, ...]:
        """As in transport/net_ib/init.cc, v2.30.7-1."""
        if selection not in self._lanes:
            wanted = NameFilter.parse(selection.names)
            chosen = [end for end in self.offered if wanted.admits(end.device.name, end.port.number)][:MOST_PORTS]
            if selection.by_pci:
                chosen.sort(key=lambda endpoint: (not endpoint.pci_address, endpoint.pci_address))
            self._lanes[selection] = tuple(map(selection.lane, chosen))
        return self._lanes[selection]

    def wiring(self, lanes: tuple[Lane, ...], steering: Steering) -> Wiring:
        return self._wirings.setdefault((lanes, steering), Wiring(self.host, lanes, steering))
