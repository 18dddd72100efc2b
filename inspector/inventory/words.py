"""A shell command line, as people paste it. Nothing is run."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from inspector.inventory.references import MAX_VALUE

MAX_WORDS = 10_000
_CONTINUED = re.compile(r"\\[ \t]*\n")
# What is quoted comes first, so that a # in it is no comment. A quote that is never closed runs to the end.
_COMMENT = re.compile(r"""(\\.|'[^']*'?|"(?:\\.|[^"\\])*"?)|(?<!\S)#[^\n]*""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")


def without_comments(script: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", script)


def _refuse_cut(line: str) -> None:
    """A comment ends a continued command, and the job would then run without the flags that follow it."""
    marked = _COMMENT.sub(lambda found: "x" if found[1] and found[1][0] != "\\" else found[1] or "\0", line)
    lines = [one for one in map(str.strip, marked.split("\n")) if one]
    first = next((at for at, one in enumerate(lines) if one != "\0"), 0)
    if "\\" in marked and any(one.endswith("\0") and then.startswith("-") for one, then in pairwise(lines[first:])):
        raise ValueError("a shell would end the command at the comment between its lines. Move the comment above it.")


def within_limits(words: Sequence[str]) -> list[str]:
    if len(words) > MAX_WORDS or sum(map(len, words)) > MAX_VALUE:
        raise ValueError(
            f"the command is over the limit of {MAX_WORDS} words or {MAX_VALUE >> 10} KiB. "
            "Leave out long lists, such as those of data files."
        )
    return list(words)


def split(line: str) -> list[str]:
    """Words as a shell finds them, but that `$(id -u)` stays in one piece, unexpanded. Raises ValueError."""
    within_limits([line])
    _refuse_cut(line)
    line = _CONTINUED.sub(" ", without_comments(line)).rstrip().removesuffix(" \\")
    try:
        words = shlex.split(_SUBSTITUTION.sub(lambda found: found[0].replace(" ", "\0"), line))
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}. Check the quotes and backslashes.") from None
    # A folded YAML scalar leaves the backslash of a continued line before a space.
    return within_limits([word.replace("\0", " ").lstrip(" ") for word in words if word.strip()])
