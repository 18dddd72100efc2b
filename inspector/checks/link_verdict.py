"""The verdict on the links alone. It needs no GPU and no NCCL, and a test that was not done never passes."""

from collections.abc import Iterator
from dataclasses import dataclass

from inspector.checks import wires
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap, capped, grouped, listed, unique
from inspector.checks.hosts import left_alone
from inspector.checks.measured import Link, measured
from inspector.checks.verdict import Verdict, arranged, decide, predicted
from inspector.fabric.links import subnet_groups
from inspector.live.wires import callees
from inspector.nccl import bootstrap
from inspector.nccl.ports import admitted
from inspector.snapshot.run import Run

CODES = (
    "host-unreachable", "no-rdma-device", "no-verbs-library", "memory-registration", "bootstrap-interface",
    "port-down", "port-unaddressed", "duplicate-address", "subnet-overlap", "address-plan", "gid-index",
    "link-mode", "ib-partition", "rail-route",
    "mtu-mismatch", "cable-mismatch", "discovery-filtered", "slow-link", "link-errors",
    "queue-pair-timeout", "completion-error", "wrong-result",
)  # fmt: skip
MISSING = {"down": "port-down", "mode": "link-mode", "absent": "no-rdma-device", "closed": "no-rdma-device"}


@dataclass
class Judgement:
    case: Case
    links: list[Link]
    findings: list[Finding]
    gaps: list[Gap]
    differences: list[str]
    beyond: list[str]  # the codes of errors that sound links do not mend

    @property
    def verdict(self) -> Verdict:
        blocked = any(one.code in ("host-unreachable", "gpu-busy") for one in self.findings)
        return decide(self.findings, blocked or bool(self.gaps))


def is_dead(case: Case) -> bool:
    """Ports that NCCL may use share a subnet, and one of them is down."""
    ends = (end for node in case.now.known for end in node.endpoints if admitted(node, end))
    groups = ([end for end, _ in group] for group in subnet_groups(ends))
    return any(len({end.host for end in own}) > 1 and not all(end.active for end in own) for own in groups)


def busy(case: Case) -> Iterator[Finding]:
    reasons = {host.name: listed(host.wires.busy) for host in case.hosts if host.wires and host.wires.busy}
    return left_alone(reasons, "The links were not tested with RDMA")


def uneven_gids(case: Case, links: list[Link]) -> Iterator[Finding]:
    lanes = unique(lane for link in links if link.used for lane in link.lanes if lane.endpoint.addresses)
    indexes = grouped((lane.index, lane.endpoint) for lane in lanes if lane.endpoint.roce)
    if len(indexes) > 1:
        usual = max(indexes, key=lambda index: (len(indexes[index]), -index))
        yield Finding(
            code="gid-index",
            severity="info",
            hosts=unique(end.host for index, ends in indexes.items() if index != usual for end in ends),
            message="The ports' addresses are at different GID indexes, so no one NCCL_IB_GID_INDEX suits them all.",
            evidence=capped(f"index {index} on {listed(ends, 4)}" for index, ends in sorted(indexes.items())),
            fix="Leave NCCL_IB_GID_INDEX out of your recipe; NCCL 2.21 and later find each port's own.",
        )


def overrule(links: list[Link], findings: list[Finding]) -> list[str]:
    """A finding is only a warning once every link that it was to break has carried data."""
    doomed = [link for link in links if link.predicted.status == "fails"]
    for finding in findings:
        own = [link for link in doomed if finding.code in wires.EXPLAINED.get(link.predicted, ((), ""))[0]]
        if finding.severity == "error" and own and all(k.outcome == "ok" and not wires.failure(k) for k in own):
            finding.severity = "warning"
            finding.evidence.append("The RDMA writes passed all the same.")
    return capped(f"{link.pair} was predicted to carry no RDMA, and did." for link in doomed if link.outcome == "ok")


def undone(link: Link, speed: bool) -> Iterator[str]:
    test, hosts = link.test, (link.case.fabric.hosts[host] for host in link.pair.hosts)
    answered = len(link.probes) > 1 and all(probe.largest for _, _, probe in link.probes)
    if test and link.pair.first.roce and not (answered or wires.failure(link)):
        yield "the path MTU was not measured in both directions: no UDP probe was answered; let ports 61000-64999 in"
    if test is None:
        if not any(host.wires and host.wires.busy for host in hosts):
            yield "this run holds no RDMA test with these GIDs; run `inspect links` on the hosts"
        return
    if test.write.outcome == "not-done":
        yield f"the RDMA write was not done: {test.write.detail}"
    if speed and not wires.failure(link) and (test.speed is None or test.speed.detail):
        yield f"the speed was not measured: {test.speed.detail if test.speed else 'this run left it out'}"


def untried(case: Case) -> list[str]:
    """The hosts whose bootstrap address was not called by all that were to call it."""
    listeners = [one for one in case.now.listeners.values() if one]
    ways = ((a, listeners[to]) for at, a in enumerate(listeners) for to in callees(at, len(listeners)) if to != at)
    return unique(b.host for a, b in ways if bootstrap.dialled(case.fabric, a, b) is None)


def gaps(case: Case, links: list[Link], speed: bool) -> Iterator[Gap]:
    reasons = [(reason, host) for link in links for reason in undone(link, speed) for host in link.pair.hosts]
    linked, everyone = {host for link in links for host in link.pair.hosts}, len(case.known) == len(case.hosts)
    for host, _ in case.known:
        if not case.fabric.readable(host.name):
            reasons.append(
                ("its RDMA devices or its addresses could not be read; `inspect cluster` says why", host.name)
            )
        elif everyone and host.name not in linked:
            reasons.append(
                ("no link to another of these hosts was found; check its cable, and list its peer", host.name)
            )
    paired = {end for link in links for end in link.pair}
    unknown = [end for end in wires.untraced(case, links) if end not in paired and everyone]
    for name, ends in grouped((e.host, e.name) for e in unknown if admitted(case.now.nodes[e.host], e)).items():
        reason = f"neither a beacon nor an address tells what is cabled to {listed(ends)}"
        reasons.append((f"{reason}; give each an address, or leave it out of NCCL_IB_HCA", name))
    if case.now.bootstraps:
        reason = "TCP to its bootstrap address was not tried; run `inspect links` on the hosts"
        reasons += [(reason, host) for host in untried(case)]
    for reason, hosts in grouped(reasons).items():
        yield Gap(unique(hosts), reason)


def judge(run: Run, speed: bool = True) -> Judgement:
    case = Case(Run(run.snapshot))
    case.uses_fabric = True  # the wires are asked about even where NCCL is told to use TCP
    links, everything = measured(case), predicted(case)
    findings = [one for one in everything if one.code in CODES or (one.code == "no-cable" and not case.shape.closed)]
    # NCCL may work round a link that is missing, but here the links are the question.
    missing = {MISSING.get(one.kind) for one in case.defects if case.fabric.segment(one.fellow).shared}
    for finding in findings:
        if finding.code in missing or (finding.code == "port-down" and is_dead(case)):
            finding.severity = "error"
    differences = overrule(links, findings)
    findings += [*busy(case), *(() if wires.with_code(findings, "gid-index") else uneven_gids(case, links))]
    findings = arranged(case, findings)
    beyond = unique(one.code for one in everything if one.severity == "error" and one not in findings)
    return Judgement(case, links, findings, list(gaps(case, links, speed)), differences, beyond)
