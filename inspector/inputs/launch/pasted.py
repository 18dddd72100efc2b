"""A command as people paste it into a terminal or a YAML file, as the text of a script."""

import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from inspector.inputs.words import refuse_comment_between_lines, within_limits

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.ASCII | re.DOTALL)
SEPARATOR = re.compile(r"&&|\|[|&]?|[;&]")
REDIRECTION = re.compile(r"[12&]?>>?(&\d|[\w./$-]*)")
REFERENCE = re.compile(r"\$(?:\w+|[@*]|\{.*\}|\(.*\))|`.*`", re.ASCII | re.DOTALL)
# A space after the backslash, or the line break that YAML has folded into one, would end the command in a shell.
CONTINUED = re.compile(r"(?<=\s)\\[ \t]+\n?|\s\\\s*\Z")


def from_text(text: str) -> str:
    """Return the text with its lines continued as the writer meant. Raises ValueError."""
    within_limits([text])
    refuse_comment_between_lines(text)
    text = text.lstrip().removeprefix("$ ")  # the prompt
    text = CONTINUED.sub(lambda found: "\\\n" if found[0].startswith("\\") else "", text)
    return re.sub(r"(?<![\\\s])[ \t]*(\\?\n\s*)+(?=--?[A-Za-z])", " \\\\\n", text)


def quoted(word: str) -> str:
    """Return the word for a shell that is still to expand its variables and to see its operators."""
    if SEPARATOR.fullmatch(word) or REDIRECTION.fullmatch(word) or REFERENCE.fullmatch(word):
        return word
    if word.endswith(";"):
        return f"{quoted(word[:-1])} ;"
    name, equals, value = word.partition("=") if ASSIGNMENT.fullmatch(word) else ("", "", word)
    has_spaces = re.search(r"\s", re.sub(r"\$\([^()]*\)|`[^`]*`", "", value))
    if has_spaces or not re.search(r"\$[\w{(]|`.*`", value):
        return name + equals + shlex.quote(value)
    return name + equals + '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'


def from_words(given: Sequence[str]) -> str:
    """Return the script that these words stand for. One word alone is a whole command. Raises ValueError."""
    within_limits(given)
    if len(given) == 1:
        return from_text(given[0])
    # A backslash that was pasted along with its line break leaves a space before the next word.
    words = [word.strip() for word in given if word.strip() not in ("\\", "")]
    words = words[1:] if words[:1] == ["$"] else words
    assignments = list(takewhile(ASSIGNMENT.fullmatch, words))
    lines = [f"export {quoted(word)}" for word in assignments]
    rest = words[len(assignments) :]
    if rest and SEPARATOR.fullmatch(rest[0]):
        rest = rest[1:]
    return "\n".join([*lines, " ".join(map(quoted, rest))])
