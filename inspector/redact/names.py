"""Gives hosts, domains and users other names, and replaces the old ones wherever they stand as words."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from inspector.checks.finding import ranges
from inspector.redact import marks, words
from inspector.redact.marks import HOME, LOGIN, START

PUBLIC = re.compile(r"(^|\.)((nvcr|docker|ghcr|quay)\.io|(github|nvidia)\.com|pytorch\.org|huggingface\.co)$")
WORD = re.compile(r"[^\W_]+(?:[._-]+[^\W_]+)*")
# A host may be called `c1`, which is also a part of PCI addresses, MACs and GIDs.
PCI = r"(?:pci)?0[0-9a-f]{3,7}:[0-9a-f]{2}(?::[0-9a-f]{2}\.\d)?"
HEX = r"(?:(?:[0-9a-f]{1,4}:){3}|[0-9a-f]{0,4}::)[0-9a-f:]{0,60}"
TOKEN = re.compile(rf"(?P<hex>(?:{PCI}|{HEX})\b)|{WORD.pattern}")
PIECE = re.compile(r"[^\W_]+")
# As `listed` and Slurm write them.
SPAN = r"\d{1,9}(?:-\d{1,9})?"
RANGE = re.compile(rf"{START}([\w.-]{{1,200}})\[({SPAN}(?:,{SPAN}){{0,999}})\]([A-Za-z_.-]{{0,200}}[A-Za-z]|)")
MOST_IN_RANGE = 1 << 17
STEMS = ("host", "node", "machine")


def is_word(name: str) -> bool:
    """Addresses are replaced as numbers."""
    return any(map(str.isalpha, name)) and bool(WORD.fullmatch(name))


def in_range(prefix: str, spans: str, suffix: str) -> Iterator[str]:
    for first, _, last in (span.partition("-") for span in spans.split(",")):
        yield from (f"{prefix}{number:0{len(first)}}{suffix}" for number in range(int(first), int(last or first) + 1))


def short(name: str) -> str:
    return name.partition(".")[0]


class Names:
    def __init__(self, homes: Iterable[str], renumbered: Callable[[str], str]) -> None:
        """`renumbered` replaces the addresses in a text."""
        self._renumbered = renumbered
        self._aliases: dict[str, str] = {}
        self._lower: dict[str, str] = {}  # apart, since two hosts may differ in case alone
        self._plain: dict[str, str] = {}  # the names that are ordinary words too
        self._users: dict[str, str] = {}
        self._homes = sorted({home.rstrip("/") for home in homes if home.count("/") > 1}, key=len, reverse=True)
        self._hosts = self._others = self._longest = 0

    def __contains__(self, name: str) -> bool:
        return bool(self._alias(name) or self._plain.get(name))

    def add_hosts(self, hosts: Sequence[Sequence[str]]) -> None:
        """Each host comes with all the names that it goes by, and is numbered by its place."""
        spellings = [list(dict.fromkeys([*own, *map(short, own)])) for own in hosts]
        owners = Counter(name for own in spellings for name in own)
        taken = [*owners, *self._aliases, *self._plain]  # no new name may be an old one
        stem = next((one for one in STEMS if not any(name.startswith(one) for name in taken)), "redacted")
        for own in spellings:
            self._hosts += 1
            for name in own:
                if name == own[0] or owners[name] == 1:
                    self._add(name, f"{stem}-{self._hosts:0{len(str(len(hosts)))}}")
        for name in owners:  # hosts that share a name must still share one
            self.add_host(name)

    def _add(self, name: str, alias: str) -> None:
        if not is_word(name) or name.lower() in words.RESERVED:
            return
        if words.is_plain(name):
            self._plain.setdefault(name, alias)
            return
        self._aliases.setdefault(name, alias)
        self._lower.setdefault(name.lower(), alias)
        self._longest = max(self._longest, len(PIECE.findall(name)))

    def _alias(self, name: str) -> str | None:
        """Letters alone keep their case, or a user `max` would be found in NCCL_MAX_NCHANNELS."""
        return self._aliases.get(name) or self._lower.get(name if name.isalpha() else name.lower())

    def add_host(self, name: str) -> None:
        own, _, domain = name.partition(".")
        if words.is_plain(name) or not is_word(name) or PUBLIC.search(name):
            return
        if not self._alias(name):
            known = self._alias(own) or self._plain.get(own)
            self._others += not known
            self._add(name, alias := known or f"other-{self._others}")
            if not words.is_plain(own):
                self._add(own, alias)
        if "." in domain:
            self._add(domain, "example")

    def add_user(self, name: str) -> str:
        alias = self._users.setdefault(name, f"user-{len(self._users) + 1}")
        if name.lower() not in words.COMMON | words.ROLES:
            self._add(name, alias)
        return alias

    def learn(self, text: str) -> None:
        for name in marks.hosts_in(text):
            self.add_host(name)
        for name in marks.dotted_in(text):
            if self._alias(short(name)):  # a known host, with its domain
                self.add_host(name)
        for name in marks.users_in(text):
            self.add_user(name)

    def _word(self, found: re.Match[str]) -> str:
        """A name may be a part of a word, as in `nccl_spark-a.log`. The longest wins."""
        word = found[0]
        if word in self._plain:
            return self._plain[word] if words.is_name(found) else word
        if found["hex"] or found.string.endswith("NVIDIA ", 0, found.start()):  # a host may be named after its GPU
            return word
        pieces, plain = list(PIECE.finditer(word)), self._plain if words.LOG_FILE.search(word[-16:]) else {}
        parts, done = [], 0
        for at, piece in enumerate(pieces):
            for last in reversed(pieces[at : at + max(1, self._longest)]) if piece.start() >= done else ():
                name = word[piece.start() : last.end()]
                if alias := self._alias(name) or plain.get(name):
                    parts += [word[done : piece.start()], alias]
                    done = last.end()
                    break
        return "".join([*parts, word[done:]])

    def _member(self, name: str) -> str:
        self.add_host(name)
        return self._alias(name) or self._plain.get(name) or self._renumbered(name)

    def _range(self, found: re.Match[str]) -> str:
        """One that starts with a known host, or with an address, is all hosts."""
        first = next(in_range(*found.groups()), "")
        if first not in self and (is_word(first) or self._renumbered(first) == first):
            return found[0]
        return ",".join(ranges(map(self._member, islice(in_range(*found.groups()), MOST_IN_RANGE))))

    def replace(self, text: str) -> str:
        text = self._renumbered(text)
        for home in self._homes:
            if home in text:
                own = re.compile(rf"(?<![\w.-]){re.escape(home)}(?![\w-]|\.\w)")
                text = own.sub(lambda found: "/home/" + found[0].rpartition("/")[2], text)
        # Marks keep what has been replaced from being taken for a name itself.
        done: list[str] = []

        def mark(new: str) -> str:
            done.append(new)
            return f"\0{len(done) - 1}\0"

        text = HOME.sub(lambda found: found[1] + mark(self.add_user(found[2])), text.replace("\0", "?"))
        text = LOGIN.sub(lambda found: mark(self.add_user(found[1])) + "@", text)
        text = RANGE.sub(lambda found: mark(new) if (new := self._range(found)) != found[0] else new, text)
        return re.sub(r"\0(\d+)\0", lambda found: done[int(found[1])], TOKEN.sub(self._word, text))
