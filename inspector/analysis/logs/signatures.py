"""Log signatures: the lines that mean something by their wording alone. docs/extending.md describes their keys."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Literal

import msgspec
from msgspec import Struct

from inspector.errors import InputError
from inspector.resources import PLAYBOOKS

FOLDER = PLAYBOOKS / "signatures"
NCCL = "nccl"
UNKNOWN = "unknown"  # in place of an id, for a warning of NCCL's that no signature matches

Role = Literal["cause", "consequence", "harmless", "progress"]
Texts = str | tuple[str, ...]  # one, or alternatives


def alternatives(texts: Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts


class Wording(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    """One way to write a line. The patterns are compiled when a line first has one of the literals."""

    contains: Texts = ()
    pattern: Texts = ()
    only_if: Texts = ()
    unless: Texts = ()

    @cached_property
    def literals(self) -> tuple[str, ...]:
        return alternatives(self.contains)

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern) for pattern in alternatives(self.pattern) or map(re.escape, self.literals)]

    def search(self, text: str) -> re.Match[str] | None:
        """Return the match of the first pattern that the text has, if the text meets the other conditions."""
        if self.literals and not any(literal in text for literal in self.literals):
            return None
        for pattern in self.patterns:
            if match := pattern.search(text):
                return match if self.allows(text) else None
        return None

    def allows(self, text: str) -> bool:
        if self.only_if and not any(re.search(pattern, text) for pattern in alternatives(self.only_if)):
            return False
        return not any(re.search(pattern, text) for pattern in alternatives(self.unless))


class Signature(Wording, kw_only=True):
    id: str
    kind: str = ""  # the id of the signature that this one is a special case of, or else its own
    program: str
    level: Literal["WARN", "DIAG"] | None = None  # of NCCL's line; None for any
    also: tuple[Wording, ...] = ()
    fallback: bool = False  # so general that all others are tried first
    role: Role
    in_context: bool = False  # a check names it, and weighs it against other lines
    severity: Literal["error", "warning"] = "error"
    code: str = ""
    message: str = ""
    fix: str = ""
    symptoms: tuple[str, ...] = ()  # in a live run, a finding that explains one of these is the cause
    yields_to: tuple[str, ...] = ()  # the signatures that explain this one away
    waits: bool = False  # the process gave up waiting, which a fault anywhere else explains too
    blames_peer: bool = False  # the process that logs it is not the one at fault
    source: str = ""
    matches: tuple[str, ...]
    near_misses: tuple[str, ...]

    def __post_init__(self) -> None:
        self.kind = self.kind or self.id
        if self.level and self.program != NCCL:
            raise ValueError(f"{self.id}: only NCCL's lines have a `level`")
        for wording in self.wordings:
            if "" in wording.literals or not (wording.literals or (self.level and wording.pattern)):
                raise ValueError(f"{self.id}: `contains` is needed, to find the line in a large log")
        if self.role == "cause" and not self.in_context and not (self.code and self.message and self.fix):
            raise ValueError(f"{self.id}: a cause needs `code`, `message` and `fix`")

    @property
    def wordings(self) -> tuple[Wording, ...]:
        return (self, *self.also)

    def find(self, text: str) -> re.Match[str] | None:
        """Return the match of the first wording that fits the text."""
        for wording in self.wordings:
            if match := wording.search(text):
                return match
        return None


def read_folder() -> Iterator[Signature]:
    """Yield the signatures by the name of their file, and then from the top down."""
    import yaml  # a command that reads no log should not pay for it

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for path in sorted(FOLDER.iterdir(), key=lambda path: path.name):
        if not path.name.endswith((".yaml", ".yml")):
            continue
        try:
            yield from msgspec.convert(yaml.load(path.read_bytes(), loader), list[Signature])
        except (yaml.YAMLError, msgspec.ValidationError) as error:
            raise InputError(f"{path}: not a list of log signatures: {error}") from None


@cache
def by_id() -> dict[str, Signature]:
    """Return every signature, in the order in which they are tried."""
    signatures: dict[str, Signature] = {}
    for signature in sorted(read_folder(), key=lambda signature: signature.fallback):
        if signature.id in signatures or signature.id == UNKNOWN:
            raise InputError(f"{FOLDER}: the id {signature.id} is taken; give the new signature another")
        signatures[signature.id] = signature
    for signature in signatures.values():
        for other in (signature.kind, *signature.yields_to):
            if other not in signatures:
                raise InputError(f"{FOLDER}: {signature.id} refers to {other}, which is the id of no signature")
    return signatures


@cache
def kind_of(signature_id: str) -> str:
    return UNKNOWN if signature_id == UNKNOWN else by_id()[signature_id].kind


def is_harmless(signature_id: str) -> bool:
    return signature_id != UNKNOWN and by_id()[signature_id].role == "harmless"


def standalone(role: Role) -> list[Signature]:
    """Return the signatures of a role that the checks handle without naming them."""
    return [signature for signature in by_id().values() if signature.role == role and not signature.in_context]


@cache
def of_nccl(level: str) -> list[Signature]:
    """Return the signatures that a line of NCCL's can have at this level."""
    return [
        signature for signature in by_id().values() if signature.program == NCCL and signature.level in (None, level)
    ]


@cache
def of_other_programs() -> list[Signature]:
    return [signature for signature in by_id().values() if signature.program != NCCL]


class Matcher:
    """Finds the signatures of a line. Most lines have none of the literals, and so cost no pattern."""

    def __init__(self, signatures: list[Signature]) -> None:
        self.signatures = signatures
        self.positions: dict[str, list[int]] = {}  # by literal; every line contains the empty one
        for position, signature in enumerate(signatures):
            for wording in signature.wordings:
                for literal in wording.literals or ("",):
                    self.positions.setdefault(literal, []).append(position)

    def matches(self, text: str) -> Iterator[tuple[Signature, re.Match[str]]]:
        """Yield every `progress` signature that the text has, and the first of the others."""
        present = [positions for literal, positions in self.positions.items() if literal in text]
        if not present:
            return
        explained = False
        for position in sorted(set().union(*present)):
            signature = self.signatures[position]
            is_progress = signature.role == "progress"
            if (is_progress or not explained) and (match := signature.find(text)):
                explained = explained or not is_progress
                yield signature, match


@cache
def nccl_matcher(level: str) -> Matcher:
    return Matcher(of_nccl(level))


@cache
def program_matcher() -> Matcher:
    return Matcher(of_other_programs())
