"""A child that lives through several requests, and is killed if it misses a deadline."""

from __future__ import annotations

import itertools
import os
import queue
import threading
from typing import Any

from . import children, wire
from .pipes import Tail


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, module: str, python: str = "", site: bool = False) -> None:
        self._answers: queue.Queue[wire.Message] = queue.Queue()
        started: queue.Queue[children.Child | OSError] = queue.Queue()
        threading.Thread(target=self._run_child, args=(module, python, site, started), daemon=True).start()
        child = started.get()
        if isinstance(child, OSError):
            raise WorkerError(f"{python or 'Python'} does not start: {child.strerror}")
        self._child = child

    def _run_child(self, module: str, python: str, site: bool, started: queue.Queue[children.Child | OSError]) -> None:
        """Start the child and queue its answers. It lives no longer than this thread."""
        try:
            child = children.Child(module, dict(os.environ), site, python)
        except OSError as error:
            started.put(error)
            return
        started.put(child)
        errors = Tail(child.log, os.environ)
        for message in child.messages():
            self._answers.put(message)
        self._answers.put({"error": f"it {child.wait()} {errors.last_line()}".strip()})

    def ask(self, step: str, arguments: wire.Message, seconds: float) -> Any:
        self._child.send({"step": step, "arguments": arguments})
        try:
            answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            self.close()
            answer = {"error": f"it gave no answer in {seconds:g} s"}
        if "error" in answer:
            raise WorkerError(answer["error"])
        return answer["value"]

    def close(self) -> None:
        self._child.kill()


def serve(steps: object) -> None:
    """In the child, answer each request with the method of `steps` that it names."""
    first, writer = children.begin()
    for request in itertools.chain([first], wire.incoming()):
        try:
            writer.send(value=getattr(steps, request["step"])(**request["arguments"]))
        except Exception as error:
            writer.send(error=str(error) or type(error).__name__)
