"""Saved runs: one versioned JSON file, gzipped if its name ends in .gz."""

import gzip
import zlib
from pathlib import Path

import msgspec

from inspector import __version__, files
from inspector.errors import InputError
from inspector.snapshot.run import Run

KIND, FORMAT = "nccl-fabric-inspector run", 1
SIZE_LIMIT = 2 << 30
GZIP = b"\x1f\x8b"


class Envelope(msgspec.Struct):
    kind: str
    format: int
    written_by: str
    run: msgspec.Raw


def is_saved_run(path: Path) -> bool:
    """Goes by the content, since an inventory may be JSON too."""
    start = files.start_of(path)
    return start.startswith(GZIP) or (start.lstrip().startswith(b"{") and b'"format"' in start)


def save(run: Run, path: Path) -> None:
    data = msgspec.json.encode(Envelope(KIND, FORMAT, __version__, msgspec.Raw(msgspec.json.encode(run)))) + b"\n"
    files.write(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)


def load(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
            data = stream.read(4096)
            if b'"format"' in data:  # or else it is refused without being unpacked
                data += stream.read(SIZE_LIMIT + 1 - len(data))
        if len(data) > SIZE_LIMIT:
            raise InputError(f"{path} is larger than {SIZE_LIMIT >> 30} GiB, the limit for a saved run")
        envelope = msgspec.json.decode(data, type=Envelope)
        if envelope.kind != KIND:
            raise InputError(f"{path} is not a run saved by `inspect cluster --save`")
        if envelope.format > FORMAT:
            raise InputError(
                f"{path} has format {envelope.format}, written by version {envelope.written_by}; "
                f"this version reads up to format {FORMAT}. Upgrade nccl-fabric-inspector."
            )
        return msgspec.json.decode(envelope.run, type=Run)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a readable saved run: {error}") from None
