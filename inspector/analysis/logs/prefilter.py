"""Picks out the lines of a large log that can say something. Python sees no others, hence the speed."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import compress, count, filterfalse

LONGEST_PREFIX = 200
MOST_GISTS = 30_000
MOST_LINES, MOST_BYTES = 40_000, 4 << 20  # that are remembered
SAMPLES = 5

Wanted = Sequence[bytes | re.Pattern[bytes]]


class Need(IntEnum):
    ONCE = 1  # a repeat of it says nothing new
    ALWAYS = 2
    WITH_NEXT = 3  # and so is the line after it


def line_at(text: bytes, start: int) -> bytes:
    return text[start : text.index(b"\n", start)]


class Prefilter:
    """A line that nothing in `wanted` matches is left out.

    So is a repeat: a match that has groups, with the same groups and the same text before it as an earlier one. A
    pattern is fast if it starts with a literal. It may ask for the next line too, by matching its first byte.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.words = [entry for entry in wanted if isinstance(entry, bytes)]
        self.patterns = [entry for entry in wanted if not isinstance(entry, bytes)]
        self.alphabet = set(b"".join(self.words))
        self.gists: set[object] = set()  # the prefix and groups of each match that is needed only once
        self.previous = b""
        self.searched: set[bytes] = set()
        self.needs: dict[bytes, Need] = {}  # of the searched lines that are wanted every time
        self.size = 0

    def search(self, text: bytes) -> dict[int, Need]:
        """Return how often each wanted line of the text is needed, by the offset at which it starts."""
        found: dict[int, Need] = {}
        # A search for one byte is many times faster than one for a word, and most logs lack many letters.
        absent = {byte for byte in self.alphabet if byte not in text}
        for word in filter(absent.isdisjoint, self.words):
            at = text.find(word)
            while at >= 0:
                found[text.rfind(b"\n", 0, at) + 1] = Need.ALWAYS
                at = text.find(word, text.index(b"\n", at))
        if len(self.gists) > MOST_GISTS:
            self.gists.clear()
        gists, rfind = self.gists, text.rfind
        for pattern in self.patterns:
            end = 0
            for match in pattern.finditer(text):
                at, until = match.span()
                if until <= end:
                    continue
                if match.lastindex:
                    floor = at - LONGEST_PREFIX if at > LONGEST_PREFIX else 0
                    if (gist := (text[rfind(b"\n", floor, at) + 1 or floor : at], match.groups())) not in gists:
                        gists.add(gist)
                        found.setdefault(rfind(b"\n", 0, at) + 1, Need.ONCE)
                    continue
                start, end = rfind(b"\n", 0, at) + 1, text.index(b"\n", at)
                if found.get(start) is not Need.WITH_NEXT:
                    found[start] = Need.WITH_NEXT if until > end else Need.ALWAYS
        return found

    def directly(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the block's wanted lines with their numbers, searching all of it."""
        text = block + b"\n"
        found = self.search(text)
        following = {text.index(b"\n", start) + 1 for start, need in found.items() if need is Need.WITH_NEXT}
        offset = previous = 0
        for start in sorted({0, *found, *following}):
            offset, previous = offset + text.count(b"\n", previous, start), start
            yield offset, line_at(text, start)

    def from_memory(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        """Return what `directly` would, searching only the lines that were not met before."""
        if len(self.searched) > MOST_LINES or self.size > MOST_BYTES:
            self.searched, self.needs, self.size = set(), {}, 0
        lines = block.split(b"\n")
        fresh = dict.fromkeys(filterfalse(self.searched.__contains__, filter(None, lines)))
        text = b"\n".join(fresh) + b"\n-\n"  # so that every line has a next one
        self.searched.update(fresh)
        self.size += len(text)
        offsets, at = {0}, 0
        for start, need in sorted(self.search(text).items()):
            if need is Need.ONCE:
                offsets.add(at := lines.index(line_at(text, start), at))
            else:
                self.needs[line_at(text, start)] = need
        for at in compress(count(), map(self.needs.__contains__, lines)):
            offsets.add(at)
            if self.needs[lines[at]] is Need.WITH_NEXT and at + 1 < len(lines):
                offsets.add(at + 1)
        return ((at, lines[at]) for at in sorted(offsets))

    def repeats(self, block: bytes) -> bool:
        """Return whether most lines were in the block before too, as when a job restarts or retries without end."""
        starts = (block.rfind(b"\n", 0, len(block) * part // SAMPLES) + 1 for part in range(SAMPLES))
        samples = (block[start : block.find(b"\n", start) + 1] for start in starts)
        return 2 * sum(bool(line) and line in self.previous for line in samples) > SAMPLES

    def sift(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        """Return the wanted lines, numbered from 0. The first is always one, since it may continue the block before."""
        repeats, self.previous = self.repeats(block), block
        return self.from_memory(block) if repeats else self.directly(block)
