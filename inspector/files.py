"""Output files appear whole or not at all, and never replace a file of another kind."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from inspector.errors import InputError


def start_of(path: Path) -> bytes:
    """Return the first bytes of a readable file, and none of anything else, since reading a pipe would consume it."""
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
    """Return whether it is to be written into, and not replaced. /dev/stdout may be a plain file that a shell holds."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


def check_writable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuse a path that cannot be written or holds a file of another kind, before the work and not after it."""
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


def json_bytes(value: object) -> bytes:
    """Return compact JSON, with "?" for each byte of an argument, a variable or a file name that is not UTF-8."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace")


def write(path: Path, data: bytes) -> None:
    try:
        if is_stream(path):
            with path.open("ab") as file:
                file.write(data)
            return
        target = Path(os.path.realpath(path))  # a link stays a link
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
            new = Path(folder) / "file"
            with new.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, new)
            os.replace(new, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
