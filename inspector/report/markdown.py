"""A report for a pull request or a bug report, in GitHub's Markdown."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby

from inspector import __version__
from inspector.checks.finding import Finding, grouped, listed
from inspector.report import outline, views
from inspector.report.model import Report
from inspector.report.text import printable

MOST_SHOWN = 16  # ranks, or sets of settings; GitHub takes 65,536 characters
# Code that the text marks itself, and words that would become a link, a mention or a reference.
AS_CODE = re.compile(r"`([^`]+)`|((?<![^\s(])[^\s`]{0,300}?(?:@|://|www\.|#\d)[^\s`]*)")
MARKUP = re.compile(r"[\\`*<>&$~|]|\[(?=[^\]]*\][(\[:]|[\^ xX!])|(?<![^\W_])_|_(?![^\W_])")
OPENS_BLOCK = re.compile(r"^(?:[#+=-]|\d{1,9}(?=[.)](?: |$)))")


def inline(text: str) -> str:
    """Text from a host or a log stays text."""
    parts = AS_CODE.split(printable(" ".join(text.split())))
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
    for pasted, lines in groupby(one.fix.splitlines(), lambda line: line.startswith("  ")):
        if pasted:
            yield from filter(None, [lead.strip(), fenced((line[2:] for line in lines), "sh")])
        else:
            yield lead + inline(" ".join(lines))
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


def rank_lines(report: Report) -> Iterator[str]:
    blamed = {host for one in report.findings[:1] for host in one.hosts}
    ranks = [rank for rank in report.ranks if rank.lines]
    chosen = sorted(sorted(range(len(ranks)), key=lambda at: ranks[at].host not in blamed)[:MOST_SHOWN])
    if ranks:
        yield "### What each rank logged"
    for rank in (ranks[at] for at in chosen):
        title = ("A process" if rank.rank is None else f"Rank {rank.rank}") + f" on {rank.host}" * bool(rank.host)
        yield f"**{inline(title)}**"
        yield fenced(rank.lines)
    if len(chosen) < len(ranks):
        yield f"{len(ranks) - len(chosen)} more ranks are in `--json`."


def settings(report: Report) -> Iterator[str]:
    if not report.settings:
        return
    first, *others = (one.values.items() for one in report.settings)
    common = [item for item in first if all(item in own for own in others)]
    rest = grouped((tuple(i for i in one.values.items() if i not in common), one.hosts) for one in report.settings)
    sections = [("On every host", common)] * bool(common)
    sections += [(f"On {listed(h for own in hosts for h in own)}", list(own)) for own, hosts in rest.items() if own]
    yield "### The settings that were inspected"
    for title, own in sections[:MOST_SHOWN]:
        yield f"{inline(title)}:"
        yield fenced((f"{name}={shlex.quote(value)}" for name, value in own), "sh")
    if len(sections) > MOST_SHOWN:
        yield f"{len(sections) - MOST_SHOWN} more are in `--json`."
    elif not sections:
        yield "None is set."


def render(report: Report, verbose: bool = False) -> str:
    parts = [part for block in views.outline(report, verbose) for part in rendered(block)]
    parts += [*settings(report), *rank_lines(report)]
    return "\n\n".join([*parts, f"From `inspect {views.command(report)}`, nccl-fabric-inspector {__version__}.\n"])
