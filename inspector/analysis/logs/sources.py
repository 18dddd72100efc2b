"""Files, folders, archives and standard input as a stream of clean lines, in bounded memory."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from msgspec import Struct

from inspector.analysis.logs.prefilter import Prefilter
from inspector.analysis.logs.prefilter import Wanted as Wanted
from inspector.decoding import as_utf8
from inspector.errors import InputError
from inspector.facts.store import names_its_kind

STANDARD_INPUT = "<stdin>"
BLOCK = 1 << 20
LONGEST_LINE = 1 << 14  # NCCL's own are cut at 1 KiB, but several may be glued
READ_WHOLE = 1 << 18  # so much is never filtered: in an excerpt, even a dull line may be the only one of its host
PACKED: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh9": bz2.open,
}
PICKLE = b"\x80"  # how a flight recorder's dump starts
UNREAD = (".zip", ".zst", ".7z")
DOCKER_LINE = re.compile(rb'^\{"log":("(?:[^"\\\n]|\\.)*").*', re.MULTILINE)  # of the json-file driver
# The second form is what journald and syslog make of the first.
COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
ESCAPED_COLOUR = re.compile(rb"#033\[[0-9;]*m")


class SourceLine(Struct, frozen=True, gc=False):
    """A carriage return or an over-long line gives several of these with one number."""

    file: str
    number: int
    text: str  # launchers' prefixes are left in

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"


def natural(path: Path) -> list[str]:
    """Return a key that sorts rank2 before rank10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), part) for part in path.parts]


def files_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    # A pipe or a socket in a folder would block for ever.
    return sorted(filter(Path.is_file, found), key=natural)


def files(paths: Sequence[Path]) -> list[Path]:
    """Return every file that the paths name, once each."""
    found: dict[str, Path] = {}
    for path in paths:
        if str(path) != "-" and not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder; check the path")
        if path.suffix in UNREAD:
            raise InputError(f"{path}: unpack it first; only gzip, xz and bzip2 are read as they are")
        inside = files_under(path) if str(path) != "-" and path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path}: the folder holds no files; name the one that has the logs")
        for file in inside:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def stored_chunks(path: Path) -> Iterator[bytes]:
    """Yield the file's bytes, unpacked if they are compressed."""
    try:
        with ExitStack() as stack:
            piped = str(path) == "-"
            opened = stack.enter_context(open(0 if piped else path, "rb", closefd=not piped))
            stream: io.BufferedIOBase = opened
            for mark, unpacked in PACKED.items():
                if opened.peek(len(mark)).startswith(mark):
                    stream = stack.enter_context(unpacked(opened))
                    break
            while chunk := stream.read(BLOCK):
                yield chunk
    except EOFError as error:
        raise InputError(
            f"{path}: the archive is cut short; unpack it into `inspect logs -` to read what there is"
        ) from error
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def utf8_chunks(path: Path) -> Iterator[bytes]:
    """Return the file's content, unpacked, and in UTF-8 if it is text."""
    stored = stored_chunks(path)
    first = next(stored, b"")
    chunks = chain([first], stored)
    return chunks if first.startswith(PICKLE) else as_utf8(chunks)


def blocks(path: Path) -> Iterator[bytes]:
    """Yield runs of whole lines. Only a line longer than a block is split, at a carriage return if it has one."""
    rest = b""
    for chunk in utf8_chunks(path):
        rest += chunk
        end = rest.rfind(b"\n") + 1
        if not end and len(rest) > BLOCK:
            end = rest.rfind(b"\r") + 1 or len(rest) - LONGEST_LINE
        if end:
            yield rest[:end]
            rest = rest[end:]
    if rest:
        yield rest


def unquoted(line: re.Match[bytes]) -> bytes:
    """Return the text in a line of Docker's json-file log, or the line itself if that is no JSON."""
    try:
        return str(json.loads(line[1])).rstrip("\n").replace("\n", "\r").encode(errors="replace")
    except ValueError:
        return line[0]


def plain(block: bytes) -> bytes:
    """Return the block without Docker's wrapping, colours and zeros."""
    if block.startswith(b'{"log":"'):
        block = DOCKER_LINE.sub(unquoted, block)
    if b"\xa0" in block:  # a log that was copied from a web page
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if b"\x1b" in block:
        block = COLOUR.sub(b"", block)
    if b"#" in block:
        block = ESCAPED_COLOUR.sub(b"", block)
    # Ranks that share one NCCL_DEBUG_FILE leave holes of zeros in it.
    return block.replace(b"\0", b"") if b"\0" in block else block


def pieces(line: bytes) -> list[str]:
    """Return the line as text, cut at each carriage return and at the longest length."""
    text = line.decode(errors="replace").rstrip("\r")
    if len(text) <= LONGEST_LINE and "\r" not in text:
        return [text]
    return [part[at : at + LONGEST_LINE] for part in text.split("\r") for at in range(0, len(part), LONGEST_LINE)]


def read_lines(paths: Sequence[Path], wanted: Wanted = ()) -> Iterator[SourceLine]:
    """Yield the lines of every file; `-` is standard input. With `wanted`, other lines may be left out."""
    size = 0
    for path in files(paths):
        name, number = STANDARD_INPUT if str(path) == "-" else str(path), 1
        prefilter = Prefilter(wanted)
        for block in blocks(path):
            # It holds the logs of its own ranks, which would pass for the job's and hide what its steps showed.
            if number == 1 and names_its_kind(block):
                if path in paths:
                    raise InputError(f"{name} is a saved run and no log; give it to `inspect cluster`, or to --cluster")
                break
            size += len(block)
            clean = plain(block).removesuffix(b"\n")
            sifted = wanted and size > READ_WHOLE
            for offset, line in prefilter.sift(clean) if sifted else enumerate(clean.split(b"\n")):
                for text in pieces(line):
                    yield SourceLine(name, number + offset, text)
            number += block.count(b"\n")
