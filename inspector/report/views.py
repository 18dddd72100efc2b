"""Each command's report has its own view, and every view writes to any page."""

from importlib import import_module

from inspector.report import terminal
from inspector.report.model import BlockReport, Report
from inspector.report.outline import Block, Outline
from inspector.report.page import Page


def show(report: Report, page: Page, verbose: bool = False) -> None:
    if isinstance(report, BlockReport):
        terminal.show_block_notes(page, report)
        if report.usable:
            terminal.show_fabric(page, report)
    elif type(report) is Report:
        terminal.show(report, page, verbose)
    else:  # the view is beside the type, so that a command loads only its own
        import_module(type(report).__module__).show(report, page, verbose)


def outline(report: Report, verbose: bool = False) -> list[Block]:
    page = Outline()
    show(report, page, verbose)
    return page.blocks
