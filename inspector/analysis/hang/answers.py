"""The answers of NCCL's RAS service (ras/client_support.cc): JSON from 2.28.7, and text before that."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from inspector.analysis.hang.record import MOST_RANKS, check_members

# 2.28.9 leaves out the comma before the status of a missing rank.
LOST_COMMA = re.compile(r'("nvml_dev": -?\d+)(\s+"status")')
SUMMARY_ROW = re.compile(r"^ *(\d+) +\d+ +\d+ +[\d-]+ +(\d{1,6}) +\d+ +[A-Z]", re.MULTILINE)
BLOCK = re.compile(r"^#(\d+)-\d+ \((\w+)\) (INCOMPLETE|MISMATCH|ERROR)\n((?:(?:  .*)?\n)*)", re.MULTILINE)
SUBJECT = re.compile(r"have different (?:(\w+) operation counts|status)")
LAUNCHED = re.compile(r"(?:has|have) (?:launched up to operation (\d{1,18})|not launched any)")
RANK = re.compile(r"  Rank (\d{1,6}) (?:.{0,200}GPU (\d{1,6}).{0,200} process (\d{1,9}) on node (\S+))?")
SYSTEM_ERROR = 2  # ncclSystemError


class Status(Struct):
    init_state: int = 0
    async_error: int = 0
    finalize_called: bool = False
    destroy_flag: bool = False
    abort_flag: bool = False
    unresponsive: bool = False
    considered_dead: bool = False


class RasRank(Struct):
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
    ranks: list[RasRank] = []
    missing_ranks: list[RasRank] = []


class Answer(Struct):
    communicators: list[Communicator]
    partial: bool = False  # the text form, which leaves out all that is in order


def is_answer(start: bytes) -> bool:
    """Return whether a file that begins with `start` is an answer of RAS, in either form."""
    return bool(
        re.match(rb'\s*(OK\s+)?\{\s*"nccl_version".{0,400}"communicators_count"', start, re.DOTALL)
        or re.match(rb"\s*NCCL version .{0,200}\nJob summary\r?\n", start, re.DOTALL)
    )


def named_rank(ranks: dict[int, RasRank], line: str) -> RasRank | None:
    """Return the rank that a line of the text form names, after noting its process in `ranks`."""
    if not (match := RANK.match(line)):
        return None
    rank = ranks.setdefault(int(match[1]), RasRank(int(match[1])))
    if match[4]:
        rank.cuda_dev, rank.pid, rank.host = int(match[2]), int(match[3]), match[4]
    return rank


def read_counts(ranks: dict[int, RasRank], operation: str, text: str) -> None:
    """Note in `ranks` how often each has launched `operation`, from a MISMATCH block of the text form.

    Only the ranks of a minority are named, and the rest have the one count that is followed by no name.
    """
    named_counts: dict[int, int] = {}
    all_counts: list[int] = []
    for line in text.splitlines():
        if launched := LAUNCHED.search(line):
            all_counts.append(int(launched[1] or 0))
        if all_counts and (rank := named_rank(ranks, line)):
            named_counts[rank.rank] = all_counts[-1]
    unnamed_counts = set(all_counts) - set(named_counts.values())
    majority_count = min(unnamed_counts) if len(unnamed_counts) == 1 else None
    for rank in ranks.values():
        count = named_counts.get(rank.rank, majority_count)
        if rank.collective_counts is None or count is None:
            rank.collective_counts = None
        else:
            rank.collective_counts[operation] = count


def read_block(ranks: dict[int, RasRank], kind: str, body: str) -> None:
    """Note in `ranks` what a MISMATCH, ERROR or INCOMPLETE block of the text form says about them."""
    if kind == "MISMATCH":
        pieces = SUBJECT.split(body)[1:]
        for operation, piece in zip(pieces[::2], pieces[1::2], strict=True):
            if operation:
                read_counts(ranks, operation, piece)
        return
    for line in body.splitlines():
        if rank := named_rank(ranks, line):
            rank.status = Status(async_error=SYSTEM_ERROR) if kind == "ERROR" else Status(unresponsive=True)


def from_text(text: str) -> Answer:
    """Return the text form of an answer as the JSON form would give it."""
    summary = text.partition("\nErrors\n")[0]
    sizes = {group: min(int(size), MOST_RANKS) for group, size in SUMMARY_ROW.findall(summary)}
    found: dict[str, dict[int, RasRank]] = {}
    blocks = BLOCK.findall(text)
    check_members({name: sizes.get(group, 1) for group, name, *_ in reversed(blocks)}.values())
    for group, name, kind, body in blocks:
        if name not in found:
            found[name] = {rank: RasRank(rank, collective_counts={}) for rank in range(sizes.get(group, 1))}
        read_block(found[name], kind, body)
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
    largest = max(sizes.values(), default=0)
    if largest > max((communicator.size for communicator in communicators), default=0):
        ranks_in_order = [RasRank(rank, collective_counts={}) for rank in range(largest)]
        communicators.append(Communicator("of all ranks", largest, ranks=ranks_in_order))
    return Answer(communicators, partial=True)


def parse(text: str) -> Answer:
    """Return the answer in `text`. Raises ValueError if it is in neither form."""
    text = text.replace("\r\n", "\n")  # as a terminal leaves it
    if "\nJob summary\n" in text and "\nWarnings\n" in text:
        return from_text(text)
    try:
        answer = msgspec.json.decode(LOST_COMMA.sub(r"\1,\2", text[max(0, text.find("{")) :]), type=Answer)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    for communicator in answer.communicators:
        if any(rank.rank >= communicator.size for rank in (*communicator.ranks, *communicator.missing_ranks)):
            raise ValueError("a rank is beyond the size of its communicator")
    return answer
