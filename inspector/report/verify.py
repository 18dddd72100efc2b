"""The report of `inspect verify`."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct, field, structs

from inspector.checks import loading, running, verification
from inspector.checks.case import Case
from inspector.checks.finding import grouped, listed
from inspector.report import build as cluster
from inspector.report import evidence, terminal
from inspector.report.model import Rank, Report
from inspector.report.page import MOST_ROWS, Page, folded
from inspector.snapshot import libraries
from inspector.snapshot.facts import HostFacts, Unreadable
from inspector.versions import numbers

WAYS = {"name": "by name", "torch": "after import torch"}


class File(Struct, kw_only=True):
    nccl_version: str | None = None
    nccl_path: str | None = None
    build_id: str | None = None
    sha256: str | None = None
    cuda: str | None = None
    features: list[str] = []
    why: str = ""  # it won, or lost


class Loader(File, kw_only=True):
    loader: str
    error: str | None = None
    mapped: list[str] = []


class Copy(File, kw_only=True):
    source: str


class VerifiedRank(Rank):
    loader: str | None = None  # the one that the job uses
    loaders: list[Loader] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)  # those that no loader got
    started_with: str | None = None  # the version in the rank's own start-up line


class Mapped(File, kw_only=True):
    state: str
    in_use: bool


class Process(Struct):
    host: str
    pid: int
    name: str
    libraries: list[Mapped]
    settings: dict[str, str]
    settings_of: str | None  # the ancestor that they were read from, where its own are overwritten


class Verification(Report, kw_only=True):
    COMMAND: ClassVar[str] = "verify"

    processes: list[Process] | None = None  # with --running


def file(library: libraries.Library | Unreadable | None, why: str) -> File:
    if not isinstance(library, libraries.Library):
        return File()
    return File(
        nccl_version=library.version or None,
        nccl_path=library.path,
        build_id=library.build_id,
        sha256=library.sha256,
        cuda=library.cuda,
        features=loading.features(library),
        why=why,
    )


def loaders(facts: HostFacts) -> Iterator[Loader]:
    for way in loading.loaders(facts):
        error = way.library.reason if isinstance(way.library, Unreadable) else None if way.library else "no copy found"
        fields = structs.asdict(file(way.library, loading.why_won(facts, way)))
        yield Loader(**fields, loader=way.way, error=error, mapped=way.mapped)


def copies(facts: HostFacts) -> Iterator[Copy]:
    seen = {getattr(facts.library, "path", None)}
    for copy in facts.copies:
        if (path := copy.library.path if copy.library else copy.path) not in seen:
            seen.add(path)
            found = structs.replace(file(copy.library, ""), nccl_path=path, why=loading.why_lost(facts, copy))
            yield Copy(**structs.asdict(found), source=copy.source)


def ranks(case: Case) -> Iterator[VerifiedRank]:
    started = {rank.rank: (rank, log) for rank, log in zip(case.ranks, case.logs, strict=True)}
    for host in case.hosts:
        for number in case.rank_numbers[host.name]:
            rank = VerifiedRank(number, host.name)
            if facts := host.known:
                rank.loaders, rank.copies = list(loaders(facts)), list(copies(facts))
                job = rank.loaders[0]
                rank.loader, rank.nccl_version, rank.nccl_path = job.loader, job.nccl_version, job.nccl_path
            if number in started:
                run, log = started[number]
                rank.started_with, rank.network, rank.steps = log.version, log.network, run.steps
                rank.lines = evidence.lines(log)
            yield rank


def process(member: running.Member) -> Process:
    ordered = [*member.serving, *(one for one in member.process.mapped if one not in member.serving)]
    mapped = [
        Mapped(
            **structs.asdict(file(one.library, f"{name} names it" if (name := one.chosen_by) else "")),
            state=one.state,
            in_use=one in member.serving,
        )
        for one in ordered
    ]
    settings = {name: variable.value for name, variable in sorted(member.settings.variables.items())}
    return Process(
        member.host.name, member.process.pid, member.process.name, mapped, settings, member.process.environment_of
    )


def build(case: Case, of_processes: bool) -> Verification:
    judgement = verification.judge(case, of_processes)
    processes = [process(one) for one in running.members(case)] if of_processes else None
    rows: list[Rank] = list(ranks(case))
    if processes is not None:  # which process is which rank cannot be seen, so they are numbered in order
        firsts = ((one.host, one.libraries[0]) for one in processes)
        rows = [Rank(at, host, own.nccl_version, own.nccl_path) for at, (host, own) in enumerate(firsts)]
    return Verification(
        verdict=judgement.verdict,
        live_run="done" if case.ranks else "not-done" if case.run.live else "not-asked",
        label=case.run.label,
        findings=judgement.findings,
        unknown=judgement.gaps,
        hosts=[host.name for host in case.hosts],
        nccl_versions=sorted({rank.nccl_version for rank in rows if rank.nccl_version}, key=numbers),
        networks=sorted({rank.network for rank in rows if rank.network}),
        ranks=rows,
        settings=[] if of_processes else cluster.settings(case),
        processes=processes,
    )


def short_build(one: File) -> str:
    return (one.build_id or one.sha256 or "")[:12]


def show_file(page: Page, title: str, one: File, *notes: str) -> None:
    page.line("  ", (title, "bold"), f": {one.nccl_version or 'none'}")
    if one.nccl_path:
        page.line("    ", one.nccl_path)
    for note in filter(None, notes):
        page.paragraph(note, "    ", style="dim")


def details(one: File) -> str:
    hashes = [f"{name} {value[:12]}" for name, value in (("build", one.build_id), ("sha256", one.sha256)) if value]
    return ", ".join([*hashes, *([f"CUDA {one.cuda}"] if one.cuda else []), *one.features])


def show_loaders(page: Page, rank: VerifiedRank) -> None:
    job = rank.loaders[0]
    for way in rank.loaders:
        title = WAYS.get(way.loader, way.loader) + " (the job's)" * (way is job)
        if way is not job and way.nccl_path and way.nccl_path == job.nccl_path:
            page.line("  ", (title, "bold"), ": the same copy")
        else:
            show_file(page, title, way, way.error or f"Wins because {way.why}.", details(way))
    for copy in rank.copies:
        show_file(page, "not loaded by the job", copy, f"Loses because {copy.why}.")


def show_ranks(page: Page, report: Verification) -> None:
    rows = [rank for rank in report.ranks if isinstance(rank, VerifiedRank)]
    ran = report.live_run == "done"
    table = [["rank", "host", "NCCL", "build", *(["started with"] * ran), "loaded"]]
    for rank in rows:
        job = rank.loaders[0] if rank.loaders else Loader(loader="?")
        cells = [str(rank.rank), rank.host, rank.nccl_version or "?", short_build(job) or "?"]
        table.append([*cells, *([rank.started_with or "?"] * ran), WAYS.get(job.loader, job.loader)])
    page.heading("Ranks")
    page.rank_table(table)
    for alike in grouped((repr((rank.loaders, rank.copies)), rank) for rank in rows if rank.loaders).values():
        page.heading(f"On {listed(rank.host for rank in alike)}")
        show_loaders(page, alike[0])


def process_rows(processes: list[Process]) -> Iterator[list[str]]:
    """Of many processes, those that are alike share an entry."""
    described = [
        ((one.name, own.nccl_version or "?", short_build(own) or "?", own.state), one)
        for one in processes
        for own in one.libraries[:1]
    ]
    many = len(described) > MOST_ROWS
    yield ["host", "processes" if many else "pid", "name", "NCCL", "build", "file"]
    if many:
        for cells, alike in grouped(described).items():
            yield from folded([[one.host for one in alike]], (22,), [str(len(alike)), *cells])
    else:
        yield from ([one.host, str(one.pid), *cells] for cells, one in described)


def show_processes(page: Page, processes: list[Process]) -> None:
    page.heading("Processes")
    page.table(list(process_rows(processes)))
    for alike in grouped((repr((one.libraries, one.settings, one.settings_of)), one) for one in processes).values():
        page.heading(f"In {listed(f'{one.host} pid {one.pid}' for one in alike)}")
        for own in alike[0].libraries:
            show_file(page, "in use" if own.in_use else "idle", own, own.why, details(own))
        if alike[0].settings_of:
            page.paragraph(
                f"Its title has overwritten its settings; these are those of {alike[0].settings_of}, above it.",
                "  ",
                style="dim",
            )
        for name, value in alike[0].settings.items():
            page.line(f"  {name}={value}")


def summary(report: Verification) -> str:
    if report.verdict != "ready":
        return terminal.summary(report)
    subject = (
        "process of the job runs" if report.processes else "rank started with" if report.networks else "rank loads"
    )
    return f"Every {subject} NCCL {listed(report.nccl_versions)}. `inspect cluster` checks the network."


def show(report: Verification, page: Page, verbose: bool = False) -> None:
    terminal.show_verdict(page, report, summary(report))
    if report.processes:
        show_processes(page, report.processes)
    elif report.processes is None:
        show_ranks(page, report)
    terminal.show_findings(page, report)
    terminal.show_more(page, report)
