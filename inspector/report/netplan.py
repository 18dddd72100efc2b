"""Each host's netplan file, and what to know before applying it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import PackageLoader

from inspector.checks.case import Case
from inspector.checks.finding import Gap, listed, unique
from inspector.checks.link_verdict import Judgement
from inspector.checks.links import netdev
from inspector.checks.wires import untraced
from inspector.fabric import addressing
from inspector.fabric.ports import Endpoint
from inspector.nccl.ports import admitted
from inspector.report.formats import templates

PATH = "/etc/netplan/60-nccl-fabric.yaml"
# What new addresses do not mend, or what keeps the plan from being whole.
STANDING = ("host-unreachable", "no-rdma-device", "discovery-filtered")
OPEN_RING = ("port-down", "no-cable")


@dataclass
class Netplan:
    files: dict[str, str]  # by host
    notes: list[str]


def yaml_key(name: str) -> str:
    """Return the name, quoted unless it is of the usual kind, which YAML cannot take for a number or a truth value."""
    return name if re.fullmatch(r"[a-zA-Z][\w.-]*\d\w*", name, re.ASCII) else json.dumps(name)


def obstacles(judgement: Judgement) -> Iterator[Gap]:
    """Yield why the cabling is not known well enough. A plan for a guessed one would be worse than none."""
    case = judgement.case
    fabric = case.fabric
    if unread := [host for host in fabric.hosts if not fabric.readable(host)]:
        yield Gap(unread, "its ports and routes are not known, and the plan must suit every host; mend that first")
        return
    doubtful = [port for port in fabric.active if port.roce and not fabric.segment(port).certain]
    if not doubtful and not case.shape.kind:
        doubtful = [port for port in untraced(case, judgement.links) if not fabric.segment(port).shared]
    if doubtful:
        reason = "the cables were not traced, and the addresses do not tell them"
        hosts = unique(port.host for port in doubtful)
        yield Gap(hosts, f"{reason}; `inspect explain discovery-filtered` says what to do")


def carries_login(case: Case, port: Endpoint) -> bool:
    return any(str(address.ip) == case.fabric.hosts[port.host].address for address in port.addresses)


def notes(case: Case, plan: addressing.Plan, mtu_given: bool, path_mtu: int | None) -> Iterator[str]:
    """Yield what to know before applying the plan. `path_mtu` is the least that a path was found to be limited to."""
    changed = [port for port, address in plan.addresses.items() if address not in port.addresses]
    if len(changed) < len(plan.addresses):
        yield f"{len(plan.addresses) - len(changed)} of {len(plan.addresses)} ports keep their addresses."
    if logins := [port for port in changed if carries_login(case, port)]:
        yield f"You log in through {listed(logins)}: this changes that address, and drops the connection."
    if plan.left:
        yield f"Bonds, VLANs and routed ports are left as they are: {listed(plan.left)}."
    if peerless := [port for port in case.fabric.active if port.roce and not case.fabric.segment(port).shared]:
        yield f"No peer was found for {listed(peerless)}, so the plan leaves them out."
    if path_mtu and plan.mtu > path_mtu:
        yield f"A path carries only {path_mtu} bytes: raise the switch's MTU before you apply this."
    elif plan.mtu <= 1500 and not (mtu_given or path_mtu):
        yield "With --mtu 9000 RoCE is about 5% faster; a switch must allow it."


def files_by_host(case: Case, plan: addressing.Plan, only: str | None) -> dict[str, str]:
    environment = templates()
    environment.loader = PackageLoader("inspector", "templates")
    environment.filters["key"] = yaml_key
    template = environment.get_template("netplan.j2")
    files = {}
    for host, host_ports in case.fabric.endpoints.items():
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


def make(judgement: Judgement, mtu: int | None, only: str | None = None) -> Netplan | None:
    """Return the plan, and narrow the judgement to what bears on it. If there is none, the gaps say why."""
    case = judgement.case
    standing = STANDING if case.shape.closed else STANDING + OPEN_RING
    judgement.findings = [finding for finding in judgement.findings if finding.code in standing]
    judgement.gaps, judgement.differences = list(obstacles(judgement)), []
    if judgement.gaps:
        return None
    # With many GPUs, a port that the device list leaves out is usually meant for storage.
    wanted = {port for port in case.fabric.active if case.now.one_gpu_each or admitted(case.now.nodes[port.host], port)}
    path_mtu = min((link.path_mtu for link in judgement.links if link.narrow and link.path_mtu), default=None)
    try:
        plan = addressing.plan(case.fabric, wanted, mtu, path_mtu)
    except addressing.NoPlan as error:
        judgement.gaps = [Gap([], str(error))]
        return None
    files = files_by_host(case, plan, only)
    if not files:
        judgement.gaps = [Gap([str(only)], "it has no port that the plan covers")]
        return None
    return Netplan(files, list(notes(case, plan, mtu is not None, path_mtu)))
