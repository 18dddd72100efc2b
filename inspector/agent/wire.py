"""Messages: one line of JSON each, behind a marker that tells them from login noise."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterator
from typing import IO, Any

MARKER = b"\x1enccl-inspector:"
PROCEED = b"proceed\n"  # tells the shell that ran `setup:` to start the agent; the bundle follows
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 10.0  # a cut connection gives no end of file, so each side also ends on silence
MESSAGE_BYTES = 64 << 20
LOG_BYTES = 10 << 20  # of one rank, where each line counts LINE_COST more than its length
LINE_COST = 32
TAIL_BYTES = 8 << 10  # what is kept of a program's complaints

Message = dict[str, Any]


def encode(message: Message) -> bytes:
    return MARKER + json.dumps(message, separators=(",", ":")).encode() + b"\n"


def decode(file: IO[bytes]) -> Iterator[Message]:
    """Yield the messages in a file. Raises ValueError where one is garbled, or a line does not end."""
    while line := file.readline(MESSAGE_BYTES):
        _, found, text = line.partition(MARKER)
        if len(line) == MESSAGE_BYTES:
            raise ValueError(f"a line of more than {MESSAGE_BYTES >> 20} MiB")
        if found and line.endswith(b"\n"):
            message = json.loads(text)
            if not isinstance(message, dict):
                raise ValueError("a garbled message")
            yield message


def incoming() -> Iterator[Message]:
    return decode(sys.stdin.buffer)


def unreadable(reason: object) -> Message:
    return {"type": "Unreadable", "reason": str(reason)}


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()

    def send(self, **message: Any) -> None:
        with self._lock:
            self._file.write(encode(message))
            self._file.flush()
