"""Ports that will carry less than they could, as far as the facts show without a measurement."""

from collections.abc import Iterator

from inspector.checks.addresses import mismatches
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host, unique
from inspector.checks.links import bare
from inspector.checks.remedies import instructions
from inspector.fabric.speed import SLOW_OF_LIMIT, limit, pcie_rate
from inspector.nccl.changes import applied
from inspector.nccl.node import Node
from inspector.nccl.search import lanes_in_use
from inspector.snapshot.wires import Pcie

BOOT_SECONDS = 300
SLOWEST_SPARK_GIGABITS = 100  # its ports do 200, and many a switch for them 100
ALL_GIDS = "NCCL_IB_EXTENDED_IPV4_GIDS"


def idle_ports(case: Case) -> Iterator[Finding]:
    if not case.now.one_gpu_each or any(node.unmodelled for node in case.now.known):
        return
    if (
        case.defects
        or case.foreign
        or case.model.auxiliary
        or not all(n.takes_turns or not any(n.homes) for n in case.now.known)
    ):
        return  # other ports are not meant for this GPU
    nearest, widest = case.solutions.nearest, case.solutions.widest
    if nearest.prediction.carries("all_reduce") != "connects" or any(change.narrows for change in nearest.changes):
        return  # a fix that gives up ports already says so
    used, usable = ({lane.endpoint for lane in lanes_in_use(one.prediction)} for one in (nearest, widest))
    if len(usable) > len(used):
        idle = [end for end in case.fabric.active if end in usable and end not in used]
        fix = instructions(case, applied(widest.base, widest.changes).edits)
    else:
        plugs, slots = {end.plug for end in used}, {(end.plug, end.pci_slot) for end in used}
        idle = [end for end in case.fabric.active if end.plug in plugs and (end.plug, end.pci_slot) not in slots]
        idle = [] if bare(case.fabric.active) or mismatches(case) else idle  # they have findings of their own
        fix = "Give each PCI half of a cable an address in a subnet of its own."
    if idle:
        names = grouped((end.host, end.name) for end in idle)
        hosts = list(names)
        yield Finding(
            code="half-bandwidth",
            severity="warning",
            hosts=hosts,
            message=f"NCCL would use only {len(used)} of {len(used) + len(idle)} cabled ports, at a cost in speed.",
            evidence=capped(per_host(hosts, lambda host: f"{listed(names[host])} would stay idle")),
            fix=fix,
        )


def two_advertised(case: Case) -> Iterator[Finding]:
    builds = (node for node in case.now.known if node.ring_build and node.routes and len(node.lanes) > 2)
    if hosts := [n.name for n in builds if not (ALL_GIDS in n.parameters and n.settings.number(ALL_GIDS, 0))]:
        able = all(ALL_GIDS in case.now.nodes[host].parameters for host in hosts)
        yield Finding(
            code="half-bandwidth",
            severity="warning",
            hosts=hosts,
            message=f"The ring build on {listed(hosts)} is given more than two ports. Most such builds advertise only "
            "two, and then leave the others idle or refuse to start.",
            fix=f"Set this on every host:\n  {ALL_GIDS}=1"
            if able
            else "Use a build for four ports, or NVIDIA's 2.30.7 or later with the block from `inspect env`.",
        )


def sparks(case: Case) -> list[Node]:
    return [node for node in case.now.known if any("GB10" in gpu.name for gpu in node.host.gpus)]


def low_rate(case: Case) -> Iterator[Finding]:
    """Both ends of a cable agree on a rate, so on a pair no host is the odd one."""
    ends = [lane.endpoint for node in sparks(case) for lane in node.lanes]
    if ends and len({end.speed for end in ends}) == 1 and 0 < ends[0].speed < SLOWEST_SPARK_GIGABITS:
        yield Finding(
            code="slow-link",
            severity="warning",
            hosts=unique(end.host for end in ends),
            message=f"The ports run at {ends[0].speed:g} Gb/s, where a DGX Spark's can do 200.",
            evidence=capped(f"{end} is at {end.port.rate}" for end in ends),
            fix="Use a QSFP cable that is rated for 200 Gb/s, and check a switch port's speed with `ethtool NETDEV`.",
        )


def narrow_slots(case: Case) -> Iterator[Finding]:
    """Where only some are so, `outliers` names them."""
    spare = case.model.auxiliary
    ends = [lane.endpoint for node in case.now.known for lane in node.lanes if lane.endpoint not in spare]
    trained = {(end.device.trained_speed, end.device.trained_width) for end in ends}
    if len(trained) == 1 and (rate := pcie_rate(link := Pcie(*trained.pop()))):
        most = min(limit(case.fabric, end) or 0 for end in ends)
        if rate < SLOW_OF_LIMIT * most:
            yield Finding(
                code="slow-link",
                severity="warning",
                hosts=unique(end.host for end in ends),
                message=f"Every NIC's PCIe link carries {rate:.0f} Gb/s, where the NIC could do {most:.0f}.",
                evidence=[f"they trained to {link.speed} x{link.width}"],
                fix="Compare LnkSta with LnkCap in `sudo lspci -vv`. Power-cycle the hosts; if the links train low "
                "again, check the slots' width and generation in the firmware's settings.",
            )


def hot_plugged(case: Case) -> Iterator[Finding]:
    """A DGX Spark's NIC joins the PCI bus when the first cable is plugged in."""
    times = {n.name: max((lane.endpoint.device.appeared or 0 for lane in n.lanes), default=0) for n in sparks(case)}
    if (late := [host for host, seconds in times.items() if seconds > BOOT_SECONDS]) and not case.run.bench:
        yield Finding(
            code="slow-link",
            severity="warning",
            hosts=late,
            message=f"The cable of {listed(late)} seems to have been plugged in after boot, which can leave a DGX "
            "Spark near 13 Gb/s with every status healthy.",
            evidence=capped(per_host(late, lambda host: f"the NIC appeared {times[host] // 60} minutes after boot")),
            fix="Measure it with `inspect links`, or reboot both ends with the cables in.",
        )


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric:
        # A measurement has the last word on a link, but for its port rate, which is the limit that it is held to.
        timed = any(test.speed and test.speed.slower for host in case.hosts if host.wires for test in host.wires.tests)
        for subject in (idle_ports, two_advertised, low_rate, *(() if timed else (narrow_slots, hot_plugged))):
            yield from subject(case)
