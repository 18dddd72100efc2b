"""The report of `inspect logs`."""

from collections.abc import Iterator
from itertools import groupby
from typing import ClassVar

from inspector.checks.finding import grouped, listed, ranges, unique
from inspector.checks.logs import progress
from inspector.checks.logs.diagnosis import Diagnosis
from inspector.logs.job import Job, Process
from inspector.logs.warnings import FAULTS
from inspector.report import evidence, terminal
from inspector.report.model import Communicator, Rank, Report
from inspector.report.page import Page

MOST_ROWS = 16  # beyond this, like ranks of a host share a row
MOST_HOSTS = 32


class LoggedRank(Rank, kw_only=True):
    rank: int | None  # type: ignore[assignment]  # None if no line gives it
    pid: int | None
    reached: str


class LogReport(Report, kw_only=True):
    COMMAND: ClassVar[str] = "logs"

    summary: str
    consequences: list[str]  # of the first finding
    ranks: list[LoggedRank]  # type: ignore[assignment]


def shown_processes(job: Job) -> list[Process]:
    """Without helpers that load NCCL beside the ranks, and without stray lines of a rank that has its row."""
    ranked = [one for one in job.named if one.ranks]
    hosts, numbers = {one.host for one in ranked}, {rank for one in ranked for rank in one.ranks}
    others = [one for one in job.named if not one.ranks and (one.host not in hosts or one.log.network)]
    nameless = {
        one.ranks[0]: one for one in job.processes if not one.host and one.ranks and one.ranks[0] not in numbers
    }
    # Of a job that was started several times: the last start, or the last that failed.
    by_age = sorted(ranked, key=lambda one: (bool(one.log.warned(*FAULTS)), one.log.last))
    latest = {(one.host, *one.ranks): one for one in by_age}
    return sorted([*latest.values(), *nameless.values()], key=lambda one: (one.ranks, one.host or "")) + others


def ranks(job: Job) -> Iterator[LoggedRank]:
    for process in shown_processes(job):
        log, reached = process.log, progress.reached(job, process)
        failed = bool(log.warned(*FAULTS))
        numbers: list[int | None] = [*process.ranks]
        for rank in numbers or [None]:
            yield LoggedRank(
                rank=rank,
                host=process.host or "",
                pid=process.pid,
                nccl_version=log.version,
                network=log.network,
                devices=list(log.devices.values()),
                fused={str(number): name for number, name in log.fused.items()},
                bootstrap=log.bootstrap[0] if log.bootstrap else None,
                overrides=sorted(log.overrides),
                steps={"init": "ok"}
                if process.stage("complete")
                else {"init": "failed"}
                if failed and process.stage("started")
                else {},
                lines=evidence.lines(log),
                reached=f"{reached}, failed" if failed else reached,
            )


def summary(diagnosis: Diagnosis) -> str:
    if error := terminal.first_error(diagnosis.findings):
        return error
    job = diagnosis.job
    own = job.noted("crash") or job.noted("program-error")
    lead = f" The program's own error is at {own[0][0].cite(own[0][1])}" if own and not job.survived(*own[0]) else ""
    if not job.mentions_nccl:
        return f"There is no NCCL output here.{lead}"
    if diagnosis.verdict == "unknown":
        return f"These logs show no error of NCCL's, and not enough to call it healthy.{lead}"
    ranks = f"{job.sizes[-1]} ranks" if job.sizes else "The ranks"
    over = f" over {listed(job.networks)}" if job.networks and job.spans_hosts else ""
    unseen = " The log does not show which network they used." if job.spans_hosts and not job.networks else ""
    passed = "passed nccl-tests" if job.tested else "connected"
    hang = "" if job.tested else " If the job is stuck, try `inspect hang`."
    return f"NCCL is healthy here, look elsewhere. {ranks} {passed}{over}.{unseen}{lead or hang}"


def build(diagnosis: Diagnosis) -> LogReport:
    job = diagnosis.job
    return LogReport(
        verdict=diagnosis.verdict,
        summary=summary(diagnosis),
        findings=diagnosis.findings,
        consequences=diagnosis.consequences,
        unknown=diagnosis.gaps,
        hosts=job.hosts,
        nccl_versions=job.versions,
        networks=job.networks,
        communicators=[Communicator(size) for size in job.sizes],
        ranks=list(ranks(job)),
        settings=evidence.settings(
            (one.host, one.log.settings) for one in shown_processes(job) if one.host and one.log.settings
        ),
    )


def rank_rows(report: LogReport) -> Iterator[list[str]]:
    def cells(rank: LoggedRank) -> list[str]:
        overrides = " ".join(f"{old}>{new}" for old, new in rank.overrides)
        version = rank.nccl_version or (report.nccl_versions[0] if len(report.nccl_versions) == 1 else "?")
        return [rank.host or "?", version, rank.network or "?", rank.reached, overrides or "none"]

    def span(group: list[LoggedRank]) -> list[str]:
        numbers = [rank.rank for rank in group if rank.rank is not None]
        if len(numbers) < len(group):
            return [*map(str, numbers), "?" if len(group) - len(numbers) == 1 else f"? x{len(group) - len(numbers)}"]
        consecutive = numbers[-1] - numbers[0] == len(set(numbers)) - 1 > 0
        return [f"{numbers[0]}-{numbers[-1]}"] if consecutive and many else list(map(str, numbers))

    yield ["rank", "host", "NCCL", "network", "reached", "overrides"]
    many = len(report.ranks) > MOST_ROWS
    skipped = len(report.hosts) > MOST_HOSTS  # then hosts that are alike share a row too
    for row, alike in groupby(report.ranks, lambda rank: cells(rank)[skipped:]):
        group = list(alike)
        numbers, hosts = span(group), unique(rank.host or "?" for rank in group)
        if skipped and len(numbers) == 1:
            yield [numbers[0], listed(ranges(hosts), 2), *row]
        elif skipped:
            yield from (["?" if rank.rank is None else str(rank.rank), *cells(rank)] for rank in group)
        else:
            yield from ([number, *row] for number in numbers)


def show_ranks(page: Page, report: LogReport) -> None:
    page.heading("Ranks")
    page.table(list(rank_rows(report)))
    for names, hosts in grouped(
        (terminal.device_names(rank), rank.host) for rank in report.ranks if rank.devices
    ).items():
        where = "" if set(hosts) == set(report.hosts) else f" of {listed(hosts)}"
        page.paragraph(f"Devices{where}: {names}", "  ", "    ", "dim")
    if len(report.communicators) > 1:
        sizes = listed(one.size for one in report.communicators)
        page.paragraph(f"Communicators have {sizes} ranks; the numbers above are from the largest.", "  ", style="dim")


def show(report: LogReport, page: Page, verbose: bool = False) -> None:
    terminal.show_verdict(page, report, report.summary)
    if any(rank.host or rank.nccl_version or rank.network for rank in report.ranks):
        show_ranks(page, report)
    for finding in report.findings:
        page.finding(finding)
        if finding is report.findings[0] and report.consequences:
            page.paragraph("What followed from it:", "  ")
            for line in report.consequences:
                page.paragraph(line, "  - ", style="dim", lead="dim")
    if report.unknown:
        page.heading("Not shown by these logs")
        for gap in report.unknown:
            page.paragraph(f"{listed(gap.hosts)}: {gap.reason}" if gap.hosts else gap.reason, "  - ")
        if report.verdict == "unknown" and report.nccl_versions:
            page.paragraph(
                "`inspect cluster` tests the job's hosts; `inspect hang` asks the job while it is stuck.", "  "
            )
    terminal.show_more(page, report)
