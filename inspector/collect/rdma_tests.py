"""The RDMA tests of each link: a write that is checked, then bandwidth and latency."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from inspector.agent import queue_pairs
from inspector.agent.wire import Message
from inspector.collect import busy, perftest
from inspector.collect.perftest import MARGIN_SECONDS, Ask, Perftest, use_tool
from inspector.facts.link_tests import LinkTest, PortReading, Speed, Stage, Write
from inspector.facts.snapshot import Snapshot
from inspector.model.fabric.pairs import Pair, pairs, rounds
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric
from inspector.model.fabric.speed import ratings
from inspector.model.nccl.ports import in_use, queue_pair_settings, side_of
from inspector.model.nccl.prediction import Model

PACKAGES = {"pyverbs": "python3-pyverbs", "perftest": "perftest"}
FIRST_SECONDS = 1  # of each bandwidth test
REPEAT_SECONDS = 2  # for a link that seemed slow
REPEATS = 2
ENOMEM, ENODATA = 12, 61  # Linux's numbers, which need not be the controller's


def failed_write(stage: Stage, pair: Pair, name: str, results: Mapping[str, Any]) -> Write | None:
    """Return how a pair's pyverbs test ended at this stage, or None if it goes on. `results` is by host."""
    for host in pair.hosts:
        if isinstance(results[host], str):
            return Write("not-done", "pyverbs", stage, results[host])
    failures = [(end.host, results[end.host][name]) for end in pair if "detail" in results[end.host][name]]
    if not failures:
        return None
    # An empty GID on one side is the cause of whatever the other side saw.
    empty_gids = [(host, failure) for host, failure in failures if failure.get("errno") == ENODATA]
    host, failure = (empty_gids or failures)[0]
    write = Write("failed", "pyverbs", stage, f"{failure['detail']} on {host}", failure.get("errno"))
    if stage == "open" and failure.get("errno") != ENOMEM:  # only memory that cannot be locked stops NCCL too
        write.outcome = "not-done"
    return write


