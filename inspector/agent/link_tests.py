"""The requests that test the links."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from . import counters, tcp_probe
from .datagrams import Station
from .wire import Message
from .workers import Worker, WorkerError

SYSTEM_PYTHON = "/usr/bin/python3"  # the distribution's pyverbs is built for it alone


class Packets:
    """The quick steps, which need only sockets."""

    def __init__(self) -> None:
        self._station: Station | None = None
        self._listeners: list[tcp_probe.Listener] = []

    @property
    def station(self) -> Station:
        assert self._station
        return self._station

    def listen(self, token: str, host: str, port: int) -> str:
        """Start listening for beacons, and return why that failed. An empty string means that it did not."""
        self._station = Station(token, host, port)
        return self._station.listen_error

    def path_mtus(self, probes: list[Message]) -> list[Message]:
        with ThreadPoolExecutor(max(1, len(probes))) as pool:
            return list(pool.map(self._path_mtu, probes))

    def _path_mtu(self, probe: Message) -> Message:
        result = self.station.path_mtu(**probe)
        if result["largest"]:
            return result
        from . import neighbours  # most runs never need netlink here

        return {**result, "answers_arp": neighbours.answers(probe["netdev"], probe["address"])}

    def accept(self, address: str, netdev: str, greeting: str) -> int:
        self._listeners.append(tcp_probe.Listener(address, netdev, greeting))
        return self._listeners[-1].port

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        if self._station:
            self._station.close()


class Tools:
    """pyverbs and perftest, each in a child of its own."""

    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}

    def _start(self, tool: str, module: str, pythons: list[str], seconds: float) -> str:
        """Start a tool's worker with the first Python in which it works. Return why none does, or "" if one does."""
        reasons = []
        for python in pythons:
            worker = None
            try:
                worker = Worker(module, python, site=tool == "pyverbs")
                worker.ask("ready", {}, seconds / len(pythons))
            except WorkerError as error:
                reasons.append(str(error))
                if worker:
                    worker.close()
            else:
                self._workers[tool] = worker
                return ""
        for reason in reasons:
            if not reason.startswith("No module"):
                return reason
        return "pyverbs is not installed"

    def start(self, seconds: float) -> dict[str, str]:
        """Return for each tool why it cannot be used, or "" if it can."""
        pythons = [sys.executable]
        if sys.executable != SYSTEM_PYTHON and os.path.exists(SYSTEM_PYTHON):
            pythons.insert(0, SYSTEM_PYTHON)
        with ThreadPoolExecutor() as pool:
            pyverbs = pool.submit(self._start, "pyverbs", "queue_pairs", pythons, seconds)
            perftest = pool.submit(self._start, "perftest", "perftest", [sys.executable], seconds)
        return {"pyverbs": pyverbs.result(), "perftest": perftest.result()}

    def use(self, tool: str, step: str, arguments: Message, seconds: float) -> object:
        return self._workers[tool].ask(step, arguments, seconds)


def services() -> dict[str, Callable[..., object]]:
    packets, tools = Packets(), Tools()
    return {
        "listen": packets.listen,
        "announce": lambda netdevs: packets.station.announce(netdevs),
        "tell_heard": lambda: packets.station.heard(),
        "find_mtus": packets.path_mtus,
        "accept": packets.accept,
        "dial": tcp_probe.dial,
        "stop_listening": packets.close,
        "read_counters": lambda ports: [counters.read(*port) for port in ports],
        "start_tools": tools.start,
        "use_tool": tools.use,
    }
