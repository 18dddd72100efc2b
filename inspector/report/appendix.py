"""What the terminal leaves out, and a report that is passed on ends with."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.checks.finding import grouped, listed
from inspector.report.model import Report
from inspector.report.text import unbroken

Part = tuple[str, list[str]]  # a title, and lines


@dataclass(frozen=True)
class Folded:
    title: str
    language: str
    parts: list[Part]
    left_out: int


def settings(report: Report, blamed: set[str]) -> Iterator[Part]:
    lines = [[f"{name}={shlex.quote(value)}" for name, value in one.values.items()] for one in report.settings]
    common = [line for own in lines[:1] for line in own if all(line in other for other in lines)]
    hosts = [host for one in report.settings for host in one.hosts]
    yield f"On {'every host' if set(hosts) >= set(report.hosts) else listed(hosts)}", common
    rest = grouped(
        (tuple(line for line in own if line not in common), host)
        for one, own in zip(report.settings, lines, strict=True)
        for host in one.hosts
    )
    for own, names in sorted(rest.items(), key=lambda item: blamed.isdisjoint(item[1])):
        yield f"{'Also on' if common else 'On'} {listed(names)}", list(own)


def logged(report: Report, blamed: set[str]) -> Iterator[Part]:
    for one in sorted(report.ranks, key=lambda one: one.host not in blamed):
        yield ("A process" if one.rank is None else f"Rank {one.rank}") + f" on {one.host}" * bool(one.host), one.lines


def appendix(report: Report, most: int) -> Iterator[Folded]:
    """The hosts at fault come first, since only `most` parts of a section are shown."""
    blamed = {host for one in report.findings if one.severity == "error" for host in one.hosts}
    for title, language, parts in (
        ("The settings that were inspected", "sh", settings(report, blamed)),
        ("What each rank logged", "text", logged(report, blamed)),
    ):
        if filled := [(name, list(map(unbroken, lines))) for name, lines in parts if lines]:
            yield Folded(title, language, filled[:most], len(filled[most:]))
