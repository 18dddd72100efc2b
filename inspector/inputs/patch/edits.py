"""What the editors of each kind of file share."""

from collections.abc import Iterable, Mapping

Edits = Mapping[str, str | None]  # None removes a variable
Replacement = tuple[int, int, str]  # the offsets of some text, and what takes its place


def with_replacements(text: str, replacements: Iterable[Replacement]) -> str:
    for start, end, new in sorted(set(replacements), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    """Return the offset after the end of the line."""
    return text.find("\n", offset) + 1 or len(text)


def indent_at(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : line_end(text, offset)].rstrip("\n")
    return line[: len(line) - len(line.lstrip())]


def with_last_line_ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def additions(edits: Edits) -> dict[str, str]:
    return {name: value for name, value in edits.items() if value is not None}
