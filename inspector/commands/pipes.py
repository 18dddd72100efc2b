"""Lets a pipe, such as `<(cat run.json)` or /dev/stdin, stand wherever a file's kind is told by its content.

Telling the kind reads the start of a file, and a pipe can be read only once. So it is copied to a temporary file.
"""

from pathlib import Path, PosixPath
from tempfile import NamedTemporaryFile
from typing import IO

from inspector.errors import InputError
from inspector.facts.store import SIZE_LIMIT

CHUNK = 1 << 20


class CopiedPipe(PosixPath):
    """A path that has the pipe's name in messages, and that opens the copy. The copy lasts as long as this does."""

    content: IO[bytes] | None = None  # None in a path that is derived from this one, such as its parent

    def __fspath__(self) -> str:
        return self.content.name if self.content else str(self)


def rereadable(path: Path, limit: int | None = SIZE_LIMIT) -> Path:
    """Return the path itself, or for a pipe one that gives its whole content as often as it is opened."""
    copied = CopiedPipe(path)
    try:
        if not path.is_fifo():
            return path
        copy = NamedTemporaryFile(prefix="inspect-")  # noqa: SIM115
        with path.open("rb") as pipe:
            while chunk := pipe.read(CHUNK):
                copy.write(chunk)
                if limit and copy.tell() > limit:
                    raise InputError(f"{path}: larger than the limit of {limit >> 30} GiB. Is it the right file?")
        copy.flush()
    except OSError as error:
        raise InputError(f"{path}: cannot be read, or copied to the temporary folder: {error.strerror}") from None
    copied.content = copy
    return copied
