"""One host as NCCL sees it: its library, its network, and what its settings come to."""

from functools import cached_property
from typing import Literal

from inspector.facts.snapshot import Cuda, Unreadable
from inspector.model.fabric.affinity import beside
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl import fusion, plugin_names, releases
from inspector.model.nccl.gids import GidRule
from inspector.model.nccl.net_devices import Hardware, NetDevices, Nic, RoutingParams, Selection
from inspector.model.nccl.net_devices import PortGid as PortGid
from inspector.model.nccl.partitions import PartitionRule
from inspector.model.nccl.releases import PCI_ORDER_SINCE, PORT_ORDER_SINCE, RUNTIME_CONNECT_SINCE
from inspector.model.nccl.settings import PREFIX_LENGTH, ROUTING, Settings, doubt_about_rails

FIRST_WITH_ROUTING = releases.SUBNET_ROUTING_SINCE
MOST_MODELLED_QUEUE_PAIRS = 4  # for each port of a connection; beyond that, no new pair of ports comes up
SPARK_SLOTS = 2  # a host with NICs in more slots, whose GPUs could not be read, is taken to have several
DISABLE_INTRA = "NCCL_NET_DISABLE_INTRA"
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
    """Return whether a library with these parameters is patched for switchless rings."""
    return not RING_BUILD_PARAMETERS.isdisjoint(parameters)


