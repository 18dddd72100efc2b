"""Starts a command on a host: locally, with srun, with paramiko or with the system's ssh."""

import resource
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import TYPE_CHECKING

from inspector.inventory.model import Host
from inspector.remote import slurm
from inspector.remote.process import GRACE, ProcessStream, background
from inspector.remote.ssh import failures, light, openssh
from inspector.remote.ssh.deadline import Deadline
from inspector.remote.ssh.options import Resolver
from inspector.remote.ssh.prompts import Prompts
from inspector.remote.stream import Stream, Unreachable

if TYPE_CHECKING:
    from inspector.remote.ssh.client import Client

FAN_OUT = 64  # logins in progress; each one's deadline starts with its turn
STEP_SECONDS = 0.3  # with FAN_OUT, this keeps Slurm's controller to some 200 new steps a second


def allow_many_files() -> None:
    """A host takes up to three, and the usual soft limit is 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 16384 if hard == resource.RLIM_INFINITY else min(hard, 16384)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Connector:
    """`timeout` bounds each `open`, less the time spent waiting for the user.

    `ask(prompt, secret)` is called by one thread at a time, and is None where there is no terminal.
    """

    def __init__(self, timeout: float, accept_new_host_keys: bool, ask: Callable[[str, bool], str] | None) -> None:
        self._timeout = timeout
        self._prompts = Prompts(ask, accept_new_host_keys)
        self._resolver = Resolver()
        self._closed = threading.Event()
        self._lock = threading.Condition()
        self._opening = 0
        self._starting = threading.Semaphore(FAN_OUT)
        allow_many_files()
        self._streams: list[Stream] = []
        self._client: Client | None = None

    def open(self, host: Host, command: str) -> Stream:
        """Runs `command` with no terminal. Raises only Unreachable. Any number of threads may call it at once."""
        with self._lock:
            if self._closed.is_set():
                raise failures.cancelled()
            self._opening += 1
        try:
            with self._starting:
                stream = self._start(host, command)
            with self._lock:
                if not self._closed.is_set():
                    self._streams.append(stream)
                    return stream
            stream.close()
            raise failures.cancelled()
        except Unreachable:
            raise
        except Exception as error:  # one host's surprise must not cost the report on the others
            raise failures.unexpected(error) from error
        finally:
            with self._lock:
                self._opening -= 1
                self._lock.notify_all()

    def close(self) -> None:
        """Closes every stream and jump connection, and makes each `open` in progress give up."""
        with self._lock:
            self._closed.set()
            streams, self._streams = self._streams, []
        wait([background(stream.close) for stream in streams])
        with self._lock:
            # They have children to end and folders to remove before the program exits.
            self._lock.wait_for(lambda: not self._opening, 2 * GRACE)
        if self._client:
            self._client.close()

    def _start(self, host: Host, command: str) -> Stream:
        if self._closed.is_set():
            raise failures.cancelled()
        if host.slurm:
            stream = slurm.open_stream(host, command)
            time.sleep(STEP_SECONDS)
            return stream
        return ProcessStream(["/bin/sh", "-c", command]) if host.local else self._over_ssh(host, command)

    def _over_ssh(self, host: Host, command: str) -> Stream:
        deadline = Deadline(self._timeout, self._closed)
        installed = shutil.which("ssh") is not None
        if host.ssh.client == "openssh" and not installed:
            raise failures.NeedsOpenSsh("the setting ssh.client")
        route = self._resolver.route(host, deadline)
        if host.ssh.client != "openssh":
            fallback = installed and host.ssh.client == "auto"
            try:
                if not (fallback and any(hop.shared_connection for hop in route)):
                    return self._paramiko().open(route, command, deadline, fallback)
            except failures.NeedsOpenSsh:
                if not fallback:
                    raise
        return openssh.open_stream(route, command, self._prompts, deadline)

    def _paramiko(self) -> "Client":
        with self._lock:
            if self._client is None:
                # Importing paramiko takes a tenth of a second, which localhost need not pay.
                light.import_paramiko()
                from inspector.remote.ssh.client import Client

                self._client = Client(self._prompts)
            return self._client
