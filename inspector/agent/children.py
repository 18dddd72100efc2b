"""Child processes. Drivers and libraries are loaded only in these, so a crash or a hang costs one fact."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import boot, spares, wire

if TYPE_CHECKING:
    from subprocess import Popen

PR_SET_PDEATHSIG = 1

_running: set[Child] = set()
interpreter = sys.executable  # the job's own, once that is known


def spawn(command: list[str], environment: dict[str, str] | None = None) -> Popen[bytes]:
    from subprocess import PIPE, Popen  # a plain probe does without

    return Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True)


def end_of(process: Popen[bytes] | spares.Spare, timeout: float) -> int | None:
    """Its exit status, or None if it still runs."""
    deadline = time.monotonic() + timeout
    while (status := process.poll()) is None and time.monotonic() < deadline:
        time.sleep(0.002)
    return status


class Child:
    """Linux kills the child when the thread that made it ends, so that thread must see it through."""

    def __init__(self, module: str, environment: dict[str, str], site: bool = False, python: str = "") -> None:
        spare = None if site or (python or interpreter) != sys.executable else spares.take(environment)
        self._process = spare or spawn(boot.command(python or interpreter, module, site), environment)
        _running.add(self)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input, self._output, self.log = self._process.stdin, self._process.stdout, self._process.stderr
        self._write(wire.encode({"module": module, "environment": environment}) if spare else boot.payload)

    def _write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # its death shows as the end of its output
            self._input.write(data)
            self._input.flush()

    def send(self, message: wire.Message) -> None:
        self._write(wire.encode(message))

    def messages(self) -> Iterator[wire.Message]:
        return wire.decode(self._output)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, timeout: float = 2) -> str:
        """How it ended, in words."""
        if (status := end_of(self._process, timeout)) is None:
            return "is stuck in the kernel"
        _running.discard(self)
        return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"


def kill_all() -> None:
    spares.dismiss()
    children = list(_running)
    for child in children:
        child.kill()
    for child in children:
        child.wait()


def ask(
    module: str, environment: dict[str, str], request: wire.Message, timeout: float, site: bool = False
) -> tuple[wire.Message, str]:
    """All that a child reported before it ended, and why anything is missing from that."""
    child, answers, errors = Child(module, environment, site), {}, [b""]
    readers = [
        threading.Thread(target=lambda: [answers.update(message) for message in child.messages()], daemon=True),
        threading.Thread(target=lambda: errors.extend(line for line in child.log if line.strip()), daemon=True),
    ]
    for reader in readers:
        reader.start()
    child.send(request)
    readers[0].join(timeout)
    hung = readers[0].is_alive()
    if hung:
        child.kill()
    ending = child.wait()
    readers[1].join(1)
    reason = f"gave no answer in {timeout:g} s" if hung else ending
    last = errors[-1].decode(errors="replace").strip()[:300]
    return dict(answers), f"{reason}: {last}" if last else reason


def begin() -> tuple[dict[str, Any], wire.Writer]:
    """In a child: its request, and where to answer. Whatever a library prints goes to the log."""
    parent = os.getppid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # leave no file on the host
    writer = wire.Writer(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    libc = ctypes.CDLL(None)
    libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))  # a child is killed, and would lose a buffer's worth
    request = next(wire.incoming(), None)
    if request is None or os.getppid() != parent:
        os._exit(1)
    return request, writer
