"""Output files appear whole or not at all, and never replace a file of another kind."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from inspector.errors import InputError


def start_of(path: Path) -> bytes:
    """Empty for what is not a readable file. Reading a pipe would consume it."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(4096)
    except (OSError, ValueError):
        return b""


def same(first: Path, second: Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def is_stream(path: Path) -> bool:
    """It is written into, and not replaced. /dev/stdout may lead to a plain file that the shell holds open."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


def check_writable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """So that a bad path is reported before the work and not after it."""
    folder = Path(os.path.realpath(path)).parent
    if str(path).startswith("-"):
        raise InputError(f"{str(path)!r} looks like an option; name the file for {kind}, or write ./{path}")
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder; name a file in it")
    if is_stream(path):
        return
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder; create it or choose another")
    if os.path.isfile(path) and path.stat().st_size and not is_kind(path):
        raise InputError(f"{path} exists and is not {kind}; choose another name or remove it")


def write(path: Path, data: bytes) -> None:
    try:
        if is_stream(path):
            with path.open("ab") as file:
                file.write(data)
            return
        target = Path(os.path.realpath(path))  # a link stays a link
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
            with (new := Path(folder) / "file").open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, new)
            os.replace(new, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
