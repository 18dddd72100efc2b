"""A terminal page that wraps prose and leaves commands whole."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import IO, Literal

from rich.console import Console
from rich.text import Text

from inspector.checks.finding import Finding, grouped, ranges
from inspector.checks.verdict import Verdict
from inspector.report.text import unbroken

STYLES = {
    "ready": "bold green", "not-ready": "bold red", "unknown": "bold yellow",
    "error": "bold red", "warning": "bold yellow", "info": "bold cyan",
    "connects": "green", "ok": "green", "fails": "red", "failed": "red", "wrong-result": "red",
    "depends": "yellow", "tcp": "yellow", "timeout": "yellow",
}  # fmt: skip
ASCII = str.maketrans("│┌─└┘●", "|+-++o")
WIDEST, MOST_ROWS = 100, 16


def folded(columns: Sequence[Iterable[object]], widths: Sequence[int], rest: Sequence[str]) -> Iterator[list[str]]:
    """One entry of a table: columns of names as ranges, on as many rows as they need, and then the other cells."""
    pieces = [
        textwrap.wrap(" ".join(ranges(names)), width, break_long_words=False, break_on_hyphens=False)
        for names, width in zip(columns, widths, strict=True)
    ]
    for at, cells in enumerate(zip_longest(*pieces, fillvalue="")):
        yield [*cells, *("" if at else cell for cell in rest)]


class Page:
    def __init__(self, file: IO[str] | None = None) -> None:
        self.console = Console(file=file or sys.stdout, highlight=False, soft_wrap=True)
        self.width = max(40, min(self.console.width, WIDEST)) if self.console.is_terminal else 80

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Never wrapped, so that it can be pasted."""
        text = Text()
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            if not self.console.encoding.startswith("utf"):
                words = words.translate(ASCII).encode("ascii", "replace").decode()
            text.append(unbroken(words), style)
        text.rstrip()
        self.console.print(text)

    def paragraph(self, text: str, first: str = "", indent: str | None = None, style: str = "", lead: str = "") -> None:
        """`lead` is the style of `first`."""
        indent = " " * len(first) if indent is None else indent
        options = {"break_on_hyphens": False, "break_long_words": False}
        lines = textwrap.wrap(text, self.width, initial_indent=first, subsequent_indent=indent, **options)  # type: ignore[arg-type]
        for at, line in enumerate(lines):
            self.line(*([(line, style)] if at else [(first, lead), (line[len(first) :], style)]))

    def table(self, rows: list[list[str]]) -> None:
        """The first row is the heading. The last column wraps, and a cell that is a result gets its colour."""
        widths = [max(len(row[at]) for row in rows) + 2 for at in range(len(rows[0]) - 1)]
        room = max(20, self.width - sum(widths) - 2)
        for number, (*cells, last) in enumerate(rows):
            for piece in textwrap.wrap(last, room, break_on_hyphens=False) or [""]:
                padded = [*(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), piece]
                self.line(
                    "  ",
                    *((cell, STYLES.get(cell.strip().rpartition(" ")[2], "") if number else "dim") for cell in padded),
                )
                cells = [""] * len(cells)

    def rank_table(self, rows: list[list[str]]) -> None:
        """The first two columns are the rank and the host. In a long table, rows that agree in the rest become one."""
        heading, *body = rows
        if len(body) > MOST_ROWS:
            alike, body = grouped((tuple(row[2:]), row) for row in body), []
            for rest, members in alike.items():
                body += folded([[row[0] for row in members], [row[1] for row in members]], (12, 24), rest)
        self.table([heading, *body])

    def heading(self, text: str) -> None:
        self.line()
        self.paragraph(text, style="bold")

    def verdict(self, verdict: Verdict, text: str) -> None:
        self.paragraph(text, f"{verdict.replace('-', ' ').upper()}: ", "  ", lead=STYLES[verdict])

    def verbatim(self, kind: Literal["drawing", "settings"], lines: list[str]) -> None:
        for line in lines:
            self.line("  ", line)

    def hint(self, text: str) -> None:
        self.line()
        self.line((text, "dim"))

    def finding(self, finding: Finding) -> None:
        self.line()
        self.line(
            (finding.severity, STYLES[finding.severity]), " ", (finding.code, "bold"), (f" ({finding.basis})", "dim")
        )
        self.paragraph(finding.message, "  ")
        for evidence in finding.evidence:
            self.paragraph(evidence, "  - ", style="dim", lead="dim")
        for at, text in enumerate(finding.fix.split("\n")):
            if text.startswith("  "):
                self.line("       ", (text, "bold"))
            else:
                self.paragraph(text, "       " if at else "  Fix: ", lead="bold green")
