"""What was measured on the wires. It confirms predicted findings, adds its own, and wins where they differ."""

from collections.abc import Iterator

from inspector.checks import observed, paste, speeds
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host, unique
from inspector.checks.links import NETPLAN
from inspector.checks.measured import Link, at_fault, measured
from inspector.checks.mtus import mtu_command, roce_mtu
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.nccl import bootstrap
from inspector.snapshot.wires import Write

# What explains a failed write, by the model's verdict on that path: the likeliest code first, and a fix.
EXPLAINED: dict[Verdict, tuple[tuple[str, ...], str]] = {
    Verdict.EMPTY_GID: (observed.WRONG_GID[:2], "Remove NCCL_IB_GID_INDEX, so that NCCL finds each port's own."),
    Verdict.ROCE_VERSION: (observed.WRONG_GID[:2], "Remove NCCL_IB_GID_INDEX, so that NCCL finds each port's own."),
    Verdict.ADDRESS_FAMILY: (("port-unaddressed", "gid-index", "address-plan"), NETPLAN),
    Verdict.WRONG_PORT: (("cable-mismatch",), NETPLAN),
    Verdict.NO_CABLE: (("cable-mismatch",), NETPLAN),
    Verdict.DUPLICATE_ADDRESS: (("duplicate-address",), NETPLAN),
    Verdict.NO_ROUTE: (("address-plan", "rail-route", "gid-index"), NETPLAN),
    Verdict.BROADCAST_ADDRESS: (("address-plan",), NETPLAN),
    Verdict.NOT_FORWARDED: (("address-plan",), NETPLAN),
    Verdict.ARP_REFUSED: (("subnet-overlap", "address-plan"), NETPLAN),
    Verdict.ARP_FLUX: (("subnet-overlap",), NETPLAN),
    Verdict.LINK_LAYER: (("link-mode",), "Set both ports to one mode with mlxconfig."),
    Verdict.SAME_LID: (("cable-mismatch",), "Take both hosts from one InfiniBand subnet."),
} | dict.fromkeys(
    (Verdict.NO_PARTITION, Verdict.OTHER_PARTITION, Verdict.LIMITED_MEMBERS),
    (("ib-partition",), "Set NCCL_IB_PKEY to the index of a partition in which both ports are full members."),
)
UNEXPLAINED = {
    "open": ("memory-registration", *observed.FAULTS["registration"][1:]),
    "connect": (
        "queue-pair-timeout",
        "A queue pair could not reach its peer, and the hosts' facts do not show why.",
        "Check that the cable joins these two ports, and that a switch has both in one VLAN.",
    ),
    "write": (
        "completion-error",
        "A queue pair came up, but data did not arrive.",
        "Check that the cable joins these two ports, and that a switch passes UDP port 4791 at this MTU.",
    ),
    "compare": (
        "wrong-result",
        "An RDMA write completed, and other bytes arrived than were sent.",
        "Do not use these hosts yet. Look for PCIe, IOMMU and memory errors in the kernel log.",
    ),
}
STOPPED = {"open": "could not be opened", "connect": "did not connect", "write": "connected, but the write failed"}


def with_code(findings: list[Finding], *codes: str) -> Finding | None:
    return next((one for code in codes for one in findings if one.code == code and one.severity != "info"), None)


def confirm(finding: Finding, evidence: list[str], error: bool = True) -> None:
    finding.basis, finding.severity = "observed", "error" if error else finding.severity
    finding.evidence = [line for line in finding.evidence if " would " not in line] + evidence


def untraced(case: Case, links: list[Link]) -> list[Endpoint]:
    """Ports on which no beacon was heard, although one should have been. None crosses a router."""
    fabric = case.fabric
    ends = [end for end in fabric.active if end.roce and fabric.hosts[end.host].wires]
    heard = {end.plug for end in ends for one in fabric.hosts[end.host].heard if end.interface(one.netdev)}
    paired = {end for link in links for end in link.pair if fabric.segment(end).shared}
    return [end for end in ends if end.plug not in heard and (end in paired or not end.addresses)]


