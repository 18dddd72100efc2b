"""The report of `inspect plan`."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import Struct

from inspector.checks import job, launch
from inspector.checks.case import Case
from inspector.checks.finding import Finding, grouped, listed, ranges, unique
from inspector.checks.groups import left_to_chance, numbers
from inspector.checks.offers import gpus, needs, offer_flags
from inspector.nccl.model import Outcome
from inspector.plan.cables import seats
from inspector.plan.fit import Fit
from inspector.report import terminal
from inspector.report.model import Communicator, Rank, Report, Topology
from inspector.report.page import Page, folded
from inspector.snapshot.launch import Shape
from inspector.snapshot.run import Operation

MOST_ROWS = 16
# A pass that leaves one of these out says so in its first line.
MAIN_SUBJECTS = (
    "the model's sizes",
    "the GPU count",
    "the cables",
    "the container's NCCL",
)


class PlannedRank(Rank):
    gpu: str | None = None  # the host's index, or a UUID. None if the rank has no GPU


class PlannedGroup(Communicator):
    kind: str
    ranks: list[int]
    hosts: list[str]
    operations: list[Operation]
    outcome: Outcome | Literal["local", "unchecked"]


class Alternative(Struct):
    split: str
    gpus: int
    flags: str
    needs: list[str]  # an order of hosts, or settings


class Plan(Struct):
    engine: str
    rules: str  # the release whose rules were applied
    split: str
    sizes: dict[str, int]
    gpus_needed: int
    gpus_visible: int | None
    model: Shape | None
    alternatives: list[Alternative]
    not_checked: list[str]
    supposed: str = ""  # what the ranks and groups take for granted


class PlanReport(Report, kw_only=True):
    COMMAND: ClassVar[str] = "plan"

    summary: str
    plan: Plan
    ranks: list[PlannedRank]  # type: ignore[assignment]
    communicators: list[PlannedGroup]  # type: ignore[assignment]


def planned_ranks(fit: Fit) -> Iterator[PlannedRank]:
    for rank, (slot, device) in enumerate([] if fit.refusals else seats(fit.engine)):
        if slot >= len(fit.pool):
            yield PlannedRank(rank, "")
        elif (visible := fit.pool[slot].visible) is None:
            yield PlannedRank(rank, fit.pool[slot].name, gpu=str(device))
        else:
            yield PlannedRank(rank, fit.pool[slot].name, gpu=visible[device] if device < len(visible) else None)


def planned_groups(fit: Fit, ranks: list[PlannedRank]) -> Iterator[PlannedGroup]:
    cables = fit.cables
    outcomes = {span: cables.outcome(span, cables.present) for span in set(cables.spans.values())} if cables else {}
    for group in fit.groups:
        hosts = unique(ranks[rank].host for rank in group.ranks)
        found = PlannedGroup(len(group.ranks), group.kind, [*group.ranks], hosts, [*group.operations], "unchecked")
        if cables and group in cables.spans:
            found.outcome = outcomes[cables.spans[group]]
            if found.outcome in ("connects", "fails") and cables.remedy and left_to_chance(cables):
                found.outcome = "fails" if "fails" in cables.outcomes(cables.remedy) else "depends"
        elif len(hosts) == 1 and all(ranks[rank].gpu for rank in group.ranks):
            found.outcome = "local"
        yield found


def summary(fit: Fit, findings: list[Finding], verdict: str) -> str:
    if error := terminal.first_error(findings):
        return error
    plan = f"For {fit.engine.describe()} on {gpus(fit.engine.world)}"
    if verdict == "unknown":
        return f"{plan}, no error was found, but not everything could be inspected."
    subjects = [note.partition(":")[0] for note in job.left_out(fit) if note.startswith(MAIN_SUBJECTS)]
    return f"{plan}, no known rule is broken." + f" That leaves out {listed(subjects)}." * bool(subjects)


def build(fit: Fit, case: Case | None) -> PlanReport:
    judgement, engine, shown = launch.judge(fit, case), fit.engine, fit.laid_out
    ranks = list(planned_ranks(shown))
    groups = list(planned_groups(shown, ranks))
    offers = fit.offers if any("nearest plans" in one.fix for one in judgement.findings) else []
    supposed = "" if shown is fit else f"with --nnodes {shown.engine.nodes}"
    return PlanReport(
        verdict=judgement.verdict,
        summary=summary(fit, judgement.findings, judgement.verdict),
        label=case.run.label if case else "",
        findings=judgement.findings,
        unknown=judgement.gaps,
        hosts=[machine.name for machine in fit.pool],
        topology=Topology(case.shape.kind, list(case.shape.order), []) if case else None,
        ranks=ranks,
        communicators=groups,
        plan=Plan(
            fit.launch.engine,
            engine.RELEASE,
            engine.describe(),
            {name: engine.launch.size(name) for name in engine.SPLIT},
            engine.world,
            fit.capacity,
            fit.launch.shape,
            [
                Alternative(one.engine.describe(engine), one.engine.world, offer_flags(fit, one), needs(one))
                for one in offers
            ],
            job.left_out(fit),
            supposed if engine.ordered or len(engine.devices) == 1 else "if Ray takes the hosts in this order",
        ),
    )


def host_rows(report: PlanReport) -> Iterator[list[str]]:
    """For many ranks: hosts that use the same GPUs share an entry, and the groups have their own table."""
    by_host = grouped((one.host or "none", one) for one in report.ranks)
    used = {host: " ".join(ranges((one.gpu or "none")[:12] for one in own)) for host, own in by_host.items()}
    yield ["ranks", "hosts", "GPUs"]
    for devices, hosts in grouped((text, host) for host, text in used.items()).items():
        yield from folded([[one.rank for host in hosts for one in by_host[host]], hosts], (16, 32), [devices])


def rank_rows(report: PlanReport) -> Iterator[list[str]]:
    kinds = unique(group.kind for group in report.communicators)[:5]
    cells = {
        (group.kind, rank): text
        for group in report.communicators
        for text in [numbers(group.ranks)]
        for rank in group.ranks
    }
    yield ["rank", "host", "GPU", *kinds]
    for one in report.ranks:
        yield [str(one.rank), one.host or "none", (one.gpu or "none")[:12], *(cells[kind, one.rank] for kind in kinds)]


def group_rows(report: PlanReport) -> Iterator[list[str]]:
    yield ["group", "ranks", "network", "operations"]
    for (kind, outcome), groups in grouped(((one.kind, one.outcome), one) for one in report.communicators).items():
        names = [numbers(one.ranks) for one in groups]
        ranks = " ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
        yield [kind, ranks, outcome, ", ".join(groups[0].operations)]


def model_line(shape: Shape) -> str:
    sizes = (
        (shape.layers, "{} layers"),
        (shape.heads, "{} heads"),
        (shape.kv_heads, "{} KV heads"),
        (shape.experts, "{} experts"),
        (shape.block and shape.block[0], "FP8 blocks of {}"),
    )
    return f"Model: {', '.join(text.format(size) for size, text in sizes if size)}, from {shape.source}"


def show(report: PlanReport, page: Page, verbose: bool) -> None:
    plan = report.plan
    terminal.show_verdict(page, report, report.summary)
    page.heading(f"Plan: {plan.split}, by the rules of {plan.rules}")
    if plan.model:
        page.paragraph(model_line(plan.model), "  ", "    ", "dim")
    if report.ranks:
        page.heading(f"Ranks and their groups, {plan.supposed}".removesuffix(", "))
        page.table(list(rank_rows(report) if verbose or len(report.ranks) <= MOST_ROWS else host_rows(report)))
    if report.communicators:
        page.line()
        page.table(list(group_rows(report)))
    terminal.show_findings(page, report)
    if plan.not_checked:
        page.heading("Not checked")
        for note in plan.not_checked:
            page.paragraph(note, "  - ")
    terminal.show_more(page, report)
