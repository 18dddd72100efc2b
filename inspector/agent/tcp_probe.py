"""TCP between the hosts, on ports that the kernel picks, as NCCL's bootstrap uses them."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import threading
import time
from typing import Any

AT_ONCE = 512  # under the usual limit of 1024 open files
GREETING_SECONDS = 10


def endpoint(address: str, port: int, netdev: str) -> tuple[socket.AddressFamily, Any]:
    if ":" not in address:
        return socket.AF_INET, (address, port)
    scope = socket.if_nametoindex(netdev) if address.startswith("fe80") else 0
    return socket.AF_INET6, (address, port, 0, scope)


class Listener:
    """Greets each caller, so that another machine with the same address is not taken for this one."""

    def __init__(self, address: str, netdev: str, greeting: str) -> None:
        family, where = endpoint(address, 0, netdev)
        self._socket = socket.create_server(where, family=family, backlog=4096)
        self.port: int = self._socket.getsockname()[1]
        threading.Thread(target=self._serve, args=(greeting.encode(),), daemon=True).start()

    def _serve(self, greeting: bytes) -> None:
        with self._socket, contextlib.suppress(OSError):  # shut down
            while True:
                with contextlib.suppress(ConnectionError), self._socket.accept()[0] as caller:
                    caller.send(greeting)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def is_connected(link: Any) -> bool:
    try:
        return bool(link.getpeername())
    except OSError:
        return False


def collect(waiting: selectors.BaseSelector, seconds: float, targets: list[list[Any]], results: list[str]) -> None:
    """Read the greetings that arrive in time into `results`. Each waiting socket's data is its target's index."""
    deadline = time.monotonic() + seconds
    while waiting.get_map() and (events := waiting.select(max(0, deadline - time.monotonic()))):
        for key, _ in events:
            waiting.unregister(key.fd)
            try:
                greeted = os.read(key.fd, 1024) == targets[key.data][2].encode()
                results[key.data] = "" if greeted else "something else answered"
            except OSError as error:
                results[key.data] = error.strerror or str(error)


def dial_some(targets: list[list[Any]], netdev: str, seconds: float) -> list[str]:
    results = [f"no answer in {seconds:g} s"] * len(targets)
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as waiting:
        for index, (address, port, _) in enumerate(targets):
            try:
                family, where = endpoint(address, port, netdev)
                link = stack.enter_context(socket.socket(family))
                link.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    link.connect(where)
                waiting.register(link, selectors.EVENT_READ, index)
            except OSError as error:
                results[index] = error.strerror or str(error)
        collect(waiting, seconds, targets, results)
        for key in list(waiting.get_map().values()):
            if is_connected(key.fileobj):  # the kernel has answered, and the agent behind it is slow
                results[key.data] = "it connected, but got no greeting"
            else:
                waiting.unregister(key.fd)
        collect(waiting, GREETING_SECONDS, targets, results)
    return results


def dial(targets: list[list[Any]], netdev: str, seconds: float) -> list[str]:
    """Return for each [address, port, greeting] why it was not reached, or "" if it was."""
    results = []
    for start in range(0, len(targets), AT_ONCE):
        results += dial_some(targets[start : start + AT_ONCE], netdev, seconds)
    return results
