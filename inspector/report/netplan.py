"""Each host's netplan file, and what to know before applying it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import PackageLoader

from inspector.checks.finding import Gap, listed, unique
from inspector.checks.link_verdict import Judgement
from inspector.checks.links import netdev
from inspector.checks.wires import untraced
from inspector.fabric import addressing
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


def key(name: str) -> str:
    return name if re.fullmatch(r"[a-zA-Z][\w.-]*\d\w*", name, re.ASCII) else json.dumps(name)


def obstacles(judgement: Judgement) -> Iterator[Gap]:
    """A plan for a guessed cabling would be worse than none."""
    case = judgement.case
    if unread := [host for host in case.fabric.hosts if not case.fabric.readable(host)]:
        yield Gap(unread, "its ports and routes are not known, and the plan must suit every host; mend that first")
        return
    doubtful = [end for end in case.fabric.active if end.roce and not case.fabric.segment(end).certain]
    silent = [end for end in untraced(case, judgement.links) if not case.fabric.segment(end).shared]
    if ends := doubtful or (silent if not case.shape.kind else []):
        reason = "the cables were not traced, and the addresses do not tell them"
        yield Gap(unique(end.host for end in ends), f"{reason}; `inspect explain discovery-filtered` says what to do")


def notes(judgement: Judgement, plan: addressing.Plan, chosen_mtu: bool, carried: int | None) -> Iterator[str]:
    case = judgement.case
    changed = [end for end, address in plan.addresses.items() if address not in end.addresses]
    if len(changed) < len(plan.addresses):
        yield f"{len(plan.addresses) - len(changed)} of {len(plan.addresses)} ports keep their addresses."
    logins = [end for end in changed if case.fabric.hosts[end.host].address in (str(a.ip) for a in end.addresses)]
    if logins:
        yield f"You log in through {listed(logins)}: this changes that address, and drops the connection."
    if plan.left:
        yield f"Bonds, VLANs and routed ports are left as they are: {listed(plan.left)}."
    if lonely := [end for end in case.fabric.active if end.roce and not case.fabric.segment(end).shared]:
        yield f"No peer was found for {listed(lonely)}, so the plan leaves them out."
    if carried and plan.mtu > carried:
        yield f"A path carries only {carried} bytes: raise the switch's MTU before you apply this."
    elif plan.mtu <= 1500 and not (chosen_mtu or carried):
        yield "With --mtu 9000 RoCE is about 5% faster; a switch must allow it."


def make(judgement: Judgement, mtu: int | None, only: str | None = None) -> Netplan | None:
    """Narrows the judgement to the plan: its gaps say why there is none."""
    case = judgement.case
    standing = (*STANDING, *(() if case.shape.closed else OPEN_RING))
    judgement.findings = [one for one in judgement.findings if one.code in standing]
    judgement.gaps, judgement.differences = list(obstacles(judgement)), []
    if judgement.gaps:
        return None
    # With many GPUs, a port that the device list leaves out is usually meant for storage.
    wanted = {end for end in case.fabric.active if case.now.one_gpu_each or admitted(case.now.nodes[end.host], end)}
    carried = min((link.path_mtu for link in judgement.links if link.narrow and link.path_mtu), default=None)
    try:
        plan = addressing.plan(case.fabric, wanted, mtu, carried)
    except addressing.NoPlan as error:
        judgement.gaps = [Gap([], str(error))]
        return None
    environment = templates()
    environment.loader = PackageLoader("inspector", "templates")
    environment.filters["key"] = key
    files = {}
    for host, ends in case.fabric.endpoints.items():
        ports = [
            {
                "netdev": netdev(end),
                "address": plan.addresses[end],
                "peers": listed((f"{peer.host} {netdev(peer)}" for peer in plan.peers[end]), 2),
            }
            for end in ends
            if end in plan.addresses
        ]
        if ports and only in (None, host):
            files[host] = environment.get_template("netplan.j2").render(host=host, path=PATH, ports=ports, mtu=plan.mtu)
    if not files:
        judgement.gaps = [Gap([str(only)], "it has no port that the plan covers")]
        return None
    return Netplan(files, list(notes(judgement, plan, mtu is not None, carried)))
