"""A report for a pull request or a bug report, in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator

from inspector import __version__
from inspector.checks.finding import Finding
from inspector.report import outline, views
from inspector.report.appendix import Folded, appendix
from inspector.report.model import Report
from inspector.report.text import one_line, printable

MOST_SHOWN = 16  # ranks, or sets of settings; GitHub takes 65,536 characters
# Code that the text marks itself, and words that would become a link, a mention or a reference.
AS_CODE = re.compile(r"`([^`]+)`|((?<![^\s(])[^\s`]{0,300}?(?:@|://|www\.|#\d)[^\s`]*)")
MARKUP = re.compile(r"[\\`*<>&$~|]|\[(?=[^\]]*\][(\[:]|[\^ xX!])|(?<![^\W_])_|_(?![^\W_])")
OPENS_BLOCK = re.compile(r"^(?:[#+=-]|\d{1,9}(?=[.)](?: |$)))")


def inline(text: str) -> str:
    """Text from a host or a log stays text."""
    parts = AS_CODE.split(one_line(text))
    pieces = [
        f"`{part}`" if at % 3 else MARKUP.sub(r"\\\g<0>", part) for at, part in enumerate(parts) if part is not None
    ]
    joined = "".join(pieces).replace("``", "` `")  # two spans that touch would be read as one fence
    return OPENS_BLOCK.sub(lambda found: found[0] + "\\" if found[0].isdigit() else "\\" + found[0], joined)


def fenced(lines: Iterable[str], language: str = "text") -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def items(texts: Iterable[str]) -> str:
    return "\n".join(f"- {inline(text)}" for text in texts)


def table(rows: list[list[str]]) -> str:
    # A bar ends a cell even inside code.
    cells = [[re.sub(r"(?<!\\)\|", r"\\|", inline(cell)) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells[0], ["---"] * len(cells[0]), *cells[1:]])


def finding(one: Finding) -> Iterator[str]:
    yield f"### {one.severity.capitalize()}: `{one.code}` ({one.basis})"
    yield inline(one.message)
    if one.evidence:
        yield items(one.evidence)
    lead = "**Fix:** "
    for pasted, text in outline.fix_parts(one.fix):
        yield from filter(None, [lead.strip(), fenced([text], "sh")]) if pasted else [lead + inline(text)]
        lead = ""


def rendered(block: outline.Block) -> Iterator[str]:
    match block:
        case outline.Headline(verdict, text):
            yield f"## NCCL: {verdict.replace('-', ' ')}"
            yield inline(text)
        case outline.Heading(text):
            yield f"### {inline(text)}"
        case outline.Paragraph(text, lead):
            yield f"**{inline(lead)}** {inline(text)}" if lead else inline(text)
        case outline.Items(texts):
            yield items(texts)
        case outline.Lines(kind, lines):
            yield fenced(lines, "sh" if kind == "settings" else "text")
        case outline.Table(rows):
            yield table(rows)
        case Finding():
            yield from finding(block)


def appended(section: Folded) -> Iterator[str]:
    yield f"### {section.title}"
    for title, lines in section.parts:
        yield f"**{inline(title)}**"
        yield fenced(lines, section.language)
    if section.left_out:
        yield f"{section.left_out} more are in `--json`."


def render(report: Report, verbose: bool = False) -> str:
    parts = [part for block in views.outline(report, verbose) for part in rendered(block)]
    parts += [part for section in appendix(report, MOST_SHOWN) for part in appended(section)]
    return "\n\n".join([*parts, f"From `inspect {report.COMMAND}`, nccl-fabric-inspector {__version__}.\n"])
