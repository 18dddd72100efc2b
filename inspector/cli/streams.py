"""Standard output and error that survive a failed write, so that the exit status can tell of it.

Left alone, Typer and Rich turn a closed pipe into status 1, which is the verdict "not ready", and any other failure
into a traceback. Here the first failure is recorded, later text is dropped, and the command still writes its files.
"""

import io
import os
import select
import signal
import sys
from typing import Any, TextIO

BAD_INPUT = 2
CLOSED_PIPE = 128 + signal.SIGPIPE  # as a shell reports a program that the signal ended
VERDICTS = (0, 1, 3)


class Descriptor(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                # Another program that shares the pipe or the terminal may have made it non-blocking.
                while (written := super().write(data)) is None:
                    select.select([], [self], [])
                return written
            except OSError as error:
                self.failure = error
        return len(data)


def reserve_closed_descriptors() -> None:
    """Put /dev/null where a standard stream is closed, or the next file or socket would take its number.

    Reading the input and writing the output still fail. A closed standard error only means that nobody wants it.
    """
    for number, mode in ((0, os.O_WRONLY), (1, os.O_RDONLY), (2, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)  # it gets the lowest free number, which is this one


def text_stream(descriptor: Descriptor, original: TextIO | None, errors: str) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(descriptor), encoding, errors, line_buffering=True)


class StandardStreams:
    """Takes the place of sys.stdout and sys.stderr for the rest of the process."""

    def __init__(self) -> None:
        reserve_closed_descriptors()
        self._output = Descriptor(1, "w", closefd=False)
        self._error = Descriptor(2, "w", closefd=False)
        sys.stdout = text_stream(self._output, sys.stdout, "replace")
        sys.stderr = text_stream(self._error, sys.stderr, "backslashreplace")

    def exit_status(self, status: int) -> int:
        """Return the status to end with, which is a verdict only if all that was printed has been written."""
        sys.stdout.flush()
        failure = self._output.failure
        if failure and not isinstance(failure, BrokenPipeError):
            print(f"error: cannot write to standard output: {failure.strerror}", file=sys.stderr)
        sys.stderr.flush()
        failure = failure or self._error.failure
        if not failure or status not in VERDICTS:
            return status
        return CLOSED_PIPE if isinstance(failure, BrokenPipeError) else BAD_INPUT
