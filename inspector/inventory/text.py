"""Reads a file that a person wrote, whichever editor saved it."""

import codecs
import re
from pathlib import Path

from inspector.errors import InputError

MAX_BYTES = 2 << 20
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text, with no byte-order mark and with "\\n" for every line end."""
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
    # DOS tools end a file with Ctrl-Z, and joining files leaves marks at the start of lines.
    text = re.sub(r"\r\n?", "\n", _decode(data)).removesuffix("\x1a")
    text = re.sub("(?m)^\ufeff+", "", text)
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}:{line}: not text (it holds {control[0]!r}). Save the file as plain UTF-8 text.")
    return text


def shown(text: str) -> str:
    """Quotes a user's text for a message, up to where a token or a password may start."""
    start = re.match(r"[^=]{0,60}=?", re.sub(r":(?!//)[^:@]*@", ":...@", text[:200]))
    assert start
    return repr(start[0]) + "..." * (start.end() < len(start.string))


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:4].count(0) == 2:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
