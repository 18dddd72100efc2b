"""The parts of a word that only a running shell would know.

Such a part is a mark inside the text. A mark holds no space, quote or `$`, so it stays whole when its word is split,
joined or handed to another shell, as in `srun bash -c "$COMMAND"`.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

INHERITED, COMPUTED, FILLED, OPTIONAL_FLAGS = "I", "C", "F", "O"
MARK = re.compile("\ue000([ICFO])((?:[0-9a-f]{2})*)\ue001")  # the two characters are of Unicode's private use area
LONGEST_SHOWN = 4096


def _mark(kind: str, written: str) -> str:
    return f"\ue000{kind}{written[:LONGEST_SHOWN].encode(errors='replace').hex()}\ue001"


def _written(mark: re.Match[str]) -> str:
    return bytes.fromhex(mark[2]).decode(errors="replace")


def inherited(name: str) -> str:
    """Return the mark of a variable that the script never set. Defaults and tests take it to be unset."""
    return _mark(INHERITED, f"${name}")


def computed(written: str) -> str:
    """Return the mark of a value that is worked out when the script runs. `written` is how messages show it."""
    return _mark(COMPUTED, written)


FOLDER_OF_PROGRAM = computed("$(which ...)")  # which prints nothing at all if the program is not there


def filled(name: str) -> str:
    """Return the mark of a variable whose value is not known, but is one word."""
    return _mark(FILLED, f"${name}")


def optional_flags(words: Sequence[str]) -> str:
    """Return the mark of some flags that the script may or may not pass."""
    text = " ".join(flags_in(word) or as_written(word) for word in words)
    if len(text) > LONGEST_SHOWN:
        return computed("$(...)")
    return _mark(OPTIONAL_FLAGS, text)


def is_known(text: str) -> bool:
    return not MARK.search(text)


def has_known_words(text: str) -> bool:
    """Return whether it is known how many words and lines the text has, if not what each says."""
    return all(mark[1] == FILLED for mark in MARK.finditer(text))


def is_one_mark(text: str, kind: str) -> bool:
    mark = MARK.fullmatch(text)
    return mark is not None and mark[1] == kind


def may_be_several_words(word: str) -> bool:
    """Return whether the word may stand for any number of them, as the unknown part of an array does."""
    return is_one_mark(word, COMPUTED) or is_one_mark(word, OPTIONAL_FLAGS)


def flags_in(word: str) -> str | None:
    """Return the flags that a word may stand for, or None if the word is anything else."""
    mark = MARK.fullmatch(word)
    return _written(mark) if mark and mark[1] == OPTIONAL_FLAGS else None


def as_written(text: str) -> str:
    """Return the text with `$NAME` or `$(...)` for each unknown part."""

    def shown(mark: re.Match[str]) -> str:
        if mark[1] == OPTIONAL_FLAGS:
            return "$(...)"
        written = _written(mark)
        if re.fullmatch(r"\$\w+", written) and re.match(r"\w", text[mark.end() : mark.end() + 1]):
            return f"${{{written[1:]}}}"
        return written

    return MARK.sub(shown, text)


def inherited_names(text: str) -> frozenset[str]:
    return frozenset(_written(mark)[1:] for mark in MARK.finditer(text) if mark[1] == INHERITED)


def with_nothing_inherited(text: str) -> str:
    """Return the text as it is in a script that was given no arguments and no variables."""

    def unset(mark: re.Match[str]) -> str:
        if mark[1] != INHERITED:
            return mark[0]
        return "0" if _written(mark) == "$#" else ""

    return MARK.sub(unset, text)


def is_never_empty(text: str) -> bool:
    return bool(MARK.sub(lambda mark: mark[0] if mark[1] == FILLED else "", text))


def starts_with_flag(words: Sequence[str]) -> bool:
    return not words or words[0].startswith("-") or flags_in(words[0]) is not None


def either_list(first: Sequence[str], second: Sequence[str], name: str) -> list[str]:
    """Return the words of the variable `name` after two branches, of which it is not known which one ran."""
    shared = [left for left, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]
    rests = list(first[len(shared) :]), list(second[len(shared) :])
    if not any(rests):
        return shared
    if all(map(starts_with_flag, rests)):
        return [*shared, optional_flags([*rests[0], *rests[1]])]
    if len(first) == len(second):  # such as one list of flags with two values for one of them
        return [left if left == right else computed(f"${name}") for left, right in zip(first, second, strict=True)]
    return [*shared, computed(f"${name}")]


def either_text(first: str, second: str, name: str) -> str:
    """Return the value of the variable `name` after two branches, of which it is not known which one ran."""
    if first == second:
        return first
    words = either_list(with_nothing_inherited(first).split(), with_nothing_inherited(second).split(), name)
    if all(map(is_known, words)):  # they differ in their spaces, or in what they inherit
        return computed(f"${name}")
    return " ".join(words)