def discovery(case: Case, links: list[Link]) -> Iterator[Finding]:
    def why(host: str) -> str:
        own, wires = by_host[host], case.fabric.hosts[host].wires
        off = [one.name for end in own for one in end.interfaces[:1] if not any(":" in a for a in one.addresses)]
        cause = f"IPv6 is off on {listed(off)}" if off else f"nothing was heard on {listed(e.name for e in own)}"
        return (wires and wires.deaf) or cause

    ends = untraced(case, links)
    by_host = grouped((end.host, end) for end in ends)
    if len(hosts := list(by_host)) > 1 or any(end.addresses for end in ends):
        yield Finding(
            code="discovery-filtered",
            severity="info",
            basis="observed",
            hosts=hosts,
            message="Cable discovery got no answer on some ports, so their cabling is taken from the subnets.",
            evidence=capped(per_host(hosts, why), 4),
            fix="To have them traced, give the ports IPv6 link-local addresses, and let UDP ports 61000-64999 in.",
        )


def unreachable(case: Case, findings: list[Finding]) -> None:
    """The model has used the measurement already; this says what was seen, and tells a firewall from a route."""
    finding, gaps = with_code(findings, "bootstrap-interface"), case.now.bootstrap_gaps
    failed = [(a, b, why) for a, b in gaps if (why := bootstrap.dialled(case.fabric, a, b))]
    if not (finding and failed and all(case.now.listeners.values())):
        return
    kept = [line for line in finding.evidence if "NCCL_SOCKET_IFNAME" in line]
    finding.evidence = capped((f"{a.host} cannot reach {b} over TCP: {why}" for a, b, why in failed), 4) + kept
    finding.basis = "observed"
    on_link = all(b.address.ip in a.address.network for a, b, _ in failed)
    if on_link and not any(bootstrap.rdma_port(case.fabric, b.host, b.interface) for _, b, _ in failed):
        common = set.intersection(*({a.host, b.host} for a, b, _ in failed))
        finding.hosts = list(common) if len(common) == 1 else unique(b.host for _, b, _ in failed)
        finding.message = "The ranks share a network, but TCP to a high port does not get through, so init hangs."
        own = [one for a, b, _ in failed for one in (a, b) if one.host in finding.hosts]
        rules = unique(
            paste.command("sudo", "ufw", "allow", "in", "on", one.interface, "from", one.address.network) for one in own
        )
        other = f"\nOr use another network. {finding.fix}" if "Set this" in finding.fix else ""
        finding.fix = "\n".join(
            [f"Let the peers through the firewall of {listed(finding.hosts)}; with ufw:", *rules[:4]]
        )
        finding.fix += other
    if observed.passed(case, "init"):
        finding.severity = "warning"
        finding.evidence.append("The live run passed all the same.")


def losses(link: Link) -> Iterator[str]:
    for source, target, probe in link.probes:
        sender = source.interface(probe.netdev)
        if sender and 0 < probe.largest < sender.mtu:
            yield f"{source} to {target}: packets of more than {probe.largest} bytes are lost; its MTU is {sender.mtu}"


def too_narrow(link: Link) -> bool:
    return link.narrow and roce_mtu(link.path_mtu or 0) < roce_mtu(link.port_mtu or 0)


