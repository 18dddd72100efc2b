"""One host as NCCL sees it: its library, its network, and what its settings come to."""

from functools import cached_property
from typing import Literal

from inspector.fabric.affinity import beside
from inspector.fabric.ports import Endpoint
from inspector.nccl.gids import GidRule
from inspector.nccl.partitions import PartitionRule
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING, Settings
from inspector.nccl.wiring import Hardware, Nic, Selection, Steering, Wiring
from inspector.nccl.wiring import Lane as Lane
from inspector.snapshot.facts import Cuda, Unreadable
from inspector.versions import numbers

FIRST_WITH_ROUTING = (2, 30, 7)
PORT_ORDER_SINCE = (2, 32)  # seen in the logs of the wheels
MOST_FUSED = 4
SPARK_SLOTS = 2  # a host with NICs in more slots, whose GPUs could not be read, is taken to have several
INTRA = "NCCL_NET_DISABLE_INTRA"
DEFAULT_PLUGIN = "libnccl-net.so"

# These change the topology search or fusion in ways that the facts do not show.
UNMODELLED_SETTINGS = (
    "NCCL_GRAPH_FILE",
    "NCCL_TOPO_FILE",
    "NCCL_NET_FORCE_MERGE",
    "NCCL_NET_MERGE_POLICY",
    "NCCL_NETDEVS_POLICY",
    "NCCL_IB_SORT_MERGE_NICS",
    "NCCL_IB_RAIL_POLICY",
    "NCCL_OOB_NET_ENABLE",
)
# Community builds for switchless rings report a stock version; only these names tell them apart.
SKIP_TREE, RING_ONLY = "NCCL_SKIP_TREE_CONNECT", "NCCL_SWITCHLESS_RING_ONLY"
RING_BUILD_PARAMETERS = frozenset(
    {
        SKIP_TREE,
        RING_ONLY,
        "NCCL_IB_EXTENDED_IPV4_GIDS",
        "NCCL_IB_PEER_HCA",
        "NCCL_TUNER_THRESHOLD",
        "NCCL_RELAY_ENABLE",
    }
)

Transport = Literal["IB", "Socket", "plugin", "none", "unknown"]


def is_ring_build(parameters: list[str]) -> bool:
    return not RING_BUILD_PARAMETERS.isdisjoint(parameters)


