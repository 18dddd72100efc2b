"""Turns bytes into text. chardet tells the encoding, from among those that editors and shells write."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

ALREADY_UTF8 = ("ascii", "utf-8")
UNICODE = (*ALREADY_UTF8, "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
SAMPLE = 4096  # bytes at the start of a stream
HOLE = re.compile(rb"\0{3,}")


def encoding_of(data: bytes, otherwise: str) -> str:
    """Return the name of the Unicode encoding that the data is in, or else `otherwise`."""
    import chardet  # a command that reads no file should not pay for it

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=(*UNICODE, otherwise),
        no_match_encoding=otherwise,
        compat_names=False,
    )
    return found["encoding"] or otherwise


def decode(data: bytes) -> str:
    """Return the text of a whole file, without its byte-order mark."""
    return data.decode(encoding_of(data, otherwise="cp1252"), errors="replace")


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Return the stream in UTF-8, without its byte-order mark. Bytes that are in no Unicode encoding pass unchanged."""
    first = next(chunks, b"")
    # Ranks that share one NCCL_DEBUG_FILE leave holes of zeros in it, which say nothing of its encoding.
    encoding = encoding_of(HOLE.sub(b"", first[:SAMPLE]), otherwise="utf-8")
    stream = chain([first], chunks)
    if encoding in ALREADY_UTF8:
        return stream
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    return (decoder.decode(chunk).encode() for chunk in stream)
