"""The settings that sparkrun works out on each host (orchestration/infiniband.py and scripts/ib_detect.sh, 0.4.2).

A recipe's `env` and a cluster's win over them, and nothing can unset one.
"""

from dataclasses import replace

from inspector.facts.addresses import ip_address
from inspector.facts.snapshot import Host, Port, Snapshot
from inspector.inputs.inventory import SPARKRUN, SPARKRUN_RING, Variable
from inspector.model.fabric.topology import Topology
from inspector.model.nccl.block import NEUTRAL, Block, Line

ALWAYS = {"NCCL_IGNORE_CPU_AFFINITY": "1", "NCCL_NET": "IB", "NCCL_IB_DISABLE": "0", "NCCL_CROSS_NIC": "1"}
FUSION = "NCCL_IB_MERGE_NICS"


def active_ports(host: Host) -> list[Port]:
    """Return port 1 of each device where that is active, in the order of the devices' names."""
    devices = sorted(host.devices, key=lambda device: device.name)
    return [port for device in devices for port in device.ports if port.number == 1 and "ACTIVE" in port.state.upper()]


def gid_index(port: Port) -> int:
    gids = port.gids if isinstance(port.gids, list) else []
    return min((gid.index for gid in gids if gid.version == 2 and ip_address(gid.address).version == 4), default=-1)


def detected(host: Host, is_ring: bool) -> dict[str, str]:
    """Return what sparkrun sets on a host. Its list of devices is left out: it has all that NCCL would take."""
    ports = active_ports(host)
    if not ports or not host.network:
        return {}
    settings = dict(ALWAYS)
    if not is_ring:
        settings["NCCL_IB_GID_INDEX"] = str(gid_index(ports[0]))
    of_ports = [port.netdev for port in ports if port.netdev]
    default_routes = sorted(
        (route for route in host.network.routes if route.destination == "0.0.0.0/0" and route.interface),
        key=lambda route: route.metric,
    )
    if default_routes and (management := default_routes[0].interface):
        settings["GLOO_SOCKET_IFNAME"] = management
        settings["NCCL_SOCKET_IFNAME"] = ",".join(dict.fromkeys([management, *of_ports]))
    return settings


def is_launcher(snapshot: Snapshot) -> bool:
    return any(variable.origin == SPARKRUN for host in snapshot.hosts for variable in host.env.values())


def with_settings(snapshot: Snapshot, of_runtime: dict[str, str]) -> Snapshot:
    """Return the hosts with what sparkrun adds, which includes `of_runtime`, the settings for the recipe's engine."""
    hosts = []
    for host in snapshot.hosts:
        is_ring = any(name in SPARKRUN_RING and variable.origin == SPARKRUN for name, variable in host.env.items())
        added = {name: Variable(value, SPARKRUN) for name, value in (detected(host, is_ring) | of_runtime).items()}
        hosts.append(host.changed(added | host.env))
    return Snapshot(hosts)


def may_turn_fusion_off(snapshot: Snapshot, topology: Topology) -> bool:
    """Return whether the cabling is one for `topology: ring`, and it is not known if sparkrun's cluster has that."""
    is_switchless = topology.kind in ("mesh", "ring", "chain") and len(snapshot.hosts) > 2
    return is_switchless and is_launcher(snapshot) and not any(FUSION in host.env for host in snapshot.hosts)


def overruling(block: Block, snapshot: Snapshot, topology: Topology) -> Block:
    """Return the block with NCCL's default in place of each removal, which under sparkrun would have no effect."""
    if not is_launcher(snapshot):
        return block
    hosts = snapshot.hosts
    may_be_set = {FUSION, "NCCL_CUMEM_ENABLE", "NCCL_IB_GID_INDEX", "NCCL_SOCKET_IFNAME", *ALWAYS}
    may_be_set |= {name for host in hosts for name, variable in host.env.items() if variable.origin == SPARKRUN}
    names = [name for name in block.unset_names if name in may_be_set and name in NEUTRAL]
    is_fusion_set = any(line.name == FUSION for host in hosts for line in block.lines(host.name))
    if may_turn_fusion_off(snapshot, topology) and not is_fusion_set:
        names.append(FUSION)
    lines = [Line(name, NEUTRAL[name], "NCCL's default, to overrule what sparkrun sets") for name in names]
    return replace(
        block, common=[*block.common, *lines], unset=[line for line in block.unset if line.name not in names]
    )
