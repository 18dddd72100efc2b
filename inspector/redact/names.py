"""Gives hosts, domains and users other names, and replaces the old ones wherever they stand as words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from inspector.checks.finding import ranges

# These name nobody, and are words of NCCL's lines, of paths and of reports, which must stay readable.
GENERIC = frozenset(
    """localhost local localdomain host node head master main worker server client login gpu cpu rank ring tree net
    dev port comm socket cuda nccl gloo lib usr opt sys etc tmp home root user admin nvidia ubuntu debian python torch
    vllm sglang docker podman slurm ray mpi spark dgx init failed timeout skipped error warning ready unknown switch
    cable link test none all one two first second left right host0 gpu0 eth0 ib0 mlx5""".split()  # noqa: SIM905
)
PUBLIC = re.compile(r"(^|\.)((nvcr|docker|ghcr|quay)\.io|(github|nvidia)\.com|pytorch\.org|huggingface\.co)$")
LABEL = r"[A-Za-z0-9][\w-]{0,62}"
NAME = rf"{LABEL}(?:\.{LABEL}){{0,8}}"
ENDINGS = "com|org|edu|gov|mil|net|io|ai|cloud|local|lan|internal|corp|localdomain|svc|arpa|cn|de|uk|jp|fr|ch|ca|eu|kr"
START = r"(?<![\w.-])"
HOSTS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{START}({NAME}):\d+(?::\d+ +\[-?\d| NCCL )",  # the head of NCCL's lines
        rf"{START}({LABEL}(?:\.{LABEL}){{0,8}}\.(?:{ENDINGS}))(?![\w-]|\.\w)",
        rf"{START}({NAME})<\d+>",
        rf"{START}({NAME}):\d{{4,5}}(?![\w:])(?<!:0000)",
        rf"(?:jump host|resolve hostname|connect to host|MASTER_ADDR=) ?({NAME})(?=:| port|$)",
        rf"\w@(?!sha256:)({NAME})",
    )
)
SOURCE_FILE = re.compile(r".*\.(py|cc|cpp|cu|h|hpp|c|so|log|out|err|txt|gz|json|yaml|env|conf|\d+)")
HOME = re.compile(r"((?:/(?:home\d*|homes|Users|users|u)/|(?<![\w.])~))([\w@.-]*\w)")
LOGIN = re.compile(rf"{START}([\w.-]{{1,64}})@(?!sha256:)(?=[\w\[])")
WORD = re.compile(r"[^\W_]+(?:[._-]+[^\W_]+)*")
PIECE = re.compile(r"[^\W_]+")
RANGE = re.compile(rf"{START}([\w.-]{{0,63}})\[(\d{{1,9}})-(\d{{1,9}})\]([A-Za-z_.-]{{0,200}}[A-Za-z]|)")
MOST_IN_RANGE = 1 << 17
STEMS = ("host", "node", "machine")


def is_telling(name: str) -> bool:
    """Addresses are replaced as numbers."""
    plain = name.lower() in GENERIC or (len(name) < 3 and name.isalpha())
    return not plain and any(map(str.isalpha, name)) and bool(WORD.fullmatch(name))


def short(name: str) -> str:
    return name.partition(".")[0]


class Names:
    def __init__(self, homes: Iterable[str]) -> None:
        self._aliases: dict[str, str] = {}
        self._users: dict[str, str] = {}
        self._homes = sorted({home.rstrip("/") for home in homes if home.count("/") > 1}, key=len, reverse=True)
        self._hosts = self._others = self._longest = 0

    def __contains__(self, name: str) -> bool:
        return name in self._aliases

    def add_hosts(self, hosts: Sequence[Sequence[str]]) -> None:
        """Each host comes with all the names that it goes by, and is numbered by its place."""
        spellings = [list(dict.fromkeys([*own, *map(short, own)])) for own in hosts]
        owners = Counter(name for own in spellings for name in own)
        taken = [*owners, *self._aliases]  # no new name may be an old one
        stem = next((one for one in STEMS if not any(name.startswith(one) for name in taken)), "redacted")
        for own in spellings:
            self._hosts += 1
            for name in own:
                if name == own[0] or owners[name] == 1:
                    self._add(name, f"{stem}-{self._hosts:0{len(str(len(hosts)))}}")
        for name in owners:  # hosts that share a name must still share one
            self.add_host(name)

    def _add(self, name: str, alias: str) -> None:
        if is_telling(name):
            for spelling in (name, name.lower()):
                self._aliases.setdefault(spelling, alias)
            self._longest = max(self._longest, len(PIECE.findall(name)))

    def add_host(self, name: str) -> None:
        own, _, domain = name.partition(".")
        if not is_telling(name) or PUBLIC.search(name):
            return
        if name not in self._aliases:
            self._others += own not in self._aliases
            self._add(name, self._aliases.get(own, f"other-{self._others}"))
            self._add(own, self._aliases[name])
        if "." in domain:
            self._add(domain, "example")

    def add_user(self, name: str) -> str:
        alias = self._users.setdefault(name, f"user-{len(self._users) + 1}")
        self._add(name, alias)
        return alias

    def learn(self, text: str) -> None:
        """The names that the text itself marks as those of hosts or users."""
        for found in (found for pattern in HOSTS for found in pattern.finditer(text)):
            if not SOURCE_FILE.fullmatch(found[1]) and not re.fullmatch("[0-9a-fA-F]{1,4}|pci.*|sha256", found[1]):
                self.add_host(found[1])
        for name in (*(found[2] for found in HOME.finditer(text)), *LOGIN.findall(text)):
            self.add_user(name)

    def _word(self, found: re.Match[str]) -> str:
        """A name may be a part of a word, as in `nccl_spark-a.log`. The longest wins."""
        word, pieces = found[0], list(PIECE.finditer(found[0]))
        parts, done = [], 0
        for at, piece in enumerate(pieces):
            for last in reversed(pieces[at : at + self._longest]) if piece.start() >= done else ():
                if alias := self._aliases.get(word[piece.start() : last.end()]):
                    parts += [word[done : piece.start()], alias]
                    done = last.end()
                    break
        return "".join([*parts, word[done:]])

    def _range(self, found: re.Match[str]) -> str:
        prefix, first, last, suffix = found.groups()
        numbers = range(int(first), int(last) + 1)[:MOST_IN_RANGE]
        names = [f"{prefix}{number:0{len(first)}}{suffix}" for number in numbers]
        known = names and all(name in self._aliases for name in names)
        return ",".join(ranges(self._aliases[name] for name in names)) if known else found[0]

    def replace(self, text: str) -> str:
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
        return re.sub(r"\0(\d+)\0", lambda found: done[int(found[1])], WORD.sub(self._word, text))
