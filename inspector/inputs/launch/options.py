"""The options of a wrapper such as srun, which end where the command that it runs begins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspector.inputs.shell import unknowns


@dataclass(frozen=True)
class Syntax:
    """A program's options. Any that is not a switch takes a value."""

    switches: str  # with spaces between them
    long_names: dict[str, str] = field(default_factory=dict)  # by their other spellings
    take_two: str = ""
    joins_letters: bool = True  # as getopt does in -lN2


@dataclass
class Options:
    given: list[tuple[str, str]]  # a switch's value is empty
    rest: list[str]
    unknown: list[str]  # words among the options that only a shell could fill in

    def last(self, *names: str) -> str | None:
        return next((value for name, value in reversed(self.given) if name in names), None)

    def every(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]

    def has(self, *names: str) -> bool:
        return self.last(*names) is not None

    def count(self, *names: str) -> int | None:
        return count_in(self.last(*names))


def count_in(text: str | None) -> int | None:
    """Return the positive number that the text is, or None."""
    return int(text) or None if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def split(words: Sequence[str], syntax: Syntax) -> Options:
    """Return the leading options, each under its long name, and the words after them."""
    switches = set(syntax.switches.split())
    found = Options([], list(words), [])
    rest = found.rest
    while rest and (rest[0].startswith("-") or (len(rest) > 1 and is_unknown_option(rest[0], rest[1]))):
        word = rest.pop(0)
        if word == "--":
            break
        if not word.startswith("-"):
            found.unknown.append(word)
            continue
        name, equals, value = word.partition("=")
        if syntax.joins_letters and not word.startswith("--") and len(word) > 2:
            name, equals, value = word[:2], "=", word[2:]
            if syntax.long_names.get(name, name) in switches:
                rest.insert(0, f"-{value}")
                value = ""
        name = syntax.long_names.get(name, name)
        if name in syntax.take_two.split():
            value = "=".join(rest[:2])
            del rest[:2]
        elif not equals and name not in switches and rest:
            value = rest.pop(0)
        found.given.append((name, value))
    return found


def anywhere(words: Sequence[str], syntax: Syntax) -> Options:
    """Return the options of a program that takes them also after its other arguments."""
    found = split(words, syntax)
    while found.rest:
        later = split(found.rest[1:], syntax)
        found = Options(found.given + later.given, later.rest, [])
    return found


def is_unknown_option(word: str, following: str) -> bool:
    """Return whether a word that only a shell could fill in stands where options do."""
    if unknowns.flags_in(word) is not None or unknowns.is_one_mark(word, unknowns.INHERITED):
        return following != "-m" and not following.endswith(".py")
    return unknowns.MARK.fullmatch(word) is not None and following.startswith("--")
