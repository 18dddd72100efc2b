"""Shapes for an SVG, which the template writes and escapes. Text is monospaced, so that its width is known here."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from inspector.report.text import printable

SMALL, LARGE = 6.7, 8.5  # the width of a character, in the stylesheet's 11 and 14 pixels
Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, width, height)

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    def meets(self, other: "Box", gap: float = 3) -> bool:
        across = self.x < other.right + gap and other.x < self.right + gap
        return across and self.y < other.bottom + gap and other.y < self.bottom + gap


@dataclass(frozen=True)
class Shape:
    tag: str  # an element's, or `mark` for the sign of a state
    style: str
    attributes: dict[str, object]
    text: str = ""
    tip: str = ""


def flat(text: str) -> str:
    return " ".join(printable(text).split())


def fitted(text: str, most: int) -> str:
    """Return the text in at most so many cells. It loses its middle if it must, since names differ at either end."""
    text = flat(text)
    if cell_len(text) <= most:
        return text
    return f"{chop_cells(text, most // 2)[0]}…{chop_cells(text[::-1], (most - 1) // 2)[0][::-1]}"


def wrapped(text: str, most: int, lines: int = 4) -> list[str]:
    """Return the text as lines, broken after a dot or a hyphen where that is possible."""
    pieces = [""]
    for word in re.split(r"(?<=[.-])", flat(text)):
        for part in chop_cells(word, most):
            if cell_len(pieces[-1] + part) > most:
                pieces.append("")
            pieces[-1] += part
    return pieces if len(pieces) <= lines else [*pieces[: lines - 1], fitted("".join(pieces[lines - 1 :]), most)]


def width_of(lines: list[str], character: float = SMALL) -> float:
    return character * max(map(cell_len, lines), default=0)


@dataclass
class Canvas:
    width: float
    height: float = 0
    shapes: list[Shape] = field(default_factory=list)
    taken: list[Box] = field(default_factory=list)  # where no label may go

    def add(self, tag: str, style: str, text: str = "", tip: str = "", **attributes: object) -> None:
        rounded = {name: round(value, 1) if isinstance(value, float) else value for name, value in attributes.items()}
        self.shapes.append(Shape(tag, style, rounded, text, tip))

    def rect(self, box: Box, style: str, radius: float = 0, tip: str = "") -> None:
        self.add("rect", style, tip=tip, **box._asdict(), rx=radius)

    def path(self, style: str, *steps: str | float, tip: str = "") -> None:
        self.add("path", style, tip=tip, d=" ".join(step if isinstance(step, str) else f"{step:.1f}" for step in steps))

    def text(self, x: float, y: float, text: str, style: str = "") -> None:
        """Add a line of text whose middle is at `y`."""
        self.add("text", style, text, x=x, y=y + 4)

    def upright(self, x: float, y: float, text: str, style: str = "") -> None:
        self.add("text", style, text, transform=f"translate({x + 4:.1f} {y:.1f}) rotate(-90)")

    def mark(self, x: float, y: float, state: str) -> None:
        self.add("mark", state, transform=f"translate({x - 8:.1f} {y - 8:.1f})")

    def label(self, box: Box, lines: list[str], state: str, tip: str = "") -> None:
        x, y = box.centre
        self.rect(box, f"label {state}", 6, tip)
        for index, line in enumerate(lines):
            self.text(x, y + 15 * (index - (len(lines) - 1) / 2), line, f"middle {state}")
        self.taken.append(box)


def label_size(lines: list[str]) -> Point:
    return width_of(lines) + 16, 15 * len(lines) + 9
