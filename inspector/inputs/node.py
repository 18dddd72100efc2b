"""A value of a user's file, which knows its line and can say what is wrong with it."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from inspector.errors import InputError
from inspector.inputs.text import shown
from inspector.inputs.words import split, within_limits

T = TypeVar("T")

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    path: Path
    line: int  # of its key, for a value in a map
    label: str  # "ssh.port"
    quoted: bool = False

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {message}")

    @property
    def absent(self) -> bool:
        """Whether the value is YAML's null."""
        return not self.quoted and self.value in ("", "~", "null", "Null", "NULL")

    def text(self) -> str:
        """Return the value as it was written. It must be neither a list nor a map."""
        if not isinstance(self.value, str):
            raise self.error(f"{self.label} must be one value. Quote it if it holds brackets, braces or ': '.")
        if _NOT_TEXT.search(self.value):
            raise self.error(f"{self.label} holds an escape that is not text. Remove it.")
        return self.value

    def word(self) -> str:
        """Return the value, which must be printable text and not empty."""
        if not self.text().strip() or not self.text().isprintable():
            raise self.error(
                f"{self.label} is empty or holds an invisible character. Type it again, or remove the key."
            )
        return self.text()

    def file(self) -> str:
        """Return the value as an absolute path on the controller. A relative one starts at the document's folder."""
        return os.path.abspath(self.path.parent / os.path.expanduser(self.word()))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a ValueError into an InputError that names this value's file, line and key."""
        try:
            yield
        except ValueError as error:
            raise self.error(f"{self.label}: {str(error).removesuffix('.')}.") from None

    def parsed(self, parse: Callable[[str], T]) -> T:
        with self.blamed():
            return parse(self.text())

    def truth(self) -> bool:
        if (word := self.text().lower()) not in TRUTH:
            raise self.error(f"{self.label} cannot be {shown(self.text())}. Write true or false.")
        return TRUTH[word]

    def choice(self, valid: Collection[str]) -> str:
        if self.text() not in valid:
            raise self.error(f"{self.label} cannot be {shown(self.text())}. {_spelling_hint(self.text(), valid)}")
        return self.text()

    def items(self) -> "list[Node]":
        """Return the items of a list. One value stands for a list of one, and null for an empty list."""
        if self.absent:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def entries(self) -> "dict[str, Node]":
        """Return the entries of a map, whatever its keys. Null stands for an empty map."""
        if not (self.absent or isinstance(self.value, dict)):
            raise self.error(f"{self.label} must be a map. Write 'key: value' on each of its lines, with no '-'.")
        return self.value if isinstance(self.value, dict) else {}

    def words(self) -> list[str]:
        """Return the words of a command that is written as a line or as a list."""
        with self.blamed():
            if isinstance(self.value, list):
                return within_limits([item.text() for item in self.value])
            return split(self.text())

    def fields(self, valid: Collection[str]) -> "dict[str, Node]":
        """Return the entries of a map whose keys must be `valid`. Keys that start with `x-` only hold anchors."""
        if not isinstance(self.value, dict):
            raise self.error(f"{self.label} must be a map of 'key: value', with keys from: {', '.join(valid)}.")
        for key, node in self.value.items():
            if key not in valid and not key.startswith("x-"):
                hint = "Put a space after the colon." if key.partition(":")[0] in valid else _spelling_hint(key, valid)
                raise node.error(f"unknown key {shown(key)} in {self.label}. {hint}")
        return {key: node for key, node in self.value.items() if key in valid}


def _spelling_hint(word: str, valid: Collection[str]) -> str:
    """Return the sentences that list the `valid` words, and suggest the one that is nearest to `word`."""
    listing = f"Valid: {', '.join(valid)}."
    close = difflib.get_close_matches(word[:100].lower(), list(valid), n=1, cutoff=0.5)
    return f"Did you mean {close[0]!r}? {listing}" if close else listing
