"""Which of the names in a log are hosts, and which were made by torn lines."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

WELL_SEEN = 4  # lines


class Writer(NamedTuple):
    name: str
    pid: int | None


def dwarfed(lines: int, other: int) -> bool:
    """Return whether a count of lines is so far below the other that it may be an accident."""
    return other > 1 if lines == 1 else lines * 3 <= other and other > 0


def resolve(trusted: Mapping[Writer, int], torn: bool) -> dict[Writer, Writer | None]:
    """Return the process that each writer really is, or None if that is unknown.

    `trusted` counts each writer's lines that start cleanly. A tear joins a stump to a name (`0mew0`), takes its first
    letters (`ew0`), or both. The pid survives that, but containers give every host the same pids, so it cannot decide
    alone.
    """
    by_pid: dict[int | None, dict[str, int]] = {}
    totals: Counter[str] = Counter()
    for writer, lines in trusted.items():
        by_pid.setdefault(writer.pid, {})[writer.name] = lines
        totals[writer.name] += lines
    most = max(trusted.values(), default=0)
    most_by_pid = {pid: max(names.values()) for pid, names in by_pid.items()}

    def process(writer: Writer) -> Writer | None:
        name, lines = writer.name, trusted[writer]
        if lines and not dwarfed(lines, most_by_pid[writer.pid]):
            stronger = []
        else:
            stronger = [other for other, count in by_pid[writer.pid].items() if dwarfed(totals[name], count)]
        if longer := [other for other in stronger if name.endswith(other)]:
            return Writer(max(longer, key=lambda other: trusted[Writer(other, writer.pid)]), writer.pid)
        if shorter := [other for other in stronger if other.endswith(name)]:
            return Writer(shorter[0], writer.pid) if len(shorter) == 1 else None
        rare = most >= WELL_SEEN and (lines == 1 or lines * 30 <= most)
        spliced = any(other[-2:] == name[-2:] and len(other) != len(name) for other in stronger)
        if not lines or (rare and lines < WELL_SEEN and (torn or spliced)):
            return None
        return writer

    found = {writer: process(writer) for writer in trusted}
    # No lines are given to a name that is itself in doubt.
    return {writer: target if target and found[target] == target else None for writer, target in found.items()}
