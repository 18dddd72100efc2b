"""A child that runs perftest's programs, one at a time. They die with it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import time

from . import children, sysfs, workers
from .rdma import CLASS
from .wire import Message

PROGRAMS = ("ib_write_bw", "ib_write_lat")
LISTEN = "0A"


def local_cpus(device: str) -> set[int]:
    """Return the CPUs on the device's side of the machine: memory on the other side can halve its speed."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", sysfs.optional(f"{CLASS}/{device}/device/local_cpulist") or "")
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


class Program:
    """A running perftest. It writes to a terminal: to a pipe it would buffer its output, and lose it when killed."""

    def __init__(self, argv: list[str], cpus: set[int]) -> None:
        libc, parent = ctypes.CDLL(None), os.getpid()

        def prepare() -> None:
            libc.prctl(children.PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent:
                os._exit(1)
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, cpus)

        try:
            self._output, far = os.openpty()
        except OSError:
            self._output, far = os.pipe()
        try:
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=far, stderr=far, preexec_fn=prepare)
        finally:
            os.close(far)

    def finish(self, seconds: float) -> Message:
        """Return the end of the program's output, and whether it had to be killed after `seconds`."""
        output = b""
        hung = False
        deadline = time.monotonic() + seconds
        with contextlib.suppress(OSError):  # a terminal's end of file
            while True:
                if not select.select([self._output], [], [], max(0, deadline - time.monotonic()))[0]:
                    hung = True
                    break
                data = os.read(self._output, 1 << 16)
                output = (output + data)[-6000:]
                if not data or time.monotonic() > deadline + 1:
                    break
        self.process.kill()
        os.close(self._output)
        self.process.wait(5)
        return {"output": output.decode(errors="replace").replace("\r", ""), "hung": hung}


def listening(port: int) -> bool:
    """Return whether a TCP port is open, from the kernel's table: the server accepts only one connection."""
    with open("/proc/net/tcp") as table:
        return any(row[1].endswith(f":{port:04X}") and row[3] == LISTEN for row in map(str.split, table))


class Perftest:
    def __init__(self) -> None:
        self._server: Program | None = None

    def ready(self) -> None:
        for program in PROGRAMS:
            if not shutil.which(program):
                raise FileNotFoundError(f"{program} is not installed")
        output = Program([PROGRAMS[0], "--version"], set()).finish(20)["output"]
        if "Version:" not in output:
            raise OSError(output.strip().partition("\n")[0][:200] or f"{PROGRAMS[0]} does not run")

    def serve(self, argv: list[str], device: str, seconds: float) -> Message:
        """Start a server, and return the port on which it waits, or else its output."""
        self.stop(0)
        with socket.create_server(("", 0)) as placeholder:
            port = placeholder.getsockname()[1]
        self._server = Program([*argv, "-p", str(port)], local_cpus(device))
        deadline = time.monotonic() + seconds
        while self._server.process.poll() is None and time.monotonic() < deadline:
            if listening(port):
                return {"port": port}
            time.sleep(0.02)
        return self.stop(0.5)

    def call(self, argv: list[str], device: str, seconds: float) -> Message:
        return Program(argv, local_cpus(device)).finish(seconds)

    def stop(self, seconds: float) -> Message:
        server, self._server = self._server, None
        return server.finish(seconds) if server else {"output": "", "hung": False}


def main() -> None:
    workers.serve(Perftest())
