"""Runs the checks on a job's logs, puts the first cause first, and decides."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from inspector.checks import observed, verdict
from inspector.checks.case import Case
from inspector.checks.finding import SEVERITIES, Finding, Gap, unique
from inspector.checks.logs import advice, cluster, completions, failures, hazards, programs, progress, suspects, wiring
from inspector.checks.logs.wording import quoted, witnesses
from inspector.logs.job import Job, Line
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.run import Run

Check = Callable[[Job, list[Finding]], Iterable[Finding]]
# A job can run to its end with these, so they explain no failure.
NOT_FATAL = ("socket-fallback", "no-verbs-library", "lone-ranks", "wrong-result", "nccl-version-required")
# The facts only note these, and a log can make suspects of them.
NOTED_TOO = ("plugin-version", "gpudirect-forced", "engine-address")


@dataclass
class Diagnosis:
    job: Job
    verdict: verdict.Verdict
    findings: list[Finding]
    gaps: list[Gap]
    consequences: list[str]  # of the first finding


def queue_pairs(job: Job, case: Case | None, predicted: list[Finding]) -> Iterator[Finding]:
    failing = wiring.failing(job)
    placed = [one for one in failing if case and job.host_of(one) in case.fabric.hosts]
    before = [one.basis for one in predicted]
    unexplained = list(observed.queue_pairs(case, witnesses(job, placed), predicted)) if case else []
    if failing and before == [one.basis for one in predicted]:
        narrowed = list(wiring.narrowed(job, failing))
        yield from unexplained if unexplained and narrowed[0].code == "queue-pair-timeout" else narrowed


def precedes(lines: list[Line], others: list[Line]) -> bool:
    """Only within one file does the order of lines say what came first."""
    return bool(lines and others) and all(
        one.file == other.file and one.first < other.first for _, one in lines[:1] for _, other in others
    )


def causes(job: Job, case: Case | None, predicted: list[Finding]) -> list[Finding]:
    """What the log shows, the first cause first."""
    shown: list[Finding] = []

    def run(check: Check) -> None:
        open_ones = [one for one in predicted if one.basis == "predicted"]
        shown.extend(check(job, predicted))
        shown.extend(one for one in open_ones if one.basis == "observed")

    def fatal() -> bool:
        return any(one.severity == "error" and one.code not in NOT_FATAL for one in shown)

    local = job.noted("registration", "queue-pair", *(signature.id for signature in advice.errors_of_nccl()))
    effects: list[tuple[Check, list[Line]]] = [
        (failures.sockets, job.warned("socket")),
        (completions.check, job.warned("completion")),
    ]
    run(programs.refusals)
    run(failures.versions)
    run(programs.gloo)
    run(failures.networks)
    if not fatal() and not local:
        run(programs.crash)
    # These follow when a peer dies, so they are a cause only if they came before its fault, or there is none.
    early = [check for check, lines in effects if precedes(lines, local)]
    for check in early:
        run(check)
    run(failures.local_faults)
    run(lambda job, predicted: queue_pairs(job, case, predicted))
    for check, _ in effects:
        if not fatal() and check not in early:
            run(check)
    if not fatal():
        run(programs.waits)
    if not fatal() and (last := failures.unexplained(job)):
        codes = tuple(one.code for one in predicted if one.severity == "error" and one.code not in NOT_FATAL)
        # A collective that hangs after many have worked is not the fabric's doing.
        late = last.code == "watchdog-timeout" and not any(progress.unfinished(job, one) for one in job.named)
        run(lambda _, found: [last] if late or not observed.confirm(found, ("", *codes), last.evidence) else [])
    run(failures.results)
    return sorted(shown, key=lambda one: (SEVERITIES.index(one.severity), one.code in NOT_FATAL))


def consequences(job: Job, findings: list[Finding]) -> list[str]:
    """One line for each kind of error that followed."""
    cited = {line for one in findings for line in one.evidence}
    kinds = [
        *(job.warned(kind) for kind in ("completion", "socket")),
        *(
            progress.loose_warnings(job, kind)
            for kind in ("truncated", "unaccepted", *advice.consequences(), "unknown")
        ),
        job.timeouts,
        job.noted("exception", "peer-gone", "no-root", "not-joined"),
    ]
    lines = []
    for own in kinds:
        if own and not any(process.cite(seen) in cited for process, seen in own):
            more = f" (and {len(own) - 1} more like it)" if len(own) > 1 else ""
            lines.append(quoted(own)[0] + more)
    return lines


def with_facts(job: Job, snapshot: Snapshot) -> tuple[Case | None, list[Gap]]:
    logged = cluster.as_logged(job, snapshot)
    known = {host.name for host in snapshot.hosts}
    gaps = []
    if strangers := [host for host in job.hosts if host not in known]:
        gaps.append(Gap(strangers, "no host of --cluster has this name or one of its addresses; list it there"))
    elif not logged:
        gaps.append(Gap([], "the logs name no host, so the facts of --cluster were not used"))
    return Case(Run(logged, operations=cluster.operations(job))) if logged else None, gaps


def with_hints(job: Job, findings: list[Finding], healthy: bool, failed: bool) -> list[Finding]:
    errors = {one.code for one in findings if one.severity == "error"}
    told = {one.code for one in findings if one.severity != "info"}
    hints = [*hazards.check(job), *(() if healthy else suspects.check(job, errors))]
    hints = [one for one in [*hints, *(() if failed else hazards.slow_start(job))] if one.code not in told]
    outdone = {one.code for one in hints if one.code in NOTED_TOO}
    return [*(one for one in findings if one.code not in outdone), *hints]


def diagnose(job: Job, snapshot: Snapshot | None = None) -> Diagnosis:
    job = cluster.matched(job, snapshot) if snapshot else job
    case, gaps = with_facts(job, snapshot) if snapshot else (None, [])
    predicted = verdict.predicted(case) if case else []
    if job.noted("serving"):
        predicted = [one for one in predicted if one.code != "engine-address"]
    findings = causes(job, case, predicted)
    failed = any(one.severity == "error" for one in findings)
    unshown = [] if failed else list(progress.gaps(job))
    healthy, shown = not (failed or unshown), list(findings)

    for finding in [one for one in predicted if not any(one is other for other in findings)]:
        if twin := next((one for one in shown if one.code == finding.code), None):
            twin.evidence = unique([*twin.evidence, *finding.evidence])
            if finding.severity != "error" or twin.severity == "error" or healthy:
                continue
            findings.remove(twin)
            finding.evidence = twin.evidence
        if healthy and finding.severity == "error" and finding.code != "nccl-version-required":
            finding.severity = "warning"
            finding.evidence.append("The logged job got through all the same.")
        findings.append(finding)
    findings = with_hints(job, findings, healthy, failed)
    findings.sort(key=lambda one: SEVERITIES.index(one.severity))
    for finding in findings:
        finding.hosts = unique([*(host for host in job.hosts if host in finding.hosts), *finding.hosts])
        own = (one for one in job.named if one.host in finding.hosts)
        finding.ranks = finding.ranks or sorted({rank for one in own for rank in one.ranks})

    gaps += unshown
    outcome = verdict.decide(findings, bool(gaps))
    return Diagnosis(job, outcome, findings, gaps, consequences(job, findings) if failed else [])
