"""The agents of all hosts, with one inbox for what they say."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from inspector.agent import wire
from inspector.agent.secrecy import hide
from inspector.agent.wire import Message
from inspector.inventory.model import Host
from inspector.remote import bundle, launch
from inspector.remote.conversation import Conversation
from inspector.remote.stream import Stream, Unreachable

BYTECODE_HOSTS = 64  # beyond that, sending it to each in turn takes longer than all take to compile
RETRY = "Check that `ssh HOST true` works and that the host is not overloaded, then run again."
DIED = "Check that HOST is still up, and look in `journalctl -k` there for a crash or a lack of memory. Then run again."

Inbox = queue.Queue[tuple[str, Message]]


class Link:
    """One host's agent. Its last message in the inbox is `{"lost": Unreachable}`."""

    def __init__(self, host: Host, stream: Stream, payload: bytes, inbox: Inbox, timeout: float) -> None:
        self._host, self._stream, self._inbox, self._timeout = host, stream, inbox, timeout
        self._patience = max(wire.SILENCE_SECONDS, timeout * 2 / 3)
        self._conversation = Conversation()
        self._outbox: queue.Queue[bytes | None] = queue.Queue()
        self._outbox.put(launch.script(host) + payload)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, request: Message) -> None:
        self._conversation.asked(request)
        self._outbox.put(wire.encode(request))

    def _write(self) -> None:
        with suppress(OSError):  # the reader sees the same end, and knows the cause
            while True:
                try:
                    data = self._outbox.get(timeout=wire.HEARTBEAT_SECONDS)
                except queue.Empty:
                    self.send({"do": "ping", "patience": self._patience})
                    continue
                if data is None:
                    return
                self._stream.send(data, self._timeout + wire.SILENCE_SECONDS)

    def _read(self) -> None:
        try:
            for message in self._messages():
                if message.get("reply") != "ping":
                    self._inbox.put((self._host.name, message))
        except Unreachable as error:
            self._inbox.put((self._host.name, {"lost": error}))

    def _messages(self) -> Iterator[Message]:
        talk, deadline = self._conversation, time.monotonic() + self._timeout
        while (data := self._stream.receive(max(0, deadline - time.monotonic()))) != b"":
            if data is None or (not talk.started and time.monotonic() > deadline):
                raise self._silence()
            yield from talk.take(data)
            if talk.started:
                deadline = time.monotonic() + self._patience
        if talk.started:
            raise Unreachable("the connection was lost", DIED, self._errors()[-300:])
        raise launch.explain(self._host, self._errors(), self._hidden(talk.noise.decode(errors="replace")))

    def _silence(self) -> Unreachable:
        detail = self._errors()[-300:]
        if self._conversation.started:
            return Unreachable("it stopped answering", DIED, detail)
        if self._host.slurm:
            return Unreachable("its step did not start in time", launch.CHECK_SLURM, detail)
        fix = "Make sure that `setup:` ends by itself, or raise --timeout." if self._host.setup else RETRY
        return Unreachable("the login succeeded, but Python did not start in time", fix, detail)

    def _errors(self) -> str:
        return self._hidden(self._stream.errors()).strip()

    def _hidden(self, text: str) -> str:
        """Before anything cuts it, which could part a secret from its name."""
        return hide(text, launch.secrets_of(self._host))

    def hang_up(self) -> None:
        """The agent ends, with all that it started."""
        self._outbox.put(wire.encode({"do": "quit"}))
        self._outbox.put(None)

    def close(self, patience: float) -> None:
        """Waits for the agent to end, so that nothing is left on the host when the command returns."""
        self._reader.join(patience * (5 if self._host.container else 1))  # a container must be removed first
        self._stream.close()


class Fleet:
    def __init__(self, open_stream: Callable[[Host, str], Stream], timeout: float) -> None:
        self._open, self._timeout = open_stream, timeout
        self._inbox: Inbox = queue.Queue()
        self._links: dict[str, Link] = {}
        self.lost: dict[str, Unreachable] = {}

    def connect(self, hosts: Sequence[Host], arrived: Callable[[Host], None]) -> None:
        """Reaches all hosts at once. Those that fail are in `lost` afterwards."""

        def connect_one(host: Host) -> None:
            try:
                stream, payload = self._open(host, launch.COMMAND), bundle.payload(len(hosts) <= BYTECODE_HOSTS)
                self._links[host.name] = Link(host, stream, payload, self._inbox, self._timeout)
                arrived(host)
            except Unreachable as error:
                self.lost[host.name] = error

        # Daemons, because Ctrl-C must not wait for a connection attempt.
        threads = [threading.Thread(target=connect_one, args=(host,), daemon=True) for host in hosts]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def send(self, host: str, do: str, /, **arguments: Any) -> None:
        self._links[host].send({"do": do, **arguments})

    def receive(self, deadline: float) -> tuple[str, Message] | None:
        """The next message from any host, or None once `time.monotonic()` has passed the deadline."""
        if (left := deadline - time.monotonic()) <= 0:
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
        self._links[host].hang_up()

    def replies(
        self, do: str, hosts: Sequence[str], timeout: float, other: Callable[[str, Message], None] | None = None
    ) -> dict[str, Message]:
        """Waits for each host's reply to `do`, which has a `value` or an `error`. A host that gives none is lost."""
        deadline, found = time.monotonic() + timeout, {}
        waiting = set(hosts) - set(self.lost)
        while waiting and (received := self.receive(deadline)):
            host, message = received
            if message.get("reply") == do:
                found[host] = message
            elif other:
                other(host, message)
            if host in found or host in self.lost:
                waiting.discard(host)
        for host in waiting:
            self._give_up(host, Unreachable(f"it hung: no answer in {timeout:g} s", RETRY, f"while asked to {do}"))
        return found

    def ask(self, do: str, requests: Mapping[str, Message], timeout: float) -> dict[str, Message]:
        for host, arguments in requests.items():
            self.send(host, do, **arguments)
        return self.replies(do, list(requests), timeout)

    def close(self) -> None:
        links = dict(self._links)
        for link in links.values():  # all at once, however many there are
            link.hang_up()
        with ThreadPoolExecutor(max(1, min(64, len(links)))) as pool:
            list(pool.map(lambda name: links[name].close(0 if name in self.lost else 3), links))
