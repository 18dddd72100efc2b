"""Calls into C libraries whose functions return a status."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any


class CallFailed(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Driver:
    def __init__(self, name: str, explain: Callable[[ctypes.CDLL, int], bytes | None]) -> None:
        self.library, self._explain = ctypes.CDLL(name), explain

    def call(self, names: str, *arguments: Any) -> None:
        """Call the first of the space-separated `names` that the library has: drivers add versioned ones."""
        name = next((name for name in names.split() if hasattr(self.library, name)), None)
        if name is None:
            raise CallFailed(f"the library has no {names.split()[0]}")
        if status := getattr(self.library, name)(*arguments):
            raise self.failure(name, status)

    def failure(self, name: str, status: int) -> CallFailed:
        meaning = (self._explain(self.library, status) or b"").decode(errors="replace")
        return CallFailed(f"{name} returned {status}: {meaning}", status)

    def get(self, names: str, kind: Any, *arguments: Any) -> Any:
        """Call a function whose first argument receives its result, and return that as the ctypes type `kind`."""
        result = kind()
        self.call(names, ctypes.byref(result), *arguments)
        return result


def returned_text(function: str) -> Callable[[ctypes.CDLL, int], bytes | None]:
    """Return a Driver's `explain` for a library whose `function` returns the text of a status."""

    def explain(library: ctypes.CDLL, status: int) -> bytes | None:
        describe = getattr(library, function)
        describe.restype = ctypes.c_char_p
        return describe(status)  # type: ignore[no-any-return]

    return explain


def cuda() -> Driver:
    """Return the CUDA driver, initialised."""

    def explain(library: ctypes.CDLL, status: int) -> bytes | None:
        text = ctypes.c_char_p()
        library.cuGetErrorString(status, ctypes.byref(text))
        return text.value

    driver = Driver("libcuda.so.1", explain)
    driver.call("cuInit", 0)
    return driver
