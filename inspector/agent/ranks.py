"""Starts this host's ranks, and relays their results and logs to the controller."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from . import children, job_variables, wire
from .secrecy import hide, secrets_in

LINE_BYTES = 4096
INFO_BYTES, WARNING_BYTES = wire.LOG_BYTES - (2 << 20), wire.LOG_BYTES - (1 << 20)  # how far each may fill the log
CUT = "[the log is cut here; only NCCL's warnings follow]"


def read_log(descriptor: int, secrets: list[str]) -> Iterator[list[str]]:
    """Yield a rank's log in batches of lines, without its secrets and within the limits."""
    size = 0
    overrides = set()
    unfinished = b""
    cut = False
    # A crash can leave its last line unfinished.
    while (chunk := os.read(descriptor, 1 << 16)) or unfinished:
        *lines, unfinished = (unfinished[:LINE_BYTES] + (chunk or b"\n")).split(b"\n")
        if size > WARNING_BYTES:
            continue  # the pipe must still be drained
        kept = []
        for line in lines:
            if size > INFO_BYTES and not cut:
                cut = True
                kept.append(CUT)
            limit = WARNING_BYTES if b"NCCL WARN" in line else INFO_BYTES
            if size > limit or line in overrides:
                continue
            if b"overriding dev" in line:  # NCCL repeats it on every poll of a pending connection
                overrides.add(line)
            kept.append(hide(line[:LINE_BYTES].decode(errors="replace"), secrets))
            size += len(kept[-1]) + wire.LINE_COST
        if kept:
            yield kept


class Ranks:
    def __init__(self, writer: wire.Writer) -> None:
        self._writer = writer
        self._children: dict[int, children.Child] = {}
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()

    def start(self, rank: int, env: dict[str, str | None], job: wire.Message) -> None:
        """Run a rank and relay what it says, until it has ended. None in `env` removes a variable."""
        environment = job_variables.environment(env)
        secrets = secrets_in(environment)
        torch = job["runner"] == "torch"

        def report(**message: object) -> None:
            if self._children.get(rank) is child:  # or it would be taken for a later run's rank
                with contextlib.suppress(OSError):
                    self._writer.send(rank=rank, **message)

        def relay_log() -> None:
            with child.log:
                for lines in read_log(child.log.fileno(), secrets):
                    report(log=lines)

        with self._starting:
            child = self._children[rank] = children.Child("torch_rank" if torch else "rank", environment, site=torch)
            child.send({"rank": rank, **job})
            log = threading.Thread(target=relay_log, daemon=True)
            log.start()
            self._threads += [threading.current_thread(), log]
        for message in child.messages():
            report(**{**message, "detail": hide(message.get("detail", ""), secrets)})
        ending = child.wait()
        log.join(1)
        report(ended=ending)

    def tell(self, message: wire.Message) -> None:
        for child in list(self._children.values()):
            child.send(message)

    def stop(self, seconds: float) -> None:
        """Kill the ranks, and wait that long at most for the driver to free what they held and for their last lines.

        They are not asked to end, because ncclCommAbort can block when a peer has failed.
        """
        with self._starting:
            for child in self._children.values():
                child.kill()
            deadline = time.monotonic() + seconds
            for child in self._children.values():
                child.wait(deadline - time.monotonic())
            for thread in self._threads:
                thread.join(max(0, deadline - time.monotonic()))
            self._children = {}
            self._threads = []
