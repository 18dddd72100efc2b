"""A shell command line, as people paste it. Nothing is run."""

import re
import shlex
from collections.abc import Sequence
from itertools import dropwhile, pairwise

from inspector.inputs.references import MAX_VALUE

MAX_WORDS = 10_000
_CONTINUED = re.compile(r"\\[ \t]*\n")
# What is quoted comes first, so that a # in it is no comment. A quote that is never closed runs to the end.
_COMMENT = re.compile(r"""(\\.|'[^']*'?|"(?:\\.|[^"\\])*"?)|(?<!\S)#[^\n]*""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")


def without_comments(script: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", script)


def _masked(found: re.Match[str]) -> str:
    """Return a NUL for a comment, an x for what is quoted, and an escape as it is."""
    if not found[1]:
        return "\0"
    return found[1] if found[1].startswith("\\") else "x"


def refuse_comment_between_lines(command: str) -> None:
    """Raise ValueError if a comment ends a continued command, so that the job would run without the flags below it."""
    masked = _COMMENT.sub(_masked, command)
    if "\\" not in masked:
        return
    lines = [line.strip() for line in masked.split("\n") if line.strip()]
    from_first_word = dropwhile(lambda line: line == "\0", lines)
    if any(line.endswith("\0") and following.startswith("-") for line, following in pairwise(from_first_word)):
        raise ValueError("a shell would end the command at the comment between its lines. Move the comment above it.")


def within_limits(words: Sequence[str]) -> list[str]:
    """Return the words as they are, or raise ValueError if they are too many or too long."""
    if len(words) > MAX_WORDS or sum(map(len, words)) > MAX_VALUE:
        raise ValueError(
            f"the command is over the limit of {MAX_WORDS} words or {MAX_VALUE >> 10} KiB. "
            "Leave out long lists, such as those of data files."
        )
    return list(words)


def split(line: str) -> list[str]:
    """Return the words as a shell finds them, but with `$(id -u)` in one piece, unexpanded. Raises ValueError."""
    within_limits([line])
    refuse_comment_between_lines(line)
    line = _CONTINUED.sub(" ", without_comments(line)).rstrip().removesuffix(" \\")
    try:
        # A NUL stands in for each space of a command substitution while shlex splits.
        words = shlex.split(_SUBSTITUTION.sub(lambda found: found[0].replace(" ", "\0"), line))
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}. Check the quotes and backslashes.") from None
    # A folded YAML scalar leaves the backslash of a continued line before a space.
    return within_limits([word.replace("\0", " ").lstrip(" ") for word in words if word.strip()])