class Node:
    def __init__(self, hardware: Hardware, settings: Settings, upgraded: bool = False) -> None:
        """`upgraded`: what if it had a library with subnet-aware routing?"""
        self.hardware, self.settings, self.upgraded = hardware, settings, upgraded
        self.host, self.name, self.endpoints = hardware.host, hardware.host.name, hardware.endpoints

    @cached_property
    def version(self) -> tuple[int, ...]:
        """A library that is not known is taken to be a recent one, so that it hides no other fault."""
        own = numbers(self.host.library.version) if self.host.library else FIRST_WITH_ROUTING
        return max(own, FIRST_WITH_ROUTING) if self.upgraded else own

    @property
    def parameters(self) -> list[str]:
        return self.host.library.parameters if self.host.library else []

    @cached_property
    def can_route(self) -> bool:
        """By the parameter's name and not by the version, because forks backport it."""
        return self.upgraded or not self.host.library or ROUTING in self.parameters

    @cached_property
    def routes(self) -> bool:
        return self.can_route and self.settings.number(ROUTING, 0) != 0

    @cached_property
    def prefix_length(self) -> int:
        return self.settings.number(PREFIX_LENGTH, 24)

    @cached_property
    def ring_build(self) -> bool:
        return is_ring_build(self.parameters)

    @cached_property
    def skips_trees(self) -> bool:
        switches = (name for name in (SKIP_TREE, RING_ONLY) if name in self.parameters)
        # The early patches, which have only the first switch, take any value for yes.
        any_value = RING_ONLY not in self.parameters
        return any(name in self.settings.variables if any_value else self.settings.number(name, 0) for name in switches)

    @cached_property
    def lazy(self) -> bool:
        """Connections wait for the first operation that needs them (init.cc and misc/cudawrap.cc, v2.30.7-1)."""
        cuda = self.host.known.cuda if self.host.known else None
        supported = not isinstance(cuda, Cuda) or (cuda.version >= 12000 and all(g.virtual_memory for g in cuda.gpus))
        cumem = self.settings.number("NCCL_CUMEM_ENABLE", -2)
        enabled = cumem > 0 or (cumem == -2 and supported)
        return self.version >= (2, 22) and enabled and self.settings.number("NCCL_RUNTIME_CONNECT", 1) != 0

    @property
    def offered(self) -> list[Endpoint]:
        return self.hardware.offered

    @cached_property
    def selection(self) -> Selection:
        by_pci = self.version >= (2, 29, 7) and self.settings.number("NCCL_IB_DEVICE_PCI_ORDER", 1) != 0
        gid, partition = GidRule.of(self.settings, self.version), PartitionRule.of(self.settings, self.parameters)
        return Selection(self.settings.text("NCCL_IB_HCA"), by_pci, gid, partition)

    @cached_property
    def lanes(self) -> tuple[Lane, ...]:
        return self.hardware.lanes(self.selection)

    @cached_property
    def wiring(self) -> Wiring:
        number = self.settings.number
        fuses = self.version >= (2, 20) and number("NCCL_IB_MERGE_NICS", 1) != 0
        fuses = fuses and self.settings.text("NCCL_NET_MERGE_LEVEL") != "LOC"
        steering = Steering(
            most_fused=1 if not fuses else MOST_FUSED if self.version >= (2, 24) else 2,
            fuses_virtual=number("NCCL_IB_MERGE_VFS", 1) != 0,
            port_order=self.version >= PORT_ORDER_SINCE,
            prefix_length=self.prefix_length if self.routes else None,
            # For each port of a connection. Beyond four, no new pair of ports comes up.
            queue_pairs=min(4, max(1, number("NCCL_IB_QPS_PER_CONNECTION", 1))),
            may_cross=number("NCCL_CROSS_NIC", 2) != 0,
            keeps_rail=self.keeps_rail,
            gpu_direct=self.gpu_direct,
            relays=self.relays,
        )
        return self.hardware.wiring(self.lanes, steering)

    @property
    def nics(self) -> list[Nic]:
        return self.wiring.nics

    @property
    def homes(self) -> list[Nic | None]:
        return self.wiring.homes

    @property
    def usable(self) -> list[Nic]:
        return self.wiring.usable

    @property
    def takes_turns(self) -> bool:
        return self.wiring.takes_turns

    @property
    def refuses_gpu_direct(self) -> bool:
        return self.settings.text("NCCL_NET_GDR_LEVEL").upper() in ("0", "LOC")

    @cached_property
    def gpu_direct(self) -> bool | None:
        """Whether a NIC can reach the memory of a GPU beside it (ncclTopoCheckGdr in graph/paths.cc, v2.30.7-1)."""
        if self.refuses_gpu_direct:
            return False
        module = self.host.known.peer_memory if self.host.known else None
        allowed = self.settings.number("NCCL_DMABUF_ENABLE", 1)
        ways = {module, *(gpu.dma_buf if allowed else False for gpu in self.host.gpus)}
        return True if True in ways else None if None in ways else False

    @property
    def relays(self) -> bool | None:
        """PXN: a GPU sends through another's device, over NVLink (ncclTopoComputePaths in the same file)."""
        links = [gpu.nvlinks for gpu in self.host.gpus]
        off = self.settings.number("NCCL_PXN_DISABLE", 0) == 1 or self.gpu_direct is False
        if off or (links and all(count == 0 for count in links)):
            return False
        tuned = any(map(self.settings.text, ("NCCL_P2P_PXN_LEVEL", "NCCL_NET_GDR_READ")))
        return bool(self.meshed and self.gpu_direct and not tuned) or None

    @cached_property
    def meshed(self) -> bool:
        """Every two GPUs talk over NVLink."""
        level = self.settings.text("NCCL_P2P_LEVEL").upper()
        off = self.settings.number("NCCL_P2P_DISABLE", 0) or level in ("0", "LOC")
        return len(self.host.gpus) > 1 and all(gpu.nvswitch and gpu.nvlinks for gpu in self.host.gpus) and not off

    @cached_property
    def may_split(self) -> bool:
        """GPUs whose NICs are faster than the way between them count as separate hosts, each on its own rail.

        NCCL_CROSS_NIC has no say in that (ncclTopoCheckNet in graph/paths.cc, v2.30.7-1).
        """
        if len(self.host.gpus) < 2 or self.meshed:
            return False
        near = {frozenset(lane for lane in self.lanes if beside(gpu, lane.endpoint)) for gpu in self.host.gpus}
        faster = len(near - {frozenset()}) > 1
        return bool(self.settings.number("NCCL_SHM_DISABLE", 0)) or (faster and not self.settings.number(INTRA, 0))

    @property
    def keeps_rail(self) -> bool:
        """One GPU enters and leaves a channel by the same device. Several may not, unless NCCL_CROSS_NIC=0."""
        cuda = self.host.known.cuda if self.host.known else None
        uncounted = isinstance(cuda, Unreadable) and len({lane.endpoint.pci_slot for lane in self.lanes}) > SPARK_SLOTS
        one_gpu = len(self.host.gpus) <= 1 and not uncounted
        return one_gpu or (self.settings.number("NCCL_CROSS_NIC", 2) == 0 and not self.may_split)

    @cached_property
    def foreign(self) -> str | None:
        """EFA, Slingshot or gIB: the plugin is the transport, and none of these rules applies."""
        named = self.settings.text("NCCL_NET").lower() == "gib" or "/gib/" in self.settings.text("LD_LIBRARY_PATH")
        return self.host.foreign or ("gIB" if named else None)

    @cached_property
    def plugin(self) -> str | None:
        """The net plugin that would replace the built-in transport (plugin/net.cc, v2.30.7-1)."""
        probed = self.host.known.plugins if self.host.known else []
        files = {DEFAULT_PLUGIN: None} | {one.name: one.file for one in (probed if isinstance(probed, list) else [])}
        setting = self.settings.text("NCCL_NET_PLUGIN", DEFAULT_PLUGIN)
        names = [] if setting.lower() == "none" else filter(None, setting.split(","))
        return next(filter(None, (files.get(name, name) for name in names)), None)

    @cached_property
    def transport(self) -> Transport:
        facts, wanted = self.host.known, self.settings.text("NCCL_NET", "any").lower()
        if wanted == "socket":
            return "Socket"
        if not facts or any(isinstance(fact, Unreadable) for fact in (facts.devices, facts.verbs, facts.plugins)):
            return "unknown"
        if self.plugin and wanted != "ib":
            return "plugin"
        if self.lanes and not self.settings.number("NCCL_IB_DISABLE", 0) and wanted in ("any", "ib"):
            return "IB"
        return "Socket" if wanted == "any" else "none"

    @cached_property
    def unmodelled(self) -> list[str]:
        """Why this host's choice of devices cannot be predicted."""
        names = [name for name in UNMODELLED_SETTINGS if self.settings.text(name, "0") not in ("0", "AUTO")]
        if self.settings.text("NCCL_NET_MERGE_LEVEL") not in ("", "LOC", "PORT"):
            names.append("NCCL_NET_MERGE_LEVEL")
        reasons = [f"{name} is set" for name in names]
        if self.transport == "plugin" and self.foreign:
            reasons.append(f"the model of NCCL's own transport does not apply to {self.foreign}")
        elif self.transport == "plugin":
            reasons.append(f"the net plugin {self.plugin} replaces NCCL's own transport")
        if self.ring_build and (self.routes or self.skips_trees or self.settings.text("NCCL_IB_PEER_HCA")):
            reasons.append("the library is a patched ring build, whose routing differs from NVIDIA's")
        return reasons
