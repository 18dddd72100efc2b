"""NCCL versions, and the ranges that users require."""

import re
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

LONGEST = 200
PLAIN = re.compile(r"v?[0-9]+(\.[0-9]+){0,2}(\.\*)?")


def numbers(version: str) -> tuple[int, ...]:
    """`2.30.7+cuda13.0` gives (2, 30, 7), and a text with no number (0,)."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]) or (0,)


def exactly(version: str) -> str:
    """The range of that release alone, whatever a patched build adds to its number; of any, if it is not known."""
    return f"=={'.'.join(map(str, numbers(version)))}" if any(numbers(version)) else ">=2"


@dataclass(frozen=True)
class Requirement:
    text: str
    specifiers: SpecifierSet

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """A range as pip writes it. A bare `2.30` means any 2.30 release."""
        text = text.strip()
        # A version may be pasted as NCCL or its package prints it: v2.30.7-1, 2.30.7+cuda13.0.
        written = re.sub(r"(?<=[0-9])(?:-[0-9](?![0-9.])|\+cuda[0-9.]+)", "", text)
        bare = re.fullmatch(r"v?([0-9]+(?:\.[0-9]+){0,2})(?:\.[x*])?", written)
        written = f"=={bare[1]}.*" if bare else re.sub(r"(?<=[0-9*]) +(?=[<>=!~])", ",", written)
        try:
            specifiers = SpecifierSet(written if len(text) <= LONGEST else "")
        except InvalidSpecifier:
            specifiers = SpecifierSet()
        # pip's suffixes would be compared with a version that has none.
        if not len(specifiers) or not all(PLAIN.fullmatch(one.version) for one in specifiers):
            raise ValueError(f"{text[:60]!r} is not a version range; write one such as '>=2.30.7' or '>=2.30,<2.33'")
        return cls(text, specifiers)

    def allows(self, version: str) -> bool:
        return self.specifiers.contains(".".join(map(str, numbers(version))))
