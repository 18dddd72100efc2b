"""A child's input and its complaints, handled so that no child can block the agent or fill its memory."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Mapping
from typing import IO

from .secrecy import hide, secrets_in
from .wire import TAIL_BYTES


class Feed:
    """Writes to a pipe from a thread, so that `put` never blocks."""

    def __init__(self, file: IO[bytes]) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._write, args=(file,), daemon=True).start()

    def _write(self, file: IO[bytes]) -> None:
        with contextlib.suppress(OSError), file:  # the child's death shows as the end of its output
            while (data := self._queue.get()) is not None:
                file.write(data)
                file.flush()

    def put(self, data: bytes) -> None:
        self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)


class Tail:
    """Drains a pipe in a thread, and keeps the end of what came."""

    def __init__(self, file: IO[bytes], environment: Mapping[str, str]) -> None:
        self._data, self._environment = b"", environment
        self._reader = threading.Thread(target=self._read, args=(file,), daemon=True)
        self._reader.start()

    def _read(self, file: IO[bytes]) -> None:
        with file:
            while chunk := os.read(file.fileno(), 1 << 16):
                self._data = (self._data + chunk)[-TAIL_BYTES:]

    def text(self, patience: float = 1) -> str:
        """Return what was kept, without secrets, once the pipe has ended or `patience` seconds have passed."""
        self._reader.join(patience)
        text = self._data.decode(errors="replace").strip()
        if not text:
            return ""
        return hide(text, secrets_in(self._environment))

    def last_line(self) -> str:
        return self.text().rpartition("\n")[2].strip()[:300]
