"""Saved runs: one versioned JSON file, gzipped if its name ends in .gz."""

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from inspector import __version__, files
from inspector.errors import InputError
from inspector.snapshot.run import Run

KIND, FORMAT = "nccl-fabric-inspector run", 1
SIZE_LIMIT = 2 << 30
GZIP = b"\x1f\x8b"


class Header(msgspec.Struct):
    """All that a later format must keep."""

    kind: object = None
    format: object = None
    written_by: object = "unknown"


class Envelope(Header, kw_only=True):
    run: Run


def is_saved_run(path: Path) -> bool:
    """Goes by the content, since an inventory may be JSON too."""
    start = files.start_of(path)
    return start.startswith(GZIP) or (start.lstrip().startswith(b"{") and b'"format"' in start)


def is_replaceable(path: Path) -> bool:
    """Stricter than `is_saved_run`, since any archive is gzipped."""
    start = files.start_of(path)
    with suppress(zlib.error):
        start = zlib.decompressobj(31).decompress(start, 4096) if start.startswith(GZIP) else start
    return start.lstrip().startswith(b"{") and KIND.encode() in start


def save(run: Run, path: Path) -> None:
    data = files.json_bytes(Envelope(KIND, FORMAT, __version__, run=run)) + b"\n"
    files.write(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)


def check_header(path: Path, header: Header) -> None:
    if header.kind != KIND:
        raise InputError(f"{path} is not a run saved by `inspect cluster --save`")
    if header.format not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {header.format!s:.20}, written by version {header.written_by!s:.20}; "
            f"this version reads up to format {FORMAT}. Upgrade nccl-fabric-inspector."
        )


def load(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
            data = stream.read(4096)
            if b'"format"' in data:  # or else it is refused without being unpacked
                data += stream.read(SIZE_LIMIT + 1 - len(data))
        if len(data) > SIZE_LIMIT:
            raise InputError(f"{path} is larger than {SIZE_LIMIT >> 30} GiB, the limit for a saved run")
        check_header(path, msgspec.json.decode(data, type=Header))
        return msgspec.json.decode(data, type=Envelope).run
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(f"{path} is not a readable saved run: {cause}. Make one with --save.") from None
