"""The report for people: the verdict first, and readable at 80 columns without colour."""

from collections.abc import Iterable, Iterator

from inspector.checks.finding import Finding, capped, grouped, listed
from inspector.report.drawing import draw
from inspector.report.drift import show_drift
from inspector.report.environment import shell_lines
from inspector.report.model import BlockReport, Rank, Report
from inspector.report.page import STYLES, Page
from inspector.snapshot.run import GLOO_STEP

MOST_DIAGNOSTICS = 40
RANKS_TITLES = {"done": "Ranks", "gloo-only": "Ranks, over Gloo on CPUs; NCCL was not run"}


def first_error(findings: Iterable[Finding]) -> str:
    errors = [one for one in findings if one.severity == "error"]
    return errors[0].message + f" That is the first of {len(errors)} errors." * (len(errors) > 1) if errors else ""


def summary(report: Report) -> str:
    if error := first_error(report.findings):
        return error
    ranks = f"{len(report.ranks)} rank{'s' * (len(report.ranks) > 1)}"
    gloo = f"Gloo ran on {ranks}, with correct results. NCCL was not run"
    if report.verdict == "unknown":
        blocking = [one.message for one in report.findings if one.code in ("host-unreachable", "gpu-busy")]
        if report.live_run == "gloo-only" and not blocking and all(outcome(rank) == "ok" for rank in report.ranks):
            return f"{gloo}, and not all that a prediction needs could be inspected."
        return blocking[0] if blocking else "No error was found, but not everything could be inspected."
    over = " over TCP" if "tcp" in report.operations.values() else ""
    if report.live_run == "done":
        through = " through torch" if report.runner == "torch" else ""
        return f"NCCL {listed(report.nccl_versions)} ran on {ranks}{over}{through}, with correct results."
    if report.live_run == "gloo-only":
        return f"{gloo}: that it connects{over} is a prediction."
    return f"This is a prediction: NCCL should connect{over}, but it was not run."


def outcome(rank: Rank) -> str:
    stops = [(step, result) for step, result in rank.steps.items() if result not in ("ok", "skipped")]
    return " ".join(stops[0]) if stops else "ok" if "ok" in rank.steps.values() else "not run"


def rank_rows(report: Report) -> Iterator[list[str]]:
    yield ["rank", "host", "NCCL", "network", "result", "overrides"]
    for rank in report.ranks:
        overrides = " ".join(f"{old}>{new}" for old, new in rank.overrides)
        yield [
            str(rank.rank),
            rank.host,
            rank.nccl_version or "?",
            rank.network or "?",
            outcome(rank),
            overrides or "none",
        ]


def device_names(rank: Rank) -> str:
    fused = {
        number: "+".join(str(rank.devices.index(n)) if n in rank.devices else n for n in name.split("+"))
        for number, name in rank.fused.items()
    }
    return ", ".join(f"{number}={name}" for number, name in [*enumerate(rank.devices), *fused.items()])


def live_result(report: Report, step: str) -> str:
    results = {rank.steps.get(step, "skipped") for rank in report.ranks}
    return next((one for one in ("failed", "timeout", "wrong-result", "ok") if one in results), "not run")


def operation_rows(report: Report) -> Iterator[list[str]]:
    gloo_only = report.live_run == "gloo-only"
    yield ["operation", *(["NCCL, predicted", "Gloo, live"] if gloo_only else ["predicted", "live"])]
    for name, predicted in report.operations.items():
        yield [name, predicted, live_result(report, name)]
    if not gloo_only and any(GLOO_STEP in rank.steps for rank in report.ranks):
        yield ["Gloo group", "", live_result(report, GLOO_STEP)]


def routing_line(report: Report) -> str:
    assert report.routing
    routing, count = report.routing, len(report.hosts)
    need = {True: "required", False: "not required", None: "cannot tell whether required"}[routing.required]
    having = f"{len(routing.supported)} of {count} hosts support it, {len(routing.enabled)} use it"
    return f"Subnet-aware routing: {need}; {having}."


