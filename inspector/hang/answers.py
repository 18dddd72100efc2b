"""The answers of NCCL's RAS service (ras/client_support.cc): JSON from 2.28.7, and text before that."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from inspector.hang.record import MOST_RANKS, check_members

# 2.28.9 leaves out the comma before the status of a missing rank.
LOST_COMMA = re.compile(r'("nvml_dev": -?\d+)(\s+"status")')
SUMMARY_ROW = re.compile(r"^ *(\d+) +\d+ +\d+ +[\d-]+ +(\d{1,6}) +\d+ +[A-Z]", re.MULTILINE)
BLOCK = re.compile(r"^#(\d+)-\d+ \((\w+)\) (INCOMPLETE|MISMATCH|ERROR)\n((?:(?:  .*)?\n)*)", re.MULTILINE)
SUBJECT = re.compile(r"have different (?:(\w+) operation counts|status)")
LAUNCHED = re.compile(r"(?:has|have) (?:launched up to operation (\d{1,18})|not launched any)")
RANK = re.compile(r"  Rank (\d{1,6}) (?:.{0,200}GPU (\d{1,6}).{0,200} process (\d{1,9}) on node (\S+))?")
SYSTEM_ERROR = 2


class Status(Struct):
    init_state: int = 0
    async_error: int = 0
    finalize_called: bool = False
    destroy_flag: bool = False
    abort_flag: bool = False
    unresponsive: bool = False
    considered_dead: bool = False


class Rank(Struct):
    rank: Annotated[int, Meta(ge=0)]
    host: str = ""  # an address
    pid: int = -1
    cuda_dev: int | None = None
    status: Status = field(default_factory=Status)
    collective_counts: dict[str, Annotated[int, Meta(ge=0)]] | None = None


class Communicator(Struct):
    hash: str
    size: Annotated[int, Meta(ge=1, le=MOST_RANKS)]
    secondary_hash: str = ""
    ranks: list[Rank] = []
    missing_ranks: list[Rank] = []


class Answer(Struct):
    communicators: list[Communicator]
    partial: bool = False  # the text form, which leaves out all that is in order


def is_answer(start: bytes) -> bool:
    return bool(
        re.match(rb'\s*(OK\s+)?\{\s*"nccl_version".{0,400}"communicators_count"', start, re.DOTALL)
        or re.match(rb"\s*NCCL version .{0,200}\nJob summary\r?\n", start, re.DOTALL)
    )


def named_rank(ranks: dict[int, Rank], line: str) -> Rank | None:
    if not (match := RANK.match(line)):
        return None
    rank = ranks.setdefault(int(match[1]), Rank(int(match[1])))
    if match[4]:
        rank.cuda_dev, rank.pid, rank.host = int(match[2]), int(match[3]), match[4]
    return rank


def read_counts(ranks: dict[int, Rank], operation: str, text: str) -> None:
    """Only the ranks of a minority are named, and the rest have the one count that is followed by no name."""
    counts: dict[int, int] = {}
    values: list[int] = []
    for line in text.splitlines():
        if launched := LAUNCHED.search(line):
            values.append(int(launched[1] or 0))
        if values and (rank := named_rank(ranks, line)):
            counts[rank.rank] = values[-1]
    unnamed = set(values) - set(counts.values())
    for rank in ranks.values():
        if rank.collective_counts is not None and (rank.rank in counts or len(unnamed) == 1):
            rank.collective_counts[operation] = counts[rank.rank] if rank.rank in counts else min(unnamed)
        else:
            rank.collective_counts = None


def from_text(text: str) -> Answer:
    sizes = {group: min(int(size), MOST_RANKS) for group, size in SUMMARY_ROW.findall(text.partition("\nErrors\n")[0])}
    found: dict[str, dict[int, Rank]] = {}
    blocks = BLOCK.findall(text)
    check_members({name: sizes.get(group, 1) for group, name, *_ in reversed(blocks)}.values())
    for group, name, kind, body in blocks:
        if name not in found:
            found[name] = {rank: Rank(rank, collective_counts={}) for rank in range(sizes.get(group, 1))}
        if kind == "MISMATCH":
            pieces = SUBJECT.split(body)[1:]
            for operation, piece in zip(pieces[::2], pieces[1::2], strict=True):
                if operation:
                    read_counts(found[name], operation, piece)
            continue
        for rank in filter(None, (named_rank(found[name], line) for line in body.splitlines())):
            rank.status = Status(async_error=SYSTEM_ERROR) if kind == "ERROR" else Status(unresponsive=True)
    communicators = [
        Communicator(
            f"0x{name.lstrip('0')}",
            len(ranks),
            ranks=[rank for rank in ranks.values() if not rank.status.unresponsive],
            missing_ranks=[rank for rank in ranks.values() if rank.status.unresponsive],
        )
        for name, ranks in found.items()
    ]
    # One of the largest size stands in for those that are in order, or a subgroup would be taken for the whole job.
    if (largest := max(sizes.values(), default=0)) > max((one.size for one in communicators), default=0):
        ranks_in_order = [Rank(rank, collective_counts={}) for rank in range(largest)]
        communicators.append(Communicator("of all ranks", largest, ranks=ranks_in_order))
    return Answer(communicators, partial=True)


def parse(text: str) -> Answer:
    """Raises ValueError if it is neither form."""
    text = text.replace("\r\n", "\n")  # as a terminal leaves it
    if "\nJob summary\n" in text and "\nWarnings\n" in text:
        return from_text(text)
    try:
        answer = msgspec.json.decode(LOST_COMMA.sub(r"\1,\2", text[max(0, text.find("{")) :]), type=Answer)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if any(rank.rank >= one.size for one in answer.communicators for rank in (*one.ranks, *one.missing_ranks)):
        raise ValueError("a rank is beyond the size of its communicator")
    return answer
