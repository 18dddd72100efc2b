"""Runs a second agent inside the job's container, and passes requests and answers through."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import boot, children, probe, spares, wire
from .pipes import Feed, Tail
from .refusal import Refusal, last_lines

if TYPE_CHECKING:
    from .engine import Engine

CLOSE_SECONDS = 6


class Inner:
    """The runtime's client. The agent behind it ends when its input does, and a throwaway container with it."""

    def __init__(self, command: list[str], script: str, hear: Callable[[wire.Message], None]) -> None:
        self._process = children.spawn(command)
        assert self._process.stdin and self._process.stderr
        self._input, self._errors = Feed(self._process.stdin), Tail(self._process.stderr, os.environ)
        self._input.put(script.encode() + boot.payload)
        threading.Thread(target=self._read, args=(hear,), daemon=True).start()

    def _read(self, hear: Callable[[wire.Message], None]) -> None:
        assert self._process.stdout
        try:
            with contextlib.suppress(OSError), self._process.stdout as output:
                for message in wire.decode(output):
                    hear(message)
        except ValueError as error:
            hear({"gone": f"its output was garbled: {error}"})
        else:
            hear({"gone": self._errors.text(2)})

    def send(self, request: wire.Message) -> None:
        self._input.put(wire.encode(request))

    def close(self) -> None:
        self._input.close()
        # A client that is killed while it starts would leave a container that nothing removes.
        if children.end_of(self._process, CLOSE_SECONDS) is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


class Relay:
    def __init__(self, writer: wire.Writer, done: threading.Event) -> None:
        self._writer, self._done = writer, done
        self._engine: Engine | None = None
        self._inner: Inner | None = None
        self._first: queue.Queue[wire.Message] = queue.Queue()
        self._lock = threading.Lock()
        self.active = False

    def forward(self, request: wire.Message) -> None:
        if self._inner:
            self._inner.send(request)

    def _hear(self, message: wire.Message) -> None:
        if not self.active:
            if message.get("reply") != "ping" and self._first.qsize() < 4:  # it owes a greeting and the facts
                self._first.put(message)
        elif "gone" not in message:
            self._writer.send(**message)
        elif not self._done.is_set():
            print(f"the container ended. {last_lines(message['gone'])}", file=sys.stderr, flush=True)
            self._done.set()

    def _wait(self, timeout: float, what: str) -> wire.Message:
        try:
            return self._first.get(timeout=timeout)
        except queue.Empty:
            raise Refusal(f"its container {what} in {timeout:g} s", "Check the runtime, or raise --timeout.") from None

    def _start(self, engine: Engine, script: str) -> wire.Message:
        with self._lock:
            if self._done.is_set():
                raise Refusal("the inspection has ended", "")
            self._engine, self._inner = engine, Inner(engine.entry(), script, self._hear)
        return self._wait(engine.timeout, "did not start")

    def _enter(self, container: wire.Message, arguments: wire.Message) -> wire.Message:
        from .engine import Engine

        engine = Engine(container, arguments["timeout"])
        engine.prepare()
        first = self._start(engine, container["script"])
        if "gone" in first and engine.drop_memlock(first["gone"]):
            engine.remove()
            first = self._start(engine, container["script"])
        if "gone" in first:
            return {"type": "NotStarted", "errors": first["gone"][-2000:]}
        adopt = {**engine.exec_context(), "keep_python": container["keep_python"]} if engine.name else None
        self.forward({"do": "probe", **arguments, "adopt": adopt})
        own = {**engine.facts(), **probe.outside(arguments["timeout"])}
        reply = self._wait(2.5 * arguments["timeout"] + 3, "gave no facts")
        if "value" not in reply:
            detail = last_lines(reply.get("error") or reply.get("gone") or "")
            raise Refusal("the agent could not read its container", "Check that the container stays up.", detail)
        self.active = True
        return {**reply["value"], **probe.login(), "container": own}

    def probe(self, container: wire.Message | None = None, **arguments: object) -> wire.Message:
        try:
            return self._enter(container, arguments) if container else probe.collect(**arguments)  # type: ignore[arg-type]
        except Refusal as refusal:
            return dict(refusal.facts)
        finally:
            spares.dismiss()

    def close(self) -> None:
        self._done.set()
        with self._lock:
            if self._inner and self._engine:
                self._inner.close()
                with contextlib.suppress(Refusal):
                    self._engine.remove()
