"""NCCL versions, and the ranges that users require."""

import re
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

DIAGNOSTICS_SINCE = (2, 31)  # the release that added NCCL_RUN_DIAGNOSTICS
LONGEST_RANGE = 200  # characters
PLAIN_VERSION = re.compile(r"v?[0-9]+(\.[0-9]+){0,2}(\.\*)?")


def numbers(version: str) -> tuple[int, ...]:
    """Return the first three numbers: (2, 30, 7) for `2.30.7+cuda13.0`, and (0,) for a text that has none."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]) or (0,)


def release(version: str) -> str:
    """Return the version without what a package or a patched build adds to it: `2.30.7` for `2.30.7+cuda13.0`."""
    return ".".join(map(str, numbers(version)))


def exactly(version: str) -> str:
    """Return the range that allows only that release, or any release if the version is not known."""
    if not any(numbers(version)):
        return ">=2"
    return f"=={release(version)}"


def in_pip_syntax(text: str) -> str:
    """Return a range as pip would write it, with commas between its clauses."""
    # A version may be pasted as NCCL or its package prints it: v2.30.7-1, 2.30.7+cuda13.0.
    text = re.sub(r"(?<=[0-9])(?:-[0-9](?![0-9.])|\+cuda[0-9.]+)", "", text)
    if bare_version := re.fullmatch(r"v?([0-9]+(?:\.[0-9]+){0,2})(?:\.[x*])?", text):
        return f"=={bare_version[1]}.*"
    return re.sub(r"(?<=[0-9*]) +(?=[<>=!~])", ",", text)


@dataclass(frozen=True)
class Requirement:
    """A range of NCCL versions, with the text that the user wrote for it."""

    text: str
    specifiers: SpecifierSet

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read a range as pip writes it, or raise ValueError. A bare `2.30` means any 2.30 release."""
        text = text.strip()
        try:
            specifiers = SpecifierSet(in_pip_syntax(text) if len(text) <= LONGEST_RANGE else "")
        except InvalidSpecifier:
            specifiers = SpecifierSet()
        # pip's suffixes, such as rc1, are refused: they would be compared with a version that has none.
        if not len(specifiers) or not all(PLAIN_VERSION.fullmatch(clause.version) for clause in specifiers):
            raise ValueError(f"{text[:60]!r} is not a version range; write one such as '>=2.30.7' or '>=2.30,<2.33'")
        return cls(text, specifiers)

    def allows(self, version: str) -> bool:
        return self.specifiers.contains(release(version))
