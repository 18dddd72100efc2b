"""What every way of reaching a host provides."""

from typing import Protocol


class Unreachable(Exception):
    """A host could not be inspected.

    `cause` and `fix` name no host, so that hosts that share them fold into one finding. `fix` may say HOST, which the
    report replaces with the name of one of them.
    """

    def __init__(self, cause: str, fix: str, detail: str = "") -> None:
        super().__init__(cause)
        self.cause, self.fix, self.detail = cause, fix, detail


class Stream(Protocol):
    """A running command. One thread may send while another receives, and any thread may close it."""

    def send(self, data: bytes, timeout: float) -> None:
        """Write all of `data` to standard input, or raise OSError (TimeoutError included)."""

    def receive(self, timeout: float) -> bytes | None:
        """Return some standard output: None if nothing came in time, and b"" at the end."""

    def errors(self) -> str:
        """Return the last few KiB of standard error."""

    def close(self) -> None:
        """End standard input and release the connection. Returns promptly, and may be called twice."""
