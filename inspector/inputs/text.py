"""Reads a file that a person wrote, whichever editor saved it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from inspector.decoding import decode
from inspector.errors import InputError

MAX_BYTES = 2 << 20
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_PASSWORD_BEFORE_HOST = re.compile(r":(?!//)[^:@]*@")
_LONGEST_QUOTE = 60
_texts: ContextVar[dict[Path, str] | None] = ContextVar("texts", default=None)


@contextmanager
def with_texts(replacements: Mapping[Path, str]) -> Iterator[dict[Path, str]]:
    """Read these texts in place of their files. Yields them, and adds each other file that is read meanwhile.

    That is how a patch is tried without writing it.
    """
    texts = dict(replacements)
    token = _texts.set(texts)
    try:
        yield texts
    finally:
        _texts.reset(token)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return the file's text, with no byte-order mark and with "\\n" for every line end."""
    texts = _texts.get()
    if texts is None:
        return _read(path, limit)
    absolute = Path(os.path.abspath(path))
    if absolute not in texts:
        texts[absolute] = _read(path, limit)
    return texts[absolute]


def _read(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Name a file in it.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MiB. Is it the right file?")
    text = re.sub(r"\r\n?", "\n", decode(data))
    # DOS tools end a file with Ctrl-Z, and joining files leaves marks at the start of lines.
    text = re.sub("(?m)^\ufeff+", "", text.removesuffix("\x1a"))
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}:{line}: not text (it holds {control[0]!r}). Save the file as plain UTF-8 text.")
    return text


def shown(text: str) -> str:
    """Return a user's text in quotes for a message, cut after its first `=`, where a token or a password may start."""
    masked = _PASSWORD_BEFORE_HOST.sub(":...@", text[:200])
    name, equals, _ = masked.partition("=")
    kept = name + equals if len(name) <= _LONGEST_QUOTE else name[:_LONGEST_QUOTE]
    if kept == masked:
        return repr(kept)
    return f"{kept!r}..."
