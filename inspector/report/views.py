"""Each command's report has its own view, and every view writes to any page."""

from inspector.report import bench, hang, links, logs, plan, terminal, verify
from inspector.report.model import Report
from inspector.report.outline import Block, Outline
from inspector.report.page import Page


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
        case _:
            terminal.show(report, page)


def outline(report: Report, verbose: bool = False) -> list[Block]:
    page = Outline()
    show(report, page, verbose)
    return page.blocks