class Node:
    """A host with one set of settings. With `upgraded`, its library is supposed to have subnet-aware routing."""

    def __init__(self, hardware: Hardware, settings: Settings, upgraded: bool = False) -> None:
        self.hardware, self.upgraded = hardware, upgraded
        self.host, self.name, self.rdma_ports = hardware.host, hardware.host.name, hardware.rdma_ports
        self.settings = settings.read_by(self.version, self.parameters)

    @cached_property
    def version(self) -> tuple[int, ...]:
        """Return the library's version. An unknown one is taken to be recent, so that it hides no other fault."""
        installed = releases.of(self.host)
        return max(installed, FIRST_WITH_ROUTING) if self.upgraded else installed

    @property
    def parameters(self) -> list[str]:
        """Return the names of the settings that the library knows."""
        return self.host.library.parameters if self.host.library else []

    @cached_property
    def can_route(self) -> bool:
        """Return whether the library has subnet-aware routing. Forks backport it, so the version does not tell."""
        return self.upgraded or not self.host.library or ROUTING in self.parameters

    @cached_property
    def routes(self) -> bool:
        """Return whether subnet-aware routing is on."""
        return self.can_route and self.settings.number(ROUTING, 0) != 0

    @cached_property
    def prefix_length(self) -> int:
        return self.settings.number(PREFIX_LENGTH, 24)

    @cached_property
    def ring_build(self) -> bool:
        return is_ring_build(self.parameters)

    @cached_property
    def skips_trees(self) -> bool:
        """Return whether a ring build has been told not to connect Tree and PAT."""
        if RING_ONLY not in self.parameters:  # the early patches have only the other switch, and take any value for yes
            return SKIP_TREE in self.parameters and SKIP_TREE in self.settings.variables
        return any(self.settings.number(name, 0) for name in (SKIP_TREE, RING_ONLY) if name in self.parameters)

    @property
    def _uses_cumem(self) -> bool:
        """Return whether NCCL allocates with cuMem, as it does by default wherever driver and GPUs allow."""
        setting = self.settings.number("NCCL_CUMEM_ENABLE", -2)
        if setting != -2:
            return setting > 0
        cuda = self.host.known.cuda if self.host.known else None
        if not isinstance(cuda, Cuda):
            return True
        return cuda.version >= 12000 and all(gpu.virtual_memory for gpu in cuda.gpus)

    @cached_property
    def runtime_connect(self) -> bool:
        """Return whether connections wait for the first operation that needs them.

        See init.cc and misc/cudawrap.cc, v2.30.7-1.
        """
        runtime_connect = self.settings.number("NCCL_RUNTIME_CONNECT", 1) != 0
        return self.version >= RUNTIME_CONNECT_SINCE and runtime_connect and self._uses_cumem

    @property
    def offered(self) -> list[RdmaPort]:
        """Return the ports that NCCL_IB_HCA chooses among."""
        return self.hardware.offered

    @cached_property
    def selection(self) -> Selection:
        return Selection(
            names=self.settings.device_filter(),
            by_pci=self.version >= PCI_ORDER_SINCE and self.settings.number("NCCL_IB_DEVICE_PCI_ORDER", 1) != 0,
            gid=GidRule.of(self.settings, self.version),
            partition=PartitionRule.of(self.settings, self.parameters),
        )

    @cached_property
    def port_gids(self) -> tuple[PortGid, ...]:
        """Return the ports that NCCL uses, each with its GID and partition."""
        return self.hardware.port_gids(self.selection)

    @cached_property
    def net_devices(self) -> NetDevices:
        queue_pairs = max(1, self.settings.number("NCCL_IB_QPS_PER_CONNECTION", 1))
        routing_params = RoutingParams(
            most_fused=fusion.most_fused(self.settings, (port_gid.rdma_port for port_gid in self.port_gids)),
            fuses_virtual=self.settings.number("NCCL_IB_MERGE_VFS", 1) != 0,
            port_order=self.version >= PORT_ORDER_SINCE,
            prefix_length=self.prefix_length if self.routes else None,
            queue_pairs=min(queue_pairs, MOST_MODELLED_QUEUE_PAIRS),
            may_cross=self.settings.number("NCCL_CROSS_NIC", 2) != 0,
            keeps_rail=self.keeps_rail,
            gpu_direct=self.gpu_direct,
            pxn=self.pxn,
        )
        return self.hardware.net_devices(self.port_gids, routing_params)

    @property
    def nics(self) -> list[Nic]:
        return self.net_devices.nics

    @property
    def gpu_nics(self) -> list[Nic | None]:
        return self.net_devices.gpu_nics

    @property
    def usable(self) -> list[Nic]:
        return self.net_devices.usable

    @property
    def round_robin(self) -> bool:
        return self.net_devices.round_robin

    @property
    def refuses_gpu_direct(self) -> bool:
        """Return whether NCCL_NET_GDR_LEVEL turns GPUDirect RDMA off."""
        return self.settings.text("NCCL_NET_GDR_LEVEL").upper() in ("0", "LOC")

    @cached_property
    def gpu_direct(self) -> bool | None:
        """Return whether a NIC can reach the memory of a GPU beside it, or None if the facts cannot tell.

        Either nvidia_peermem or DMA-BUF will do (ncclTopoCheckGdr in graph/paths.cc, v2.30.7-1).
        """
        if self.refuses_gpu_direct:
            return False
        ways = [self.host.known.peer_memory if self.host.known else None]
        if self.settings.number("NCCL_DMABUF_ENABLE", 1):
            ways += [gpu.dma_buf for gpu in self.host.gpus]
        if any(ways):
            return True
        return None if None in ways else False

    @property
    def pxn(self) -> bool | None:
        """Return whether PXN is in use, or None if the facts cannot tell.

        With PXN a GPU sends through another GPU's device, over NVLink (ncclTopoComputePaths in graph/paths.cc).
        """
        if self.settings.number("NCCL_PXN_DISABLE", 0) == 1 or self.gpu_direct is False:
            return False
        if self.host.gpus and all(gpu.nvlinks == 0 for gpu in self.host.gpus):
            return False
        tuned = self.settings.text("NCCL_P2P_PXN_LEVEL") or self.settings.text("NCCL_NET_GDR_READ")
        if self.meshed and self.gpu_direct and not tuned:
            return True
        return None

    @cached_property
    def meshed(self) -> bool:
        """Return whether the host has several GPUs, of which every two talk over NVLink."""
        if self.settings.number("NCCL_P2P_DISABLE", 0) or self.settings.text("NCCL_P2P_LEVEL").upper() in ("0", "LOC"):
            return False
        return len(self.host.gpus) > 1 and all(gpu.nvswitch and gpu.nvlinks for gpu in self.host.gpus)

    @cached_property
    def may_split(self) -> bool:
        """Return whether the host's GPUs may talk to each other through their NICs.

        GPUs whose NICs are faster than the way between them count as separate hosts, each on its own rail.
        NCCL_CROSS_NIC has no say in that (ncclTopoCheckNet in graph/paths.cc, v2.30.7-1).
        """
        if len(self.host.gpus) < 2 or self.meshed:
            return False
        if self.settings.number("NCCL_SHM_DISABLE", 0):
            return True
        if self.settings.number(DISABLE_INTRA, 0):
            return False
        port_groups = set()
        for gpu in self.host.gpus:
            if near := frozenset(port_gid for port_gid in self.port_gids if beside(gpu, port_gid.rdma_port)):
                port_groups.add(near)
        return len(port_groups) > 1

    @property
    def keeps_rail(self) -> bool:
        """Return whether a channel enters and leaves the host by the same device.

        With one GPU it does. With several it may not, unless NCCL_CROSS_NIC=0.
        """
        cuda = self.host.known.cuda if self.host.known else None
        if isinstance(cuda, Unreadable):
            one_gpu = len({port_gid.rdma_port.pci_slot for port_gid in self.port_gids}) <= SPARK_SLOTS
        else:
            one_gpu = len(self.host.gpus) <= 1
        return one_gpu or (self.settings.number("NCCL_CROSS_NIC", 2) == 0 and not self.may_split)

    @cached_property
    def plugin_fabric(self) -> str | None:
        """Return "EFA", "Slingshot" or "gIB" where such a plugin is the transport, and none of these rules applies."""
        if self.host.plugin_fabric:
            return self.host.plugin_fabric
        if self.settings.text("NCCL_NET").lower() == "gib" or "/gib/" in self.settings.text("LD_LIBRARY_PATH"):
            return "gIB"
        return None

    @cached_property
    def plugin(self) -> str | None:
        """Return the net plugin that would replace the built-in transport, if any (plugin/net.cc, v2.30.7-1)."""
        files: dict[str, str | None] = {DEFAULT_PLUGIN: None}
        if self.host.known and isinstance(self.host.known.plugins, list):
            files.update((plugin.name, plugin.file) for plugin in self.host.known.plugins)
        for name in plugin_names.wanted(self.settings):
            # A plugin that the user names, and that was not probed, is taken to load.
            if (file := files.get(name, name)) and plugin_names.finds(self.settings, name, file):
                return file
        return None

    @cached_property
    def transport(self) -> Transport:
        """Return the network that NCCL would use, or "none" if the one that NCCL_NET demands is not there."""
        facts, wanted = self.host.known, self.settings.text("NCCL_NET", "any").lower()
        if wanted == "socket":
            return "Socket"
        if not facts or any(isinstance(fact, Unreadable) for fact in (facts.devices, facts.verbs, facts.plugins)):
            return "unknown"
        if self.plugin and wanted != "ib":
            return "plugin"
        if self.port_gids and not self.settings.number("NCCL_IB_DISABLE", 0) and wanted in ("any", "ib"):
            return "IB"
        return "Socket" if wanted == "any" else "none"

    @cached_property
    def unmodelled(self) -> list[str]:
        """Return the reasons, if any, why this host's choice of devices cannot be predicted."""
        names = [name for name in UNMODELLED_SETTINGS if self.settings.text(name, "0") not in ("0", "AUTO")]
        if self.settings.text("NCCL_NET_MERGE_LEVEL") not in ("", "LOC", "PORT"):
            names.append("NCCL_NET_MERGE_LEVEL")
        reasons = [f"{name} is set" for name in names]
        if doubt := doubt_about_rails(self.selection.names, len(self.host.gpus)):
            reasons.append(doubt)
        if self.transport == "plugin" and self.plugin_fabric:
            reasons.append(f"the model of NCCL's own transport does not apply to {self.plugin_fabric}")
        elif self.transport == "plugin":
            reasons.append(f"the net plugin {self.plugin} replaces NCCL's own transport")
        if self.ring_build and (self.routes or self.skips_trees or self.settings.text("NCCL_IB_PEER_HCA")):
            reasons.append("the library is a patched ring build, whose routing differs from NVIDIA's")
        return reasons
