"""The templates' filters. What they do not escape themselves, they leave to Jinja."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from inspector.report import playbooks
from inspector.report.outline import fix_parts
from inspector.report.text import printable

RESULTS = {
    "ok": "good", "connects": "good", "faster": "good",
    "fails": "error", "failed": "error", "wrong-result": "error", "slow": "error", "slower": "error",
    "straggler": "error", "miscabled": "error",
    "depends": "warning", "tcp": "warning", "timeout": "warning",
}  # fmt: skip
NAMING_COLUMNS = ("host", "hosts", "from", "to", "port", "name", "figure")
QUOTED = re.compile(r"`([^`\n]+)`")


def harmless(value: object) -> object:
    if isinstance(value, Markup):
        return Markup(printable(str(value)))
    return printable(value) if isinstance(value, str) else value


def prose(text: str) -> Markup:
    parts = enumerate(QUOTED.split(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)


def result(cell: str, column: str) -> str:
    """The state that a table's cell reports, if any. A host may be named `ok`, and a prediction is not a pass."""
    state = "" if column in NAMING_COLUMNS else RESULTS.get(cell.rpartition(" ")[2], "")
    return "" if state == "good" and "predicted" in column else state


def continues(row: list[str]) -> bool:
    """A row of folded names, or a link's second end, belongs to the one above."""
    return row[0].startswith("└") or (len(row) > 2 and not any(row[2:]))


@cache
def playbook(code: str) -> tuple[str, Markup] | None:
    """Its title, and the rest with headings that fit under a finding's."""
    if code not in playbooks.codes():
        return None
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "link", "autolink"])
    tokens = parser.parse(playbooks.read(code).partition("\n")[2])
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h4"
    return playbooks.title(code), Markup(parser.renderer.render(tokens, parser.options, {}))


FILTERS: dict[str, Callable[..., Any]] = {
    "prose": prose,
    "fix_parts": fix_parts,
    "result": result,
    "continues": continues,
    "playbook": playbook,
    "kind": lambda block: type(block).__name__,
}
