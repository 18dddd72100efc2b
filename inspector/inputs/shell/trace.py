"""What is learnt from one launch's scripts, and the limits that hold for all of them together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from inspector.errors import InputError

MAX_STEPS = 150_000
MAX_DEPTH = 64
MAX_TEXT = 8 << 20


@dataclass(frozen=True)
class Invocation:
    """A program that a script starts. Its words and values may hold the marks of unknown parts, and tokens."""

    words: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    unset: frozenset[str] = frozenset()  # taken out of whatever environment the script inherits
    unexported: Mapping[str, str] = field(default_factory=dict)  # the variables that it does not get, with their places
    stdin: str | None = None  # a here-document
    folder: str = "."
    files: Mapping[str, str] = field(default_factory=dict)  # those that the script has written, by path
    place: str = ""  # "train.sh:12"


class LimitError(ValueError):
    """A script is past one of the limits. Whoever catches this knows the line."""


class TooLargeError(InputError):
    """The same, with its line. Following the script another way would only take as long again."""


@dataclass
class Trace:
    doubts: list[str] = field(default_factory=list)  # what was not read, and may change the launch
    left_out: list[str] = field(default_factory=list)  # what was not read, and seldom does
    unread_files: list[str] = field(default_factory=list)  # those that are sourced
    presumed_unset: set[str] = field(default_factory=set)  # variables and arguments that chose a default or a branch
    expanded: set[str] = field(default_factory=set)  # the variables that the scripts themselves use
    last_exit: str = ""  # the place of an `exit` that was certain to be reached
    # Where following every way leads to no engine, the script is followed again with a guess for each undecided `if`.
    guess: bool | None = None
    taken_as_set: frozenset[str] = frozenset()  # in place of being presumed unset
    guessed_at: list[str] = field(default_factory=list)
    steps: int = 0
    depth: int = 0
    text: int = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitError(f"following the script takes more than {MAX_STEPS} steps. Give the launch command alone.")

    def count_text(self, length: int) -> None:
        self.text += length
        if self.text > MAX_TEXT:
            raise LimitError(f"variables expand past the limit of {MAX_TEXT >> 20} MiB in all. Use fewer of them.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.spend()
        if self.depth >= MAX_DEPTH:
            raise LimitError(f"the script is nested more than {MAX_DEPTH} deep. Does a function or a file call itself?")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