def risen_counters(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """Return by how much each counter rose, for those that did."""
    return {name: count - before[name] for name, count in after.items() if count > before.get(name, count)}


class Tester:
    def __init__(self, ask: Ask, snapshot: Snapshot, timeout: float, progress: Callable[[str], None]) -> None:
        self._ask = ask
        self._timeout = timeout
        self._progress = progress
        self._fabric = Fabric(snapshot)
        self._prediction = Model(self._fabric).predict()
        self._nodes = self._prediction.nodes
        self._wires = {host.name: host.link_tests for host in snapshot.hosts if host.link_tests}
        self._perftest = Perftest(ask, self._prediction)
        self._tool_problems: dict[str, dict[str, str]] = {}  # by host and tool; empty where it works

    def _tool_fix(self, tool: str, pair: Pair) -> str:
        """Return what must be done before a tool can test a pair, or "" if it can."""
        problems = {host: self._tool_problems[host][tool] for host in pair.hosts if self._tool_problems[host][tool]}
        if not problems:
            return ""
        for problem in problems.values():
            if not problem.endswith("is not installed"):
                return f"reinstall the package {PACKAGES[tool]}, which does not work ({problem})"
        if all(by_tool[tool] for by_tool in self._tool_problems.values()):
            return f"install the package {PACKAGES[tool]}"
        return f"install the package {PACKAGES[tool]} on {' and '.join(problems)}"

    def _write_with_pyverbs(self, tested: list[Pair]) -> dict[Pair, Write]:
        stopped: dict[Pair, Write] = {}
        names = {pair: str(number) for number, pair in enumerate(tested)}

        def step(stage: Stage, job: Callable[[Pair, RdmaPort], Message], seconds_each: float = 0) -> dict[str, Message]:
            """Take both ends of every pair that has not stopped through a stage, and return each host's results."""
            jobs: dict[str, dict[str, Message]] = {}
            going = [pair for pair in tested if pair not in stopped]
            for pair in going:
                for end in pair:
                    jobs.setdefault(end.host, {})[names[pair]] = job(pair, end)
            seconds = self._timeout + seconds_each * max(map(len, jobs.values()), default=0)
            results = use_tool(self._ask, "pyverbs", stage, {host: {"jobs": jobs[host]} for host in jobs}, seconds)
            for pair in going:
                if write := failed_write(stage, pair, names[pair], results):
                    stopped[pair] = write
            return results

        def open_job(_: Pair, end: RdmaPort) -> Message:
            side = side_of(self._nodes[end.host], end)
            return {"device": side.device, "port": side.port, "gid_index": side.gid_index, "seed": secrets.token_hex(8)}

        def connect_job(pair: Pair, end: RdmaPort) -> Message:
            far = pair.second if end is pair.first else pair.first
            return {"peer": opened[far.host][names[pair]], **queue_pair_settings(self._nodes[end.host], end)}

        opened = step("open", open_job)
        step("connect", connect_job, 4 * queue_pairs.CONNECT_TRIES)
        step("write", lambda *_: {}, queue_pairs.WRITE_SECONDS)
        step("compare", lambda *_: {})
        return {pair: stopped.get(pair, Write("ok", "pyverbs")) for pair in tested}

    def _write_with_perftest(self, tested: list[Pair]) -> Iterator[tuple[Pair, Write]]:
        for members in rounds(tested):
            for pair, result in zip(members, self._perftest.run(perftest.WRITE, members), strict=True):
                if result.figure is not None:
                    yield pair, Write("ok", "perftest")
                else:
                    yield pair, Write("failed" if result.stage else "not-done", "perftest", result.stage, result.detail)

    def _writes(self, tested: list[Pair]) -> dict[Pair, Write]:
        """Return the result of an RDMA write over each link: with pyverbs, or with perftest where that gave none."""
        self._progress("Writing over each link")
        writes = self._write_with_pyverbs([pair for pair in tested if not self._tool_fix("pyverbs", pair)])
        left = [pair for pair in tested if pair not in writes or writes[pair].outcome == "not-done"]
        writes |= self._write_with_perftest([pair for pair in left if not self._tool_fix("perftest", pair)])
        for pair in set(tested) - set(writes):
            writes[pair] = Write("not-done", detail=", or ".join(self._tool_fix(tool, pair) for tool in PACKAGES))
        return writes

    def _measure(self, members: list[Pair], speeds: Mapping[Pair, Speed], seconds: int) -> None:
        """Update `speeds` with the best figures so far, since a disturbance can only make a link look worse."""
        backwards = [Pair(pair.second, pair.first) for pair in members]
        tests = [
            ("out", perftest.bandwidth(seconds), members, max),
            ("back", perftest.bandwidth(seconds), backwards, max),
            ("latency", perftest.LATENCY, members, min),
        ]
        for field, test, directions, best in tests:
            going = {pair: way for pair, way in zip(members, directions, strict=True) if not speeds[pair].detail}
            for pair, result in zip(going, self._perftest.run(test, list(going.values())), strict=True):
                speed = speeds[pair]
                before = getattr(speed, field)
                if result.figure is not None:
                    setattr(speed, field, result.figure if before is None else best(before, result.figure))
                elif before is None or result.stage:
                    speed.detail = result.detail
                    speed.stalled = result.stage is not None

    def _speeds(self, tested: list[Pair]) -> dict[Pair, Speed]:
        """Return each link's bandwidth and latency. Those that seem slow are measured again, for longer."""
        speeds = {pair: Speed(detail=self._tool_fix("perftest", pair)) for pair in tested}
        used = {pair for pair in tested if in_use(self._nodes, pair)}
        waiting = [pair for pair in tested if not speeds[pair].detail]
        for subject, seconds in [("speed", FIRST_SECONDS)] + REPEATS * [("slow links again", REPEAT_SECONDS)]:
            planned = rounds(waiting)
            for number, members in enumerate(planned, 1):
                self._progress(f"Measuring {subject}, {number} of {len(planned)}")
                self._measure(members, speeds, seconds)
            slower = {pair: speed.slower for pair, speed in speeds.items() if speed.slower is not None}
            waiting = [pair for pair, rating in ratings(self._fabric, slower, used).items() if rating.slow]
        return speeds

    def _read_ports(self, before: Mapping[RdmaPort, Message]) -> dict[RdmaPort, Message]:
        """Record each active port's counters and their rise since `before`, and return the readings."""
        ends = {host: [end for end in self._fabric.rdma_ports[host] if end.active] for host in self._wires}
        requests = {
            host: {"ports": [[end.device.name, end.port.number, end.port.netdev] for end in ends[host]]}
            for host in ends
        }
        readings = {}
        for host, reply in self._ask("read_counters", requests, self._timeout).items():
            self._wires[host].ports = []
            for end, reading in zip(ends[host], reply.get("value", []), strict=False):
                readings[end] = reading
                moved = risen_counters(before.get(end, reading)["counters"], reading["counters"])
                fields = {**reading, "device": end.device.name, "port": end.port.number, "moved": moved}
                self._wires[host].ports.append(msgspec.convert(fields, PortReading))
        return readings

    def run(self, speed: bool, force: bool) -> None:
        """Test every link and add the results to the hosts. Without `force`, a host whose GPUs are busy is left out."""
        for name, link_tests in self._wires.items():
            host = self._fabric.hosts[name]
            link_tests.busy = []
            if busy.has_gpus(host) and not force:
                link_tests.busy = list(busy.reasons(host))
        tested = [pair for pair in pairs(self._fabric) if not any(self._wires[host].busy for host in pair.hosts)]
        if not tested:
            return
        requests = {host: {"seconds": self._timeout} for pair in tested for host in pair.hosts}
        replies = self._ask("start_tools", requests, self._timeout + MARGIN_SECONDS)
        silent = dict.fromkeys(PACKAGES, "the host stopped answering")
        self._tool_problems = {host: replies.get(host, {}).get("value", silent) for host in requests}

        counters = self._read_ports({})
        writes = self._writes(tested)
        speeds = {}
        if speed:
            speeds = self._speeds([pair for pair in tested if writes[pair].outcome != "failed"])
        self._read_ports(counters)
        for pair in tested:
            first, second = (side_of(self._nodes[end.host], end) for end in pair)
            self._wires[first.host].tests.append(LinkTest(first, second, writes[pair], speeds.get(pair)))
