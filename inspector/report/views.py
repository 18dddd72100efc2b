"""Each command's report has its own view, and every view writes to any page."""

from inspector.report import bench, hang, links, logs, plan, terminal, verify
from inspector.report.model import BlockReport, Report
from inspector.report.outline import Block, Outline
from inspector.report.page import Page

KINDS: dict[str, type[Report]] = {
    "cluster": Report,
    "env": BlockReport,
    "verify": verify.Verification,
    "links": links.LinksReport,
    "logs": logs.LogReport,
    "plan": plan.PlanReport,
    "hang": hang.HangReport,
    "bench": bench.BenchReport,
}


def show(report: Report, page: Page, verbose: bool = False) -> None:
    match report:
        case bench.BenchReport():
            bench.show(report, page)
        case hang.HangReport():
            hang.show(report, page)
        case links.LinksReport():
            links.show(report, page, verbose)
        case logs.LogReport():
            logs.show(report, page)
        case plan.PlanReport():
            plan.show(report, page, verbose)
        case verify.Verification():
            verify.show(report, page)
        case BlockReport():
            terminal.show_block_notes(page, report)
            if report.usable:
                terminal.show_fabric(page, report)
        case _:
            terminal.show(report, page, verbose)


def command(report: Report) -> str:
    return next(name for name, kind in KINDS.items() if type(report) is kind)


def outline(report: Report, verbose: bool = False) -> list[Block]:
    page = Outline()
    show(report, page, verbose)
    return page.blocks
