"""Findings, and the wording that they share."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from msgspec import Struct, field

from inspector.checks import paste

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
MOST_EVIDENCE = 8
NUMBERED = re.compile(r"([\w.-]*?)(\d{1,9})([A-Za-z_.-]*)", re.ASCII)

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Finding(Struct, kw_only=True):
    code: str
    severity: Severity
    basis: Literal["predicted", "observed"] = "predicted"
    hosts: list[str]  # those at fault, not those that suffer
    ranks: list[int] = field(default_factory=list)
    message: str
    evidence: list[str] = field(default_factory=list)
    fix: str  # lines indented by two spaces are to be pasted


class Gap(Struct):
    """Something that the verdict needs, and that could not be inspected."""

    hosts: list[str]
    reason: str


def unique(items: Iterable[K]) -> list[K]:
    return list(dict.fromkeys(items))


def grouped(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def minority(values: Mapping[str, Hashable]) -> list[str]:
    """The hosts that differ from the commonest value, or all of them on a tie."""
    (commonest, count), *others = Counter(values.values()).most_common()
    tied = bool(others) and others[0][1] == count
    return [host for host, value in values.items() if tied or value != commonest]


def runs(names: Iterable[object]) -> dict[str, int]:
    """The ranges, each with the number of names in it."""
    found: list[tuple[str, str, str, str]] = []  # prefix, first, last, suffix
    parsed = [
        match.groups() if (match := NUMBERED.fullmatch(word)) else (word, "", "") for word in unique(map(str, names))
    ]
    for members in grouped(((prefix, suffix), (prefix, digits, suffix)) for prefix, digits, suffix in parsed).values():
        for prefix, digits, suffix in sorted(members, key=lambda one: int(one[1] or -1)):
            before, first, last, after = found[-1] if found else ("", "", "", "")
            if last and (before, after, str(int(last) + 1).zfill(len(last))) == (prefix, suffix, digits):
                found[-1] = prefix, first, digits, suffix
            else:
                found.append((prefix, digits, digits, suffix))
    counts = {}
    for prefix, first, last, suffix in found:
        span = first if first == last else f"[{first}-{last}]" if prefix or suffix else f"{first}-{last}"
        counts[prefix + span + suffix] = int(last or 0) - int(first or 0) + 1
    return counts


def ranges(names: Iterable[object]) -> list[str]:
    """Names that count up in their last number, as `node[001-127]`, which hosts.yaml and --exclude read back."""
    return list(runs(names))


def listed(names: Iterable[object], most: int = 6) -> str:
    words = unique(map(str, names))
    if len(words) > most:
        folded = runs(words)
        if len(folded) > most:
            shown = list(folded)[: most - 1] if len(folded) < len(words) else words[: most - 1]
            return paste.one_line(f"{', '.join(shown)} and {len(words) - sum(folded[one] for one in shown)} more")
        words = list(folded)
    return paste.one_line(" and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])))


def capped(lines: Iterable[str], most: int = MOST_EVIDENCE) -> list[str]:
    kept = unique(lines)
    return kept if len(kept) <= most else [*kept[: most - 1], f"... and {len(kept) - most + 1} more"]


def per_host(hosts: Sequence[str], describe: Callable[[str], str]) -> list[str]:
    """One line for all the hosts of which the same is true."""
    return [f"{listed(names)}: {text}" for text, names in grouped((describe(host), host) for host in hosts).items()]


def naming(text: str, hosts: Sequence[str]) -> str:
    """Fills in the HOST of a shared message where only one host is meant."""
    return re.sub(r"\bHOST\b", lambda _: paste.word(hosts[0]), text) if len(hosts) == 1 else text
