"""Runs every check, and decides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inspector.checks import (
    addresses,
    affinity,
    bandwidth,
    bootstrap,
    cabling,
    containers,
    diagnostics,
    engines,
    gloo,
    hosts,
    job,
    library,
    links,
    lossless,
    memory,
    mtus,
    observed,
    outliers,
    plugins,
    rails,
    routing,
    settings,
    shadows,
    wires,
)
from inspector.checks.case import Case
from inspector.checks.finding import SEVERITIES, Finding, Gap, grouped, listed, unique
from inspector.checks.remedies import blamed, examples, troubled
from inspector.fabric.paths import Verdict as PathVerdict

Verdict = Literal["ready", "not-ready", "unknown"]
EXIT_STATUS: dict[Verdict, int] = {"ready": 0, "not-ready": 1, "unknown": 3}

# In the order in which faults are best mended.
OF_HOSTS = (containers, hosts, memory, library, plugins, shadows)
OF_SPEED = (bandwidth, affinity, lossless, outliers)
SUBJECTS = (*OF_HOSTS, bootstrap, rails, routing, cabling, links, mtus, addresses, settings, engines, *OF_SPEED)
ONE_PER_CODE = ("port-down", "port-unaddressed", "duplicate-address", "subnet-overlap")


@dataclass
class Judgement:
    verdict: Verdict
    findings: list[Finding]
    gaps: list[Gap]
    differences: list[str]


def predicted(case: Case) -> list[Finding]:
    findings = [
        finding for subject in (OF_HOSTS if containers.cut_off(case) else SUBJECTS) for finding in subject.check(case)
    ]
    # `links` sees a fault and `routing` or `cabling` its effect, and that is still one cause.
    for code in ONE_PER_CODE:
        twins = [one for one in findings if one.code == code]
        kept = min(
            twins,
            key=lambda one: (SEVERITIES.index(one.severity), code == "duplicate-address" and one is twins[0]),
            default=None,
        )
        findings = [one for one in findings if one.code != code or one is kept]
    # `addresses` has several causes under one code, and `routing` or `cabling` may have said one already.
    said: dict[object, Finding] = {}
    for one in findings:
        said.setdefault(one.message if one.code == "address-plan" else id(one), one)
    findings = list(said.values())
    # Where the device list is at fault, one finding's fix is enough.
    if len(lists := [one for one in findings if one.code in ("hca-selection", "gpu-nic-affinity")]) > 1:
        extra = [one for one in lists[1:] if one.severity != "error"]
        findings = [one for one in findings if not any(one is other for other in extra)]
    failing = [name for name in case.required if case.now.operations[name] == "fails"]
    if failing and not any(one.severity == "error" for one in findings):
        faults = list(troubled(case.now.all_uses(case.required)))
        findings.append(
            Finding(
                code="no-cable",
                severity="error",
                hosts=blamed(case.now, (use.hop.hosts for use, _, _ in faults)),
                message=f"{listed(failing)} would join hosts that have no working link.",
                evidence=examples(faults),
                fix="List the hosts in the order of their cables, and set NCCL_ALGO=Ring on a ring of four or more.",
            )
        )
    return findings + wires.check(case, findings)


def doubts(case: Case, known_gaps: bool) -> Iterator[Gap]:
    """What neither the model nor the live run could settle."""
    open_ones = tuple(n for n in case.required if case.now.operations[n] == "depends" and not observed.passed(case, n))
    reasons = []
    for use, _, verdict in troubled(case.now.all_uses(open_ones), "depends") if open_ones else ():
        if verdict is PathVerdict.UNMODELLED:
            reasons += [(reason, (name, name)) for name in use.hop.hosts for reason in case.now.nodes[name].unmodelled]
        elif verdict.status == "fails":
            reasons.append((f"NCCL might make a connection on which {verdict.meaning}", use.hop.hosts))
        elif verdict is not PathVerdict.UNREADABLE:
            reasons.append((verdict.meaning, use.hop.hosts))
    for reason, pairs in grouped(reasons).items() if not case.ranks else ():
        yield Gap(blamed(case.now, pairs), f"{reason}; a live run settles it")
    if open_ones and not (reasons or known_gaps):
        yield Gap([], f"{listed(open_ones)} could not be predicted; a live run settles it")


def runner_gaps(case: Case) -> Iterator[Gap]:
    obstacles = case.run.live.obstacles if case.run.live else []
    reasons = [(one.reason, one.host) for one in obstacles if one.kind == "runner"]
    for rank in observed.strays(case):
        library = case.fabric.hosts[rank.host].library
        reason = (
            f"torch ran with {rank.library}, which is not the job's {library.path if library else 'libnccl'}; "
            "test that with --runner ctypes, or put it in LD_PRELOAD so that torch calls it too"
        )
        reasons.append((reason, rank.host))
    for reason, names in grouped(reasons).items():
        yield Gap(unique(names), reason)


def finished(case: Case) -> bool:
    """All that a live run was asked for has passed. After one over Gloo, NCCL is judged by the prediction."""
    live = case.run.live
    if live and live.backend == "gloo":
        return bool(live.ranks) and all(rank.steps.get(name) == "ok" for rank in live.ranks for name in case.required)
    return not live or all(observed.passed(case, name) for name in case.required)


def arranged(case: Case, findings: list[Finding]) -> list[Finding]:
    for finding in findings:
        named = set(finding.hosts)
        finding.hosts = [host.name for host in case.hosts if host.name in named]
        finding.ranks = finding.ranks or [rank for host in finding.hosts for rank in case.rank_numbers[host]]
    return sorted(findings, key=lambda one: (SEVERITIES.index(one.severity), one.code != "host-unreachable"))


def decide(findings: list[Finding], incomplete: bool) -> Verdict:
    return "not-ready" if any(one.severity == "error" for one in findings) else "unknown" if incomplete else "ready"


def judge(case: Case) -> Judgement:
    findings = predicted(case)
    findings += observed.check(case, findings)
    findings += gloo.check(case, findings)  # apart, since NCCL's run neither confirms nor overrules these
    findings += job.check(case, findings)
    findings += [
        one
        for one in diagnostics.check(case)
        if one.severity == "info" or all(one.code != known.code for known in findings)
    ]
    if containers.cut_off(case):
        findings = [one for one in findings if one.code not in ("socket-fallback", "mixed-transports")]
    findings = arranged(case, findings)

    has_error = any(one.severity == "error" for one in findings)
    blocked = any(one.code in ("host-unreachable", "gpu-busy") for one in findings)
    gaps = [*hosts.gaps(case), *containers.gaps(case), *runner_gaps(case), *job.gaps(case)]
    if case.run.bench:
        reason = "this run was saved by `inspect bench`, which tries only some of the operations"
        gaps.append(Gap([], f"{reason}; run `inspect cluster` on the hosts"))
    gaps += doubts(case, bool(gaps) or blocked or has_error)
    gaps += () if has_error else memory.gaps(case)
    verdict: Verdict = decide(findings, bool(gaps) or blocked or not finished(case))
    return Judgement(verdict, findings, gaps, [*observed.differences(case), *gloo.differences(case)])
