"""The verdict of `inspect verify`: about the library alone, whatever the state of the fabric."""

from collections.abc import Iterator

from inspector.checks import containers, hosts, library, observed, running, shadows, verdict
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap, capped, grouped, listed, unique
from inspector.checks.verdict import Judgement


def start_up_lines(case: Case) -> Iterator[Finding]:
    expected = case.now.versions
    pairs = zip(case.ranks, case.logs, strict=True)
    if wrong := [(rank, log.version) for rank, log in pairs if log.version not in (None, expected.get(rank.host))]:
        names = unique(rank.host for rank, _ in wrong)
        yield Finding(
            code="nccl-shadowed",
            severity="error",
            basis="observed",
            hosts=names,
            ranks=[rank.rank for rank, _ in wrong],
            message=f"The ranks on {listed(names)} started with another NCCL than the job's.",
            evidence=capped(
                f"rank {r.rank}: NCCL version {v}, where {expected.get(r.host)} was meant" for r, v in wrong
            ),
            fix="Make torch load the job's copy; the rows above show what each way of loading finds.",
        )


def live(case: Case, findings: list[Finding]) -> tuple[list[Finding], list[Gap]]:
    """An init that fails has the causes that `inspect cluster` would give."""
    if not case.run.live:
        return [], []
    added = [*hosts.busy(case), *start_up_lines(case)]
    if observed.first_stop(case):
        known = {one.code for one in findings if one.severity == "error"}
        causes = verdict.judge(case).findings
        added += (
            one for one in causes if one.severity == "error" and one.basis == "observed" and one.code not in known
        )
    missing = ((one.reason, one.host) for one in case.run.live.obstacles if one.kind == "missing")
    gaps = [Gap(names, f"NCCL was not run: {reason}") for reason, names in grouped(missing).items()]
    if silent := unique(rank.host for rank, log in zip(case.ranks, case.logs, strict=True) if not log.version):
        gaps.append(Gap(silent, "a rank printed no version line; --save FILE keeps its log"))
    return added, gaps


def judge(case: Case, of_processes: bool) -> Judgement:
    findings = list(hosts.unreachable(case))
    if of_processes:
        findings += running.check(case)
        gaps = list(running.gaps(case))
    else:
        findings += [*library.of_files(case, strict=True), *shadows.findings(case, strict=True)]
        reasons = ((reason, host.name) for host, facts in case.known for reason in hosts.unresolved(facts))
        gaps = [*(Gap(names, reason) for reason, names in grouped(reasons).items()), *containers.gaps(case)]
    findings += [*containers.images(case), *containers.premises(case)]
    added, more = live(case, findings)
    findings = verdict.arranged(case, findings + added)
    blocked = any(one.code in ("host-unreachable", "gpu-busy") for one in findings)
    unfinished = case.run.live is not None and not observed.passed(case, "init")
    return Judgement(verdict.decide(findings, bool(gaps or more) or blocked or unfinished), findings, gaps + more, [])
