"""Forks of the agent, made before it has threads, which serve as children at a tenth of a new interpreter's cost."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import signal
import sys
from collections.abc import Mapping
from typing import NoReturn

from . import wire

# The loader, the C library and Python read these when a process starts, so a fork cannot take new values.
READ_AT_START = re.compile(r"LD_|GLIBC_|MALLOC_|PYTHON|LC_|LANG")

_waiting: list[Spare] = []


class Spare:
    """A fork that waits for work. It has what `children` uses of a Popen."""

    def __init__(self) -> None:
        child_stdin, stdin = os.pipe()
        stdout, child_stdout = os.pipe()
        stderr, child_stderr = os.pipe()
        self.pid = os.fork()
        in_child = self.pid == 0
        for number, descriptor in enumerate((child_stdin, child_stdout, child_stderr)):
            if in_child:
                os.dup2(descriptor, number)
            os.close(descriptor)
        self.stdin = os.fdopen(stdin, "wb")
        self.stdout = os.fdopen(stdout, "rb")
        self.stderr = os.fdopen(stderr, "rb")
        self.returncode: int | None = None
        if in_child:
            for spare in (*_waiting, self):
                spare.close()
            _serve()
        os.setpgid(self.pid, self.pid)

    def close(self) -> None:
        for file in (self.stdin, self.stdout, self.stderr):
            file.close()

    def poll(self) -> int | None:
        if self.returncode is None:
            with contextlib.suppress(ChildProcessError):  # another thread has just taken the status
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                if pid:
                    self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode


def _serve() -> NoReturn:
    try:
        sys.stdin = os.fdopen(0, closefd=False)  # the agent's own may hold the controller's requests
        if order := next(wire.incoming(), None):
            os.environ.clear()
            os.environ.update(order["environment"])
            importlib.import_module(f"{__package__}.{order['module']}").main()
        os._exit(0)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def make(count: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it was left ignored, no child's status could be had
    with contextlib.suppress(OSError):  # a limit on processes shows when a child is needed
        for _ in range(count):
            _waiting.append(Spare())


def take(environment: Mapping[str, str]) -> Spare | None:
    """Return a spare, if one is left and it would act as a new process with this environment does.

    It waits for a message with its `module` and `environment`.
    """
    differences = environment.items() ^ os.environ.items()
    if not any(READ_AT_START.match(name) for name, _ in differences):
        with contextlib.suppress(IndexError):
            return _waiting.pop()
    return None


def dismiss() -> None:
    """End the spares that are left. That is also due before the agent changes its own environment or limits."""
    while spare := take(os.environ):
        os.kill(spare.pid, signal.SIGKILL)
        spare.close()
        os.waitpid(spare.pid, 0)
