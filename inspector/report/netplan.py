"""Each host's netplan file, and what to know before applying it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from jinja2 import FileSystemLoader

from inspector.checks.common.measured import measured_links, untraced_ports
from inspector.checks.common.ports import netdev
from inspector.checks.context import Context
from inspector.checks.diagnostic import Unknown
from inspector.model.fabric import addressing
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl.ports import admitted
from inspector.report.formats import templates
from inspector.resources import TEMPLATES
from inspector.wording import listed, unique

PATH = "/etc/netplan/60-nccl-fabric.yaml"


@dataclass
class Netplan:
    files: dict[str, str] = field(default_factory=dict)  # by host
    notes: list[str] = field(default_factory=list)
    obstacles: list[Unknown] = field(default_factory=list)  # why there are no files


def yaml_key(name: str) -> str:
    """Return the name, quoted unless it is of the usual kind, which YAML cannot take for a number or a truth value."""
    return name if re.fullmatch(r"[a-zA-Z][\w.-]*\d\w*", name, re.ASCII) else json.dumps(name)


def obstacles(context: Context) -> Iterator[Unknown]:
    """Yield why the cabling is not known well enough. A plan for a guessed one would be worse than none."""
    fabric = context.fabric
    if unread := [host for host in fabric.hosts if not fabric.readable(host)]:
        yield Unknown(unread, "its ports and routes are not known, and the plan must suit every host; mend that first")
        return
    doubtful = [port for port in fabric.active if port.roce and not fabric.segment(port).certain]
    if not doubtful and not context.topology.kind:
        doubtful = [port for port in untraced_ports(context) if not fabric.segment(port).shared]
    if doubtful:
        reason = "the cables were not traced, and the addresses do not tell them"
        hosts = unique(port.host for port in doubtful)
        yield Unknown(hosts, f"{reason}; `inspect explain discovery-filtered` says what to do")


def carries_login(context: Context, port: RdmaPort) -> bool:
    return any(str(address.ip) == context.fabric.hosts[port.host].address for address in port.addresses)


def notes(context: Context, plan: addressing.Plan, mtu_given: bool, path_mtu: int | None) -> Iterator[str]:
    """Yield what to know before applying the plan. `path_mtu` is the least that a path was found to be limited to."""
    changed = [port for port, address in plan.addresses.items() if address not in port.addresses]
    if len(changed) < len(plan.addresses):
        yield f"{len(plan.addresses) - len(changed)} of {len(plan.addresses)} ports keep their addresses."
    if logins := [port for port in changed if carries_login(context, port)]:
        yield f"You log in through {listed(logins)}: this changes that address, and drops the connection."
    if plan.left:
        yield f"Bonds, VLANs and routed ports are left as they are: {listed(plan.left)}."
    if peerless := [port for port in context.fabric.active if port.roce and not context.fabric.segment(port).shared]:
        yield f"No peer was found for {listed(peerless)}, so the plan leaves them out."
    if path_mtu and plan.mtu > path_mtu:
        yield f"A path carries only {path_mtu} bytes: raise the switch's MTU before you apply this."
    elif plan.mtu <= 1500 and not (mtu_given or path_mtu):
        yield "With --mtu 9000 RoCE is about 5% faster; a switch must allow it."


def files_by_host(context: Context, plan: addressing.Plan, only: str | None) -> dict[str, str]:
    environment = templates()
    environment.loader = FileSystemLoader(TEMPLATES)
    environment.filters["key"] = yaml_key
    template = environment.get_template("netplan.j2")
    files = {}
    for host, host_ports in context.fabric.rdma_ports.items():
        ports = [
            {
                "netdev": netdev(port),
                "address": plan.addresses[port],
                "peers": listed((f"{peer.host} {netdev(peer)}" for peer in plan.peers[port]), 2),
            }
            for port in host_ports
            if port in plan.addresses
        ]
        if ports and only in (None, host):
            files[host] = template.render(host=host, path=PATH, ports=ports, mtu=plan.mtu)
    return files


def make(context: Context, mtu: int | None, only: str | None = None) -> Netplan:
    if found := list(obstacles(context)):
        return Netplan(obstacles=found)
    # With many GPUs, a port that the device list leaves out is usually meant for storage.
    prediction = context.prediction
    wanted = {
        port for port in context.fabric.active if prediction.one_gpu_each or admitted(prediction.nodes[port.host], port)
    }
    path_mtu = min((link.path_mtu for link in measured_links(context) if link.narrow and link.path_mtu), default=None)
    try:
        plan = addressing.plan(context.fabric, wanted, mtu, path_mtu)
    except addressing.NoPlan as error:
        return Netplan(obstacles=[Unknown([], str(error))])
    files = files_by_host(context, plan, only)
    if not files:
        return Netplan(obstacles=[Unknown([str(only)], "it has no port that the plan covers")])
    return Netplan(files, list(notes(context, plan, mtu is not None, path_mtu)))
