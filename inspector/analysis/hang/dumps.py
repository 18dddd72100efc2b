"""The files of PyTorch's flight recorder (FlightRecorderDetail.hpp, format 2.10)."""

import re
from math import prod
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from inspector.analysis.hang import pickles
from inspector.analysis.hang.record import MOST_RANKS
from inspector.errors import InputError

PICKLE = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
MOST_CONTAINERS = 4_000_000  # lists and objects in JSON; an entry has about ten
RANK = re.compile(r"rank[_=-]?(\d{1,9})(?!\d)", re.IGNORECASE)
LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,9})\D*$")
NOT_USER_CODE = re.compile(r"(^|/)torch/|^\?\?$|^$")

Name = Annotated[str, Meta(max_length=4096)]
Number = Annotated[int, Meta(ge=-1, le=1 << 62)]
Shape = Annotated[list[Number], Meta(max_length=64)]


class Frame(Struct):
    name: Name = ""
    filename: Name = ""
    line: Number = 0


class Entry(Struct):
    process_group: tuple[Name, Name]  # its name and its description
    collective_seq_id: Number
    profiling_name: Name
    record_id: Number = 0
    pg_id: Number = 0
    p2p_seq_id: Number = 0
    op_id: Number = 0
    is_p2p: bool = False
    input_sizes: list[Shape] = []
    input_dtypes: list[Name] = []
    output_sizes: list[Shape] = []
    output_dtypes: list[Name] = []
    state: Name = ""
    retired: bool = False
    time_created_ns: Number = 0
    frames: list[Frame] = []

    def tensors(self, outputs: bool) -> tuple[int | None, str | None]:
        """Return the number of elements in the inputs or the outputs, and their type."""
        sizes, dtypes = (self.output_sizes, self.output_dtypes) if outputs else (self.input_sizes, self.input_dtypes)
        count = sum(map(prod, sizes)) if sizes else None
        dtype = dtypes[0] if dtypes else None
        return count, dtype


class Config(Struct):
    ranks: str | list[int] = ""  # PyTorch writes "[0, 1]"


class Status(Struct):
    last_enqueued_collective: int = -1
    last_completed_collective: int = -1


class Contents(Struct):
    entries: list[Entry] = []
    pg_config: dict[str, Config] = {}
    pg_status: dict[str, Status] = {}


class Dump(Struct):
    file: str
    rank: int
    entries: list[Entry] = []
    groups: dict[str, tuple[int, ...]] = {}  # each group's global ranks, by position
    status: dict[str, Status] = {}
    damage: str = ""  # why it cannot be read


def is_dump(start: bytes) -> bool:
    """Return whether a file that begins with `start` is a dump, as a pickle or as JSON."""
    as_json = start.lstrip().startswith(b"{") and (b'"pg_config"' in start or b'"collective_seq_id"' in start)
    return as_json or start.startswith(PICKLE)


def rank_of(path: Path) -> int:
    """Return the global rank in the name of the file or of its folder. A dump has no field for it."""
    numbers = RANK.findall(path.name) or LAST_NUMBER.findall(path.name) or RANK.findall(path.parent.name)
    if not numbers or int(numbers[-1]) >= MOST_RANKS:
        raise InputError(f"{path}: a dump's rank is read from its name. End the name with it, as in trace_rank_3.")
    return int(numbers[-1])


def ranks_in(config: Config) -> tuple[int, ...]:
    """Return a group's global ranks, by position. Raises ValueError if they are impossible."""
    ranks = config.ranks
    if isinstance(ranks, str):
        ranks = msgspec.json.decode(ranks or "[]", type=list[int])
    if not all(0 <= rank < MOST_RANKS for rank in ranks) or len(set(ranks)) < len(ranks):
        raise ValueError("pg_config lists impossible ranks")
    return tuple(ranks)


def contents_of(data: bytes) -> Contents:
    # Not strict, because the JSON form writes its counters as strings.
    if data.startswith(PICKLE):
        return msgspec.convert(pickles.load(data), Contents, strict=False)
    if data.count(b"[") + data.count(b"{") > MOST_CONTAINERS:
        raise ValueError("it holds too many values; dump with a smaller TORCH_FR_BUFFER_SIZE")
    return msgspec.json.decode(data, type=Contents, strict=False)


def read(path: Path, data: bytes) -> Dump:
    """Return the dump in `data`.

    A damaged one is returned with its `damage` set: a rank that is killed while it writes must not hide the others.
    """
    try:
        contents = contents_of(data)
        groups = {name: ranks_in(config) for name, config in contents.pg_config.items()}
    except pickles.NotPlainError as error:
        raise InputError(
            f"{path}: this pickle holds more than plain data ({error}), so it is no flight-recorder dump. "
            "Nothing in it was run. Leave it out."
        ) from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return Dump(str(path), rank_of(path), damage=str(error)[:200])
    if not (contents.entries or contents.pg_config or b"pg_config" in data):
        raise InputError(
            f"{path}: this is no flight-recorder dump: it has neither `entries` nor `pg_config`. Leave it out."
        )
    for entry in contents.entries:  # stacks are most of a dump, and one frame of each is enough
        user_frame = next((frame for frame in entry.frames if not NOT_USER_CODE.search(frame.filename)), None)
        entry.frames = [user_frame] if user_frame else []
    return Dump(str(path), rank_of(path), contents.entries, groups, contents.pg_status)
