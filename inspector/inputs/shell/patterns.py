"""The shell's patterns, as in `case` and `${NAME%pattern}`, and its `{a,b}` lists."""

import re
from fnmatch import fnmatchcase

from inspector.inputs.shell.unknowns import MARK

LONGEST = 512  # removing a pattern tries every prefix or every part of the text
MOST_IN_BRACES = 1024
_EXTENDED = re.compile(r"[@!+*?]\(|\[\[:|\[\^")  # fnmatch reads these otherwise than bash
_BRACES = re.compile(r"\{(?:(-?\d{1,9})\.\.(-?\d{1,9})|([^{}]*,[^{}]*))\}")


def escaped(text: str) -> str:
    """Return a pattern that matches only this text."""
    return re.sub(r"([*?\[(])", r"[\1]", text)


def matches(text: str, pattern: str) -> bool | None:
    """Return whether the pattern matches the whole text, or None if it is of a kind that is not understood."""
    if _EXTENDED.search(pattern) or len(pattern) > LONGEST:
        return None
    return fnmatchcase(text, pattern)


def trimmed(text: str, operator: str, pattern: str) -> str | None:
    """Return `${text#pattern}`, or the same for ##, % and %%. None if it cannot be worked out."""
    if escaped(pattern) == pattern:
        return text.removeprefix(pattern) if operator[0] == "#" else text.removesuffix(pattern)
    if len(text) > LONGEST or matches("", pattern) is None:
        return None
    lengths = range(len(text), -1, -1) if len(operator) == 2 else range(len(text) + 1)
    for length in lengths:
        if operator[0] == "#" and matches(text[:length], pattern):
            return text[length:]
        if operator[0] == "%" and matches(text[len(text) - length :], pattern):
            return text[: len(text) - length]
    return text


def trimmed_beside_unknown(text: str, operator: str, pattern: str) -> str | None:
    """Return the same for a text with unknown parts, if the pattern is plain and that end of the text is known."""
    parts = MARK.split(text)
    edge = parts[0] if operator[0] == "#" else parts[-1]
    if escaped(pattern) != pattern or len(edge) < len(pattern):
        return None
    return trimmed(text, operator, pattern)


def replaced(text: str, operator: str, pattern: str, replacement: str) -> str | None:
    """Return `${text/pattern/replacement}`, or the same for //. None unless the pattern is plain text."""
    plain = re.sub(r"\[([*?\[(])\]", r"\1", pattern)
    if escaped(plain) != pattern or pattern.startswith(("#", "%")) or "&" in replacement:
        return None
    if not plain:
        return text
    if len(text) * len(replacement) > LONGEST * LONGEST:
        return None
    return text.replace(plain, replacement, -1 if operator == "//" else 1)


def brace_words(word: str) -> list[str] | None:
    """Return the words that `a{1,2}` or `{0..3}` stands for, or None if they are too many."""
    done: list[str] = []
    pending = [word]
    while pending:
        if len(done) + len(pending) > MOST_IN_BRACES:
            return None
        word = pending.pop()
        found = _BRACES.search(word)
        if not found:
            done.append(word)
            continue
        if found[3]:
            choices = found[3].split(",")
        else:
            first, last = int(found[1]), int(found[2])
            if abs(last - first) >= MOST_IN_BRACES:
                return None
            step = 1 if last >= first else -1
            is_padded = any(re.match(r"-?0\d", bound) for bound in (found[1], found[2]))
            width = max(len(found[1]), len(found[2])) if is_padded else 0
            choices = [str(number).zfill(width) for number in range(first, last + step, step)]
        pending += [word[: found.start()] + choice + word[found.end() :] for choice in reversed(choices)]
    return done
