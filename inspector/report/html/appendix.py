"""What the terminal leaves out, folded at the end of the page."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.checks.finding import listed
from inspector.report.model import Report

MOST_PARTS = 32


@dataclass(frozen=True)
class Folded:
    title: str
    parts: list[tuple[str, list[str]]]  # each with its title
    left_out: int


def appendix(report: Report) -> Iterator[Folded]:
    blamed = {host for one in report.findings if one.severity == "error" for host in one.hosts}
    settings = [
        (f"On {listed(one.hosts)}", [f"{name}={shlex.quote(value)}" for name, value in one.values.items()])
        for one in sorted(report.settings, key=lambda one: blamed.isdisjoint(one.hosts))
    ]
    logged = [
        (("A process" if one.rank is None else f"Rank {one.rank}") + f" on {one.host}" * bool(one.host), one.lines)
        for one in sorted(report.ranks, key=lambda one: one.host not in blamed)
    ]
    for title, parts in (("The settings that were inspected", settings), ("What each rank logged", logged)):
        if filled := [part for part in parts if part[1]]:
            yield Folded(title, filled[:MOST_PARTS], len(filled[MOST_PARTS:]))
