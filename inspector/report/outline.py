"""What a report puts on a page, as blocks. Markdown and HTML are made from these, and so say what the terminal says."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from inspector.checks.finding import Finding
from inspector.checks.verdict import Verdict
from inspector.report.page import Page
from inspector.report.text import unbroken


@dataclass(frozen=True)
class Headline:
    verdict: Verdict
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # a label before the text
    dim: bool = False


@dataclass(frozen=True)
class Items:
    texts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Lines:
    """To be shown as they are. Settings are for pasting."""

    kind: Literal["text", "drawing", "settings"]
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]  # the first is the heading


Block = Headline | Heading | Paragraph | Items | Lines | Table | Finding


def fix_parts(fix: str) -> Iterator[tuple[bool, str]]:
    """Each says whether it is to be pasted."""
    for pasted, lines in groupby(fix.split("\n"), lambda line: line.startswith("  ")):
        if pasted:
            yield True, "\n".join(line[2:] for line in lines)
        else:
            yield from ((False, line) for line in lines if line)


class Outline(Page):
    """The texts are raw: whoever renders them escapes them."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def line(self, *parts: str | tuple[str, str]) -> None:
        if text := "".join(part if isinstance(part, str) else part[0] for part in parts):
            last = self.blocks[-1] if self.blocks else None
            if not (isinstance(last, Lines) and last.kind == "text"):
                self.blocks.append(last := Lines("text"))
            last.lines.append(unbroken(text.removeprefix("  ")))

    def paragraph(self, text: str, first: str = "", indent: str | None = None, style: str = "", lead: str = "") -> None:
        if first.strip() != "-":
            self.blocks.append(Paragraph(text, first.strip(), style == "dim"))
        elif self.blocks and isinstance(last := self.blocks[-1], Items):
            last.texts.append(text)
        else:
            self.blocks.append(Items([text]))

    def table(self, rows: list[list[str]]) -> None:
        self.blocks.append(Table(rows))

    def heading(self, text: str) -> None:
        self.blocks.append(Heading(text))

    def verdict(self, verdict: Verdict, text: str) -> None:
        self.blocks.append(Headline(verdict, text))

    def verbatim(self, kind: Literal["drawing", "settings"], lines: list[str]) -> None:
        if lines:
            self.blocks.append(Lines(kind, list(map(unbroken, lines))))

    def finding(self, finding: Finding) -> None:
        self.blocks.append(finding)

    def hint(self, text: str) -> None:
        """It is for someone at a terminal."""
