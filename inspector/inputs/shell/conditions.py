"""The tests of `[`, `test` and `[[` (bash(1), CONDITIONAL EXPRESSIONS)."""

import operator
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.inputs.shell import patterns, unknowns
from inspector.inputs.shell.arithmetic import literal
from inspector.inputs.shell.files import neighbour
from inspector.inputs.shell.scope import Scope
from inspector.inputs.shell.state import Status

LONGEST = 200  # words, which also bounds the recursion
COMPARISONS = {
    "-eq": operator.eq, "-ne": operator.ne, "-lt": operator.lt, "-le": operator.le, "-gt": operator.gt,
    "-ge": operator.ge,
}  # fmt: skip
BINARY = (*COMPARISONS, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef")


class Operand(NamedTuple):
    text: str
    pattern: str  # the same word where it is read as a pattern


def plain(text: str) -> Operand:
    return Operand(text, patterns.escaped(text))


def negated(status: Status) -> Status:
    return status if status.passed is None else replace(status, passed=not status.passed)


def any_of(statuses: Sequence[Status]) -> Status:
    """Return whether one of the tests passes. One that is certain to pass settles it."""
    passing = [status for status in statuses if status.passed]
    if passing:
        return min(passing, key=lambda status: len(status.presumed_unset))
    if any(status.passed is None for status in statuses):
        return Status()
    return Status(False, frozenset().union(*(status.presumed_unset for status in statuses)))


def all_of(statuses: Sequence[Status]) -> Status:
    return negated(any_of([negated(status) for status in statuses]))


def is_filled(text: str) -> Status:
    if text.startswith(unknowns.FOLDER_OF_PROGRAM):
        return Status()
    if unknowns.is_never_empty(text):
        return Status(True)
    presumed = unknowns.with_nothing_inherited(text)
    return Status(bool(presumed), unknowns.inherited_names(text)) if unknowns.is_known(presumed) else Status()


def matches(text: str, pattern: str) -> Status:
    """Return whether the pattern matches the text."""
    if pattern == "*":
        return Status(True)
    names = unknowns.inherited_names(text + pattern)
    text, pattern = map(unknowns.with_nothing_inherited, (text, pattern))
    if not unknowns.is_known(text + pattern):
        return Status()
    return Status(patterns.matches(text, pattern), names)


def compared(left: Operand, symbol: str, right: Operand) -> Status:
    if symbol in ("=", "=="):
        return matches(left.text, right.pattern)
    if symbol == "!=":
        return negated(matches(left.text, right.pattern))
    if symbol not in COMPARISONS:
        return Status()
    texts = [unknowns.with_nothing_inherited(operand.text) for operand in (left, right)]
    names = unknowns.inherited_names(left.text + right.text)
    first, second = (literal(text.lstrip("0") or "0") if text else None for text in texts)
    if first is None or second is None:
        return Status()
    return Status(COMPARISONS[symbol](first, second), names)


class Test:
    """One test, from its words without the brackets."""

    def __init__(self, operands: Sequence[Operand], scope: Scope) -> None:
        self.rest, self.state, self.empty = deque(operands), scope.state, frozenset(scope.empty)

    def status(self) -> Status:
        if len(self.rest) > LONGEST:
            return Status()
        if not self.rest:
            return Status(False)
        result = self.alternatives()
        return Status() if self.rest else replace(result, empty=self.empty)

    def takes(self, *symbols: str) -> bool:
        found = bool(self.rest) and self.rest[0].text in symbols
        if found:
            self.rest.popleft()
        return found

    def alternatives(self) -> Status:
        statuses = [self.conjunction()]
        while self.takes("||", "-o"):
            statuses.append(self.conjunction())
        return any_of(statuses)

    def conjunction(self) -> Status:
        statuses = [self.primary()]
        while self.takes("&&", "-a"):
            statuses.append(self.primary())
        return all_of(statuses)

    def primary(self) -> Status:
        if not self.rest:
            return Status()
        if len(self.rest) > 2 and self.rest[1].text in BINARY:
            left, symbol, right = (self.rest.popleft() for _ in range(3))
            return compared(left, symbol.text, right)
        word = self.rest.popleft().text
        if not self.rest:
            return is_filled(word)
        if word == "!":
            return negated(self.primary())
        if word == "(":
            inner = self.alternatives()
            return inner if self.takes(")") else Status()
        if len(word) == 2 and word.startswith("-"):
            return self.unary(word, self.rest.popleft().text)
        return is_filled(word)

    def unary(self, flag: str, text: str) -> Status:
        if flag == "-n":
            return is_filled(text)
        if flag == "-z":
            return negated(is_filled(text))
        if flag == "-v" and text.isidentifier():
            if text in self.state.variables:
                return Status(self.state.variables[text].value is not None)
            return Status(False, frozenset([text]))
        # A file that is missing here may well be on the hosts.
        path = neighbour(text, self.state.folder)
        if flag in ("-f", "-e", "-r") and path and os.path.isfile(path):
            return Status(True)
        return Status()