def mtus(case: Case, links: list[Link], findings: list[Finding]) -> Iterator[Finding]:
    uneven = with_code(findings, "mtu-mismatch")
    seen = capped((line for link in links if link.used and not link.narrow for line in losses(link)), 4)
    if uneven and seen:
        uneven.evidence += seen
        uneven.basis = uneven.basis if case.ranks else "observed"  # a live run has the last word
    if narrow := [link for link in links if link.narrow]:
        breaks = any(too_narrow(link) and link.used and link.outcome != "ok" for link in narrow)
        size = min(link.path_mtu or 0 for link in narrow)
        ends = unique(end for link in narrow for end in link.pair)
        commands = capped(mtu_command(end, size) for end in ends)
        wanted = max(link.port_mtu or 0 for link in narrow)
        yield Finding(
            code="mtu-mismatch",
            severity="error" if breaks else "warning",
            basis="observed",
            hosts=at_fault(narrow, [link for link in links if link.path_mtu]),
            message=f"The path between the ports carries only {size} bytes, less than their MTU"
            + (", so small messages pass while large ones hang." if any(map(too_narrow, narrow)) else "."),
            evidence=capped((line for link in narrow for line in losses(link)), 4),
            fix="\n".join([f"Raise the switch's MTU to {wanted} or more. Or lower the ports':", *commands]),
        )


def failure(link: Link) -> Write | None:
    if link.test and link.test.speed and link.test.speed.stalled:
        return Write("failed", "perftest", "write", f"{link.test.speed.detail}, under load")
    return link.test.write if link.test and link.outcome == "failed" else None


def strays(link: Link) -> list[str]:
    """Where beacons are filtered, this is what shows swapped cables."""
    fabric = link.case.fabric
    return [
        f"packets from {source} for {target} arrive on {other}"
        for source, target, probe in link.probes
        for other in fabric.endpoints[target.host]
        if other.interface(probe.arrived_on) and other.plug != target.plug
    ]


def cause(link: Link, write: Write) -> tuple[tuple[str, ...], str, str]:
    """The codes that would explain it, and a message and a fix for the first."""
    if write.stage in ("connect", "write"):
        if link.predicted in EXPLAINED:
            codes, fix = EXPLAINED[link.predicted]
            return codes, f"A link carries no RDMA: {link.predicted.meaning}.", fix
        if strays(link):
            fix = f"Swap the cables of those two ports, or keep them: {NETPLAN}"
            return ("cable-mismatch",), "The cables do not run where the addresses say.", fix
    code, message, fix = UNEXPLAINED[write.stage or "write"]
    uneven = len({roce_mtu(one.mtu) for end in link.pair for one in end.interfaces[:1]}) > 1
    return (code, *(["mtu-mismatch"] if write.stage == "write" and (uneven or too_narrow(link)) else [])), message, fix


def described(link: Link, write: Write) -> str:
    return f"{' to '.join(map(str, link.lanes))} {STOPPED.get(write.stage or '', 'wrote')}: {write.detail}"


def writes(links: list[Link], findings: list[Finding]) -> Iterator[Finding]:
    failed = {link: write for link in links if (write := failure(link))}
    for (codes, message, fix), own in grouped((cause(*item), item[0]) for item in failed.items()).items():
        lines = [described(link, failed[link]) for link in own]
        evidence = capped(lines, 4) + capped((line for link in own for line in strays(link)), 4)
        error = any(link.used for link in own)
        if finding := with_code(findings, *codes[::-1] if "mtu-mismatch" in codes else codes):
            confirm(finding, evidence, error)
        else:
            hosts = at_fault(own, [link for link in links if link.outcome != "not-done"])
            finding = observed.error(codes[0], hosts, message, evidence, fix)
            finding.severity = "error" if error else "warning"
            yield finding


def weigh(case: Case, findings: list[Finding]) -> list[Finding]:
    """Updates the predicted `findings`, and returns those that only a measurement could show."""
    links = measured(case)
    added = list(mtus(case, links, findings))
    for finding in writes(links, known := [*added, *findings]):
        known.append(finding)
        added.append(finding)
    return [*added, *speeds.slow(case, links), *speeds.errors(case, links), *discovery(case, links)]


def check(case: Case, findings: list[Finding]) -> list[Finding]:
    if not any(host.wires for host in case.hosts):
        return []
    unreachable(case, findings)
    return weigh(case, findings) if case.uses_fabric else []
