"""The agents of all hosts, with one inbox for what they say."""

import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from inspector.agent.wire import Message
from inspector.collect.remote import bundle, scripts
from inspector.collect.remote.connect import Connector
from inspector.collect.remote.connection import Connection, Inbox
from inspector.collect.transports.stream import Unreachable
from inspector.inputs.inventory import Host

BYTECODE_HOSTS = 64  # beyond that, sending it to each in turn takes longer than all take to compile


class Fleet:
    """`timeout` is that of --timeout."""

    def __init__(self, connector: Connector, timeout: float) -> None:
        self._connector = connector
        self._inbox: Inbox = queue.Queue()
        self._connections: dict[str, Connection] = {}
        self.timeout = timeout
        self.lost: dict[str, Unreachable] = {}

    def connect(self, hosts: Sequence[Host], on_connected: Callable[[Host], None]) -> None:
        """Reach all hosts at once. Those that fail are in `lost` afterwards."""

        def connect_host(host: Host) -> None:
            try:
                stream = self._connector.open(host, scripts.COMMAND)
                payload = bundle.payload(with_bytecode=len(hosts) <= BYTECODE_HOSTS)
                transport = self._connector.transport(host)
                self._connections[host.name] = Connection(host, transport, stream, payload, self._inbox, self.timeout)
                on_connected(host)
            except Unreachable as error:
                self.lost[host.name] = error

        # Daemons, because Ctrl-C must not wait for a connection attempt.
        threads = [threading.Thread(target=connect_host, args=(host,), daemon=True) for host in hosts]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def send(self, host: str, do: str, /, **arguments: Any) -> None:
        self._connections[host].send({"do": do, **arguments})

    def retry_advice(self, host: str) -> str:
        """Return the fix for a host that was reached and then failed for no known reason."""
        return self._connections[host].retry_advice()

    def receive(self, deadline: float) -> tuple[str, Message] | None:
        """Return the next message from any host, or None once `time.monotonic()` has passed the deadline."""
        left = deadline - time.monotonic()
        if left <= 0:
            return None
        try:
            host, message = self._inbox.get(timeout=left)
        except queue.Empty:
            return None
        if "lost" in message:
            self._give_up(host, message["lost"])
        return host, message

    def _give_up(self, host: str, error: Unreachable) -> None:
        self.lost.setdefault(host, error)
        self._connections[host].hang_up()

    def replies(
        self, do: str, hosts: Sequence[str], timeout: float, on_other: Callable[[str, Message], None] | None = None
    ) -> dict[str, Message]:
        """Return each host's reply to `do`, which has a `value` or an `error`. A host that gives none is lost.

        Any other message that arrives meanwhile goes to `on_other`.
        """
        deadline = time.monotonic() + timeout
        replies = {}
        waiting = set(hosts) - set(self.lost)
        while waiting and (received := self.receive(deadline)):
            host, message = received
            if message.get("reply") == do:
                replies[host] = message
            elif on_other:
                on_other(host, message)
            if host in replies or host in self.lost:
                waiting.discard(host)
        for host in waiting:
            cause = f"it hung: no answer in {timeout:g} s"
            self._give_up(host, Unreachable(cause, self.retry_advice(host), f"while asked to {do}"))
        return replies

    def ask(self, do: str, requests: Mapping[str, Message], timeout: float) -> dict[str, Message]:
        """Send each host its request, and return the replies. A host that is lost is not asked, and has none."""
        hosts = [host for host in requests if host not in self.lost]
        for host in hosts:
            self.send(host, do, **requests[host])
        return self.replies(do, hosts, timeout)

    def close(self) -> None:
        connections = dict(self._connections)
        for connection in connections.values():  # all at once, however many there are
            connection.hang_up()
        with ThreadPoolExecutor(max(1, min(64, len(connections)))) as pool:
            list(pool.map(lambda host: connections[host].close(wait=host not in self.lost), connections))
