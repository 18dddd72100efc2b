"""The reports of `inspect hang`, as data and for the terminal."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_interface
from typing import ClassVar

from msgspec import Struct, field
from msgspec.structs import asdict

from inspector.checks import hang as checks
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap, grouped, listed, unique
from inspector.checks.hosts import unreachable
from inspector.checks.verdict import Verdict, judge
from inspector.hang import answers, ras
from inspector.hang.blame import Cause, Diagnosis, Kind
from inspector.hang.record import Source, Trace
from inspector.live.bisect import TITLES, Ladder, Trial, identity
from inspector.live.ras import Sample
from inspector.report import terminal
from inspector.report.build import build
from inspector.report.model import Communicator, Rank, Report
from inspector.report.page import MOST_ROWS, STYLES, Page
from inspector.snapshot.run import Run

SOURCES: dict[Source, str] = {
    "flight-recorder": "flight-recorder dumps",
    "coll-lines": "NCCL's COLL lines",
    "watchdog": "watchdog lines",
    "ras": "NCCL's RAS service",
}


class Collective(Struct):
    group: str
    sequence: int  # from 1; a send or a receive is counted within its own direction between two ranks
    operation: str | None  # as the ranks that are not at fault called it
    group_ranks: list[int] = []  # the ranks at fault, as the group numbers them
    confirmed: bool = True  # False where the source shows only that it was launched


class Attempt(Struct):
    subject: str
    hosts: list[str]
    devices: list[str]
    result: str


class Phase(Struct):
    number: int
    title: str
    result: str  # ok, failed or skipped
    trials: list[Attempt]


class HangReport(Report, kw_only=True):
    COMMAND: ClassVar[str] = "hang"

    summary: str = ""
    source: Source | None = None
    kind: Kind | None = None
    first_divergent: Collective | None = None
    last_completed: Collective | None = None
    phases: list[Phase] = field(default_factory=list)


def first_divergent(cause: Cause) -> Collective | None:
    stall = cause.stall
    call = checks.call_of(stall, stall.arrived - cause.ranks) or checks.call_of(stall, stall.arrived)
    members = [stall.group.members[rank] for rank in cause.ranks if rank in stall.group.members]
    positions = sorted(member.position for member in members if member.position is not None)
    return (
        Collective(stall.group.name, stall.number, call.operation if call else None, positions)
        if stall.number and (stall.group.counted or stall.group.channel)
        else None
    )


def last_completed(diagnosis: Diagnosis) -> Collective | None:
    """In the group that diverged, or else in the largest. For a send or a receive, in the group that it belongs to."""
    trace, stall = diagnosis.trace, diagnosis.causes[0].stall if diagnosis.causes else None
    groups = [one for one in trace.groups if not one.channel and (not stall or one.name == stall.group.name)]
    group = (
        stall.group if stall and not stall.group.channel else max(groups, key=lambda g: len(g.members), default=None)
    )
    members = list(group.members.values()) if group else []
    bounds = [member.issued for member in members if member.issued is not None]
    bounds += [number - 1 for member in members for number, call in member.calls.items() if call.state == "pending"]
    if stall and stall.number and stall.group is group:
        bounds = [stall.number - 1]
    if not group or (number := min(bounds, default=0)) < 1:
        return None
    operation = next((member.calls[number].operation for member in members if number in member.calls), None)
    return Collective(group.name, number, operation, confirmed=trace.source in ("flight-recorder", "watchdog"))


def clear(trace: Trace) -> str:
    if trace.moving:
        return "The job is not stuck: every rank is launching collectives."
    return f"All {len(trace.processes)} ranks made the same calls, and none is waiting in one."


def of_traces(traces: Sequence[Trace], notes: Sequence[Finding] = (), gaps: Sequence[Gap] = ()) -> HangReport:
    diagnosis = checks.best(traces)
    causes = diagnosis.causes if diagnosis else []
    findings = [checks.finding(diagnosis, cause) for cause in causes] if diagnosis else []
    unknown = [*gaps, *(checks.gaps(diagnosis) if diagnosis or not (gaps or notes) else [])]
    verdict: Verdict = "not-ready" if findings else "unknown" if unknown or notes else "ready"
    report = HangReport(verdict=verdict, findings=[*findings, *notes], unknown=unknown, hosts=[])
    report.summary = findings[0].message if findings else "The evidence does not show why the job hangs."
    report.summary += f" That is the first of {len(findings)} causes." * (len(findings) > 1)
    if diagnosis:
        trace = diagnosis.trace
        report.summary = clear(trace) if verdict == "ready" else report.summary
        report.source, report.last_completed = trace.source, last_completed(diagnosis)
        report.hosts = unique(process.host for process in trace.processes.values() if process.host)
        report.ranks = [Rank(rank, trace.processes[rank].host or "") for rank in trace.ranks_among(trace.processes)]
        report.communicators = [Communicator(one.size) for one in trace.groups if one.size and not one.channel]
    if causes:
        report.kind, report.first_divergent = causes[0].kind, first_divergent(causes[0])
    return report


def of_job(run: Run, first: Sample, second: Sample) -> HangReport:
    problems = first.problems | second.problems

    def parsed(sample: Sample) -> Iterator[answers.Answer]:
        for host, text in sample.answers.items():
            try:
                yield answers.parse(text)
            except ValueError as error:
                problems[host] = f"the answer of its RAS cannot be read: {error}"

    owners = grouped(
        (str(ip_interface(address).ip), host.name)
        for host in run.snapshot.hosts
        for interface in (host.network.interfaces if host.network else [])
        for address in interface.addresses
    )
    names = {address: hosts[0] for address, hosts in owners.items() if len(set(hosts)) == 1}
    earlier, later = list(parsed(first)), list(parsed(second))
    traces = [ras.trace(later or earlier, earlier, names)] if later or earlier else []
    gaps = [Gap(hosts, reason) for reason, hosts in grouped((v, k) for k, v in problems.items()).items()]
    report = of_traces(traces, list(unreachable(Case(run))), gaps)
    report.hosts = [host.name for host in run.snapshot.hosts]
    return report


def attempt(trial: Trial) -> Attempt:
    hosts = {host.name: host for host in trial.snapshot.hosts}
    devices = [identity(hosts[rank.host], rank.gpu) for rank in trial.live.ranks]
    results = [terminal.outcome(Rank(rank.rank, rank.host, steps=rank.steps)) for rank in trial.live.ranks]
    stops = sorted((result for result in results if result != "ok"), key=lambda result: "timeout" in result)
    return Attempt(trial.subject, trial.hosts, devices, stops[0] if stops else "ok" if trial.passed else "not run")


def trial_findings(case: Case, number: int, trial: Trial) -> Iterator[Finding]:
    """What the usual checks make of one small run. Their predictions are left out: they would miss the other hosts."""
    found = judge(Case(Run(trial.snapshot, trial.live))).findings
    observed = [one for one in found if one.basis == "observed" and one.severity == "error"]
    for finding in observed[:1] or [one for one in found if one.code == "host-unreachable"]:
        # Either end of a link may be the first to notice that it is broken.
        if finding.code in ("queue-pair-timeout", "step-timeout") or not finding.hosts:
            finding.hosts = trial.hosts
        finding.ranks = [
            case.rank_numbers[rank.host][rank.gpu] for rank in trial.live.ranks if rank.host in finding.hosts
        ]
        finding.message = f"Phase {number} fails on {trial.subject}. {finding.message}"
        if len(trial.hosts) > 1:
            finding.evidence.append(f"Ranks in these lines are those of the pair, with {trial.hosts[0]} first.")
        yield finding


def common_host(trials: Sequence[Trial]) -> str | None:
    """A host whose links to several others all fail, while no other link does."""
    failed = [set(trial.hosts) for trial in trials if not trial.passed]
    shared = set.intersection(*failed)
    sound = {host for trial in trials if trial.passed for host in trial.hosts}
    return min(shared - sound) if len(failed) > 1 and len(shared) == 1 and shared - sound else None


def of_ladder(ladder: Ladder) -> HangReport:
    case, reached = Case(ladder.run), len(ladder.phases)
    report = HangReport(**asdict(build(case)))
    for number, title in enumerate(TITLES, 1):
        trials = ladder.phases[number - 1] if number <= reached else []
        result = "skipped" if not trials else "ok" if all(trial.passed for trial in trials) else "failed"
        report.phases.append(Phase(number, title, result, list(map(attempt, trials))))
    if ladder.run.live:
        passed = "Every phase passed. " if report.phases[-1].result == "ok" else "Only phase 3, with all ranks, fails. "
        report.summary = (passed if reached else "") + terminal.summary(report)
        return report
    trials = ladder.phases[-1]
    findings = [one for trial in trials if not trial.passed for one in trial_findings(case, reached, trial)]
    report.summary = " ".join(one.message for one in findings[:1]) or f"Phase {reached} could not be finished."
    if host := common_host(trials):
        report.summary = f"Phase {reached} fails on every link of {host}, and on no other."
        alike = grouped((one.code, one) for one in findings).values()
        findings = [own[0] for own in alike]
        for first, *rest in alike:
            first.hosts, first.ranks = [host], list(case.rank_numbers[host])
            first.evidence += [one.message for one in rest]
    elif len(findings) > 1:
        report.summary += f" {len(findings) - 1} more of its {len(trials)} trials failed."
    report.verdict = "not-ready" if any(one.severity == "error" for one in findings) else "unknown"
    report.findings, report.live_run, report.environment = findings, "done", None
    return report


def collective_line(collective: Collective) -> str:
    return ", ".join(filter(None, [collective.operation, f"number {collective.sequence} in {collective.group}"]))


def show_divergence(page: Page, report: HangReport, source: Source) -> None:
    rows = [("Source", SOURCES[source] + (f", {len(report.ranks)} ranks" if report.ranks else ""))]
    if report.kind:
        finding = report.findings[0]
        ranks = f"rank{'s' * (len(finding.ranks) > 1)} {listed(finding.ranks)}" if finding.ranks else ""
        rows += [("Kind", report.kind), ("At fault", " on ".join(filter(None, [ranks, listed(finding.hosts)])))]
    if first := report.first_divergent:
        rows.append(("Stalled in" if report.kind == "network-suspect" else "First divergent", collective_line(first)))
    if last := report.last_completed:
        rows.append(("Last completed" if last.confirmed else "Last in common", collective_line(last)))
    page.line()
    for title, text in rows:
        page.paragraph(text, f"  {title:17}", lead="dim")


def show_trials(page: Page, trials: list[Attempt]) -> None:
    """Of many, those that passed share a line."""
    passed = [trial for trial in trials if trial.result == "ok"] if len(trials) > MOST_ROWS else []
    if passed:
        hosts = listed(host for trial in passed for host in trial.hosts)
        page.paragraph(f"{len(passed)} trials on {hosts}", f"  {'ok':8}", lead=STYLES["ok"])
    for trial in (trial for trial in trials if not passed or trial.result != "ok"):
        word, failure = ("ok", "") if trial.result == "ok" else ("failed", f": {trial.result}")
        page.paragraph(trial.subject + failure, f"  {word:8}", lead=STYLES[word])


def show(report: HangReport, page: Page, verbose: bool = False) -> None:
    terminal.show_verdict(page, report, report.summary)
    if report.source:
        show_divergence(page, report, report.source)
    for phase in report.phases:
        page.heading(f"Phase {phase.number}: {phase.title}" + ("" if phase.trials else " (not run)"))
        show_trials(page, phase.trials)
    terminal.show_findings(page, report)
    if report.environment:
        terminal.show_environment(page, report)
    terminal.show_more(page, report)
