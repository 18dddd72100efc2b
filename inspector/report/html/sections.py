"""The outline's blocks in sections, with the pictures that only a page can show."""

import re
from dataclasses import dataclass, field

from inspector.checks.finding import Finding
from inspector.report.appendix import Folded, appendix
from inspector.report.bench import BenchReport
from inspector.report.html import plots
from inspector.report.html.canvas import fitted
from inspector.report.html.diagram import Diagram, diagram
from inspector.report.html.plots import Plots
from inspector.report.model import Report
from inspector.report.outline import Block, Heading, Lines, Table
from inspector.report.views import outline

FINDINGS, GAPS = "Findings", "Not inspected"


@dataclass
class Section:
    title: str
    blocks: list[Block | Diagram | Plots | Folded] = field(default_factory=list)

    @property
    def has_settings(self) -> bool:
        return any(isinstance(block, Lines) and block.kind == "settings" for block in self.blocks)

    @property
    def has_table(self) -> bool:
        return any(isinstance(block, Table) for block in self.blocks)

    @property
    def short_title(self) -> str:
        return "Settings" if self.has_settings else fitted(re.split("[:,] ", self.title)[0], 40)

    @property
    def urgent(self) -> bool:
        return self.title in (FINDINGS, GAPS) or self.has_settings


def split(blocks: list[Block]) -> list[Section]:
    """The first has no title, and holds the verdict."""
    sections = [Section("")]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(Section(block.text))
            continue
        if isinstance(block, Finding) and sections[-1].title != FINDINGS:
            sections.append(Section(FINDINGS))
        sections[-1].blocks.append(block)
    return sections


def titled(sections: list[Section], *starts: str) -> Section | None:
    return next((section for section in sections if section.title.startswith(starts)), None)


def add_diagram(sections: list[Section], report: Report) -> None:
    if not (drawn := diagram(report)):
        return
    section = titled(sections, "Fabric: ", "Links: ")
    if not section:
        sections.append(Section("Fabric" if len(report.hosts) > 1 else "The host's ports", [drawn]))
    elif section.has_table:
        sections.insert(sections.index(section) + 1, Section("Each link", section.blocks))
        section.blocks = [drawn]
    else:
        rest = (one for one in section.blocks if not (isinstance(one, Lines) and one.kind == "drawing"))
        section.blocks = [drawn, *rest]


def without_column(table: Table, name: str) -> Table:
    return Table(
        [[cell for cell, title in zip(row, table.rows[0], strict=True) if title != name] for row in table.rows]
    )


def add_plots(sections: list[Section], report: BenchReport) -> None:
    for start, figures in plots.by_heading(report.bench).items() if report.bench else ():
        if (section := titled(sections, start)) and figures:
            rest = (without_column(one, "histogram") if isinstance(one, Table) else one for one in section.blocks)
            section.blocks = [Plots(figures), *rest]


def arrange(report: Report, verbose: bool) -> tuple[Section, list[Section]]:
    """A terminal is read from its end, and a page from its top: so here the fixes come before the first table."""
    top, *sections = split(outline(report, verbose))
    add_diagram(sections, report)
    if isinstance(report, BenchReport):
        add_plots(sections, report)
    if folded := list(appendix(report, most=32)):
        sections.append(Section("Details", [*folded]))
    overview = next((at for at, section in enumerate(sections) if section.has_table), len(sections))
    return top, sections[:overview] + sorted(sections[overview:], key=lambda section: not section.urgent)