def show_fabric(page: Page, report: Report) -> None:
    topology = report.topology
    if topology and len(report.hosts) > 1:
        source = (
            "as traced" if topology.links and all(link.measured for link in topology.links) else "by their addresses"
        )
        page.heading(f"Fabric: {topology.kind or 'unknown'}, {len(report.hosts)} hosts, {source}")
        page.verbatim("drawing", draw(report))
        page.paragraph(routing_line(report), "  ")
        if report.live_run != "done" and any(link.infiniband for link in topology.links):
            page.paragraph(
                "Ports with the same subnet manager are taken to share a subnet; a live run proves it.", "  "
            )
    page.heading(RANKS_TITLES.get(report.live_run, "Ranks, as predicted"))
    page.rank_table([row[:2] + row[4:5] if report.live_run == "gloo-only" else row for row in rank_rows(report)])
    for names, hosts in grouped((device_names(rank), rank.host) for rank in report.ranks if rank.devices).items():
        where = "" if set(hosts) == set(report.hosts) else f" of {listed(hosts)}"
        page.paragraph(f"Devices{where}: {names}", "  ", "    ", "dim")
    page.line()
    page.table(list(operation_rows(report)))


def show_connections(page: Page, report: Report) -> None:
    page.heading("Connections, as predicted")
    for one in report.connections:
        page.line("  ", (one.verdict, STYLES[one.status]), (f" ({', '.join(one.used_by)})", "dim"))
        for word, end in (("from", one.sender), ("to  ", one.receiver)):
            page.line(f"    {word} {end.host} {end.device}, GID {end.gid_index}: {end.gid or 'empty'}")


def show_verdict(page: Page, report: Report, text: str) -> None:
    page.verdict(report.verdict, text)
    if report.job:
        page.paragraph(report.job, "  ")
    if report.label:
        page.paragraph(report.label, "  ", style="dim")
    if report.redacted:
        page.paragraph("Redacted: names, addresses and home paths are not the real ones.", "  ", style="dim")


def show_findings(page: Page, report: Report) -> None:
    for finding in report.findings:
        page.finding(finding)
    notes = [f"{listed(gap.hosts)}: {gap.reason}" if gap.hosts else gap.reason for gap in report.unknown]
    notes += ["the live run was not done"] if report.live_run == "not-done" else []
    for title, lines in (("Not inspected", notes), ("The live run differed from the prediction", report.differences)):
        if lines:
            page.heading(title)
            for line in lines:
                page.paragraph(line, "  - ")


def show_environment(page: Page, report: Report) -> None:
    block = report.environment or {}
    page.heading("The settings for this fabric" + (", once NCCL is upgraded" if block["needs_upgrade"] else ""))
    page.verbatim("settings", list(shell_lines(block, report.hosts)))


def show_block_notes(page: Page, report: BlockReport, with_block: bool = True) -> None:
    printed = report.usable
    if not printed:
        lead = "No settings can make this work. " if report.verdict == "not-ready" and not report.runner else ""
        show_verdict(page, report, lead + summary(report))
    else:
        show_verdict(page, report, f"{summary(report)} That is with this block in place.")
    show_findings(page, report)
    if report.environment and (with_block or not printed):
        show_environment(page, report)


def show_more(page: Page, report: Report) -> None:
    if code := next((one.code for one in report.findings if one.severity != "info"), None):
        page.hint(f"More: inspect explain {code}")


def show(report: Report, page: Page, verbose: bool = False) -> None:
    show_verdict(page, report, summary(report))
    if report.since:
        show_drift(page, report, report.since, verbose)
    show_fabric(page, report)
    if report.diagnostics:
        page.heading("NCCL's own diagnostics")
        for line in capped(report.diagnostics, MOST_DIAGNOSTICS):
            page.paragraph(line, "  ", "    ")
    if report.connections:
        show_connections(page, report)
    show_findings(page, report)
    if report.environment:
        show_environment(page, report)
    show_more(page, report)
