"""The RDMA tests of each link: a write that is checked, then bandwidth and latency."""

import secrets
from collections.abc import Callable, Iterator, Mapping

import msgspec

from inspector.agent import queue_pairs
from inspector.agent.wire import Message
from inspector.fabric.links import Fabric
from inspector.fabric.pairs import Pair, pairs, rounds
from inspector.fabric.ports import Endpoint
from inspector.fabric.speed import ratings
from inspector.live import perftest, plan
from inspector.live.perftest import MARGIN_SECONDS, Ask, Perftest, use
from inspector.nccl.model import Model
from inspector.nccl.ports import in_use, queue_pair_settings, side_of
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.wires import LinkTest, PortReading, Speed, Stage, Write

PACKAGES = {"pyverbs": "python3-pyverbs", "perftest": "perftest"}
FIRST_SECONDS, REPEAT_SECONDS, REPEATS = 1, 2, 2


class Tester:
    def __init__(self, ask: Ask, snapshot: Snapshot, timeout: float, progress: Callable[[str], None]) -> None:
        self._ask, self._timeout, self._progress = ask, timeout, progress
        self._fabric = Fabric(snapshot)
        self._now = Model(self._fabric).predict()
        self._wires = {host.name: host.wires for host in snapshot.hosts if host.wires}
        self._perftest = Perftest(ask, self._now)
        self._lacks: dict[str, dict[str, str]] = {}

    def _lack(self, tool: str, pair: Pair) -> str:
        """Why a tool cannot serve a pair, or nothing."""
        reasons = {host: reason for host in pair.hosts if (reason := self._lacks[host][tool])}
        if broken := next((one for one in reasons.values() if not one.endswith("is not installed")), None):
            return f"reinstall the package {PACKAGES[tool]}, which does not work ({broken})"
        where = "" if all(self._lacks[host][tool] for host in self._lacks) else f" on {' and '.join(reasons)}"
        return f"install the package {PACKAGES[tool]}{where}" if reasons else ""

    def _with_pyverbs(self, tested: list[Pair]) -> dict[Pair, Write]:
        stopped: dict[Pair, Write] = {}
        names = {pair: str(number) for number, pair in enumerate(tested)}

        def step(stage: Stage, job: Callable[[Pair, Endpoint], Message], seconds: float = 0) -> dict[str, Message]:
            jobs: dict[str, dict[str, Message]] = {}
            going = [pair for pair in tested if pair not in stopped]
            for pair in going:
                for end in pair:
                    jobs.setdefault(end.host, {})[names[pair]] = job(pair, end)
            seconds = self._timeout + seconds * max(map(len, jobs.values()), default=0)
            results = use(self._ask, "pyverbs", stage, {host: {"jobs": own} for host, own in jobs.items()}, seconds)
            for pair in going:
                if silent := [results[host] for host in pair.hosts if isinstance(results[host], str)]:
                    stopped[pair] = Write("not-done", "pyverbs", stage, silent[0])
                elif bad := [(end, one) for end in pair if "detail" in (one := results[end.host][names[pair]])]:
                    end, one = min(bad, key=lambda item: item[1].get("errno") != 61)  # an empty GID is the cause
                    outcome = Write("failed", "pyverbs", stage, f"{one['detail']} on {end.host}", one.get("errno"))
                    if stage == "open" and one.get("errno") != 12:  # only memory that cannot be locked stops NCCL too
                        outcome.outcome = "not-done"
                    stopped[pair] = outcome
            return results

        def opening(_: Pair, end: Endpoint) -> Message:
            side = side_of(self._now.nodes[end.host], end)
            return {"device": side.device, "port": side.port, "gid_index": side.gid_index, "seed": secrets.token_hex(8)}

        def connecting(pair: Pair, end: Endpoint) -> Message:
            far = pair.second if end is pair.first else pair.first
            return {"peer": cards[far.host][names[pair]], **queue_pair_settings(self._now.nodes[end.host], end)}

        cards = step("open", opening)
        step("connect", connecting, 4 * queue_pairs.CONNECT_TRIES)
        step("write", lambda *_: {}, queue_pairs.WRITE_SECONDS)
        step("compare", lambda *_: {})
        return {pair: stopped.get(pair, Write("ok", "pyverbs")) for pair in tested}

    def _with_perftest(self, tested: list[Pair]) -> Iterator[tuple[Pair, Write]]:
        for members in rounds(tested):
            for pair, result in zip(members, self._perftest.run(perftest.WRITE, members), strict=True):
                if result.figure is not None:
                    yield pair, Write("ok", "perftest")
                else:
                    yield pair, Write("failed" if result.stage else "not-done", "perftest", result.stage, result.detail)

    def _writes(self, tested: list[Pair]) -> dict[Pair, Write]:
        self._progress("Writing over each link")
        writes = self._with_pyverbs([pair for pair in tested if not self._lack("pyverbs", pair)])
        left = [pair for pair in tested if pair not in writes or writes[pair].outcome == "not-done"]
        writes |= self._with_perftest([pair for pair in left if not self._lack("perftest", pair)])
        for pair in set(tested) - set(writes):
            writes[pair] = Write("not-done", detail=", or ".join(self._lack(tool, pair) for tool in PACKAGES))
        return writes

    def _measure(self, members: list[Pair], speeds: Mapping[Pair, Speed], seconds: int) -> None:
        """Keeps the best figures, since a disturbance can only make a link look worse."""
        backwards = [Pair(pair.second, pair.first) for pair in members]
        tests = [("out", perftest.bandwidth(seconds), members), ("back", perftest.bandwidth(seconds), backwards)]
        for name, test, directed in [*tests, ("latency", perftest.LATENCY, members)]:
            going = {pair: way for pair, way in zip(members, directed, strict=True) if not speeds[pair].detail}
            for pair, result in zip(going, self._perftest.run(test, list(going.values())), strict=True):
                speed, before = speeds[pair], getattr(speeds[pair], name)
                if result.figure is not None:
                    best = min if name == "latency" else max
                    setattr(speed, name, result.figure if before is None else best(before, result.figure))
                elif before is None or result.stage:
                    speed.detail, speed.stalled = result.detail, result.stage is not None

    def _speeds(self, tested: list[Pair]) -> dict[Pair, Speed]:
        speeds = {pair: Speed(detail=self._lack("perftest", pair)) for pair in tested}
        used = {pair for pair in tested if in_use(self._now.nodes, pair)}
        waiting = [pair for pair in tested if not speeds[pair].detail]
        for repeat in range(1 + REPEATS):
            for number, members in enumerate(planned := rounds(waiting), 1):
                self._progress(f"Measuring {'slow links again' if repeat else 'speed'}, {number} of {len(planned)}")
                self._measure(members, speeds, REPEAT_SECONDS if repeat else FIRST_SECONDS)
            slower = {pair: one.slower for pair, one in speeds.items() if one.slower is not None}
            waiting = [pair for pair, rating in ratings(self._fabric, slower, used).items() if rating.slow]
        return speeds

    def _read_ports(self, before: Mapping[Endpoint, Message]) -> dict[Endpoint, Message]:
        ends = {host: [end for end in self._fabric.endpoints[host] if end.active] for host in self._wires}
        requests = {
            host: {"ports": [[end.device.name, end.port.number, end.port.netdev] for end in own]}
            for host, own in ends.items()
        }
        replies = self._ask("read_counters", requests, self._timeout)
        found = {end: one for h in replies for end, one in zip(ends[h], replies[h].get("value", []), strict=False)}
        for host in replies:
            self._wires[host].ports = []
        for end, now in found.items():
            earlier = before.get(end, now)["counters"]
            moved = {
                name: rise for name, count in now["counters"].items() if (rise := count - earlier.get(name, count)) > 0
            }
            read = {**now, "device": end.device.name, "port": end.port.number, "moved": moved}
            self._wires[end.host].ports.append(msgspec.convert(read, PortReading))
        return found

    def run(self, speed: bool, force: bool) -> None:
        for name, wires in self._wires.items():
            host = self._fabric.hosts[name]
            wires.busy = list(plan.busy(host)) if host.known and host.known.cuda and not force else []
        tested = [pair for pair in pairs(self._fabric) if not any(self._wires[host].busy for host in pair.hosts)]
        if not tested:
            return
        requests = {host: {"seconds": self._timeout} for pair in tested for host in pair.hosts}
        replies = self._ask("start_tools", requests, self._timeout + MARGIN_SECONDS)
        silent = dict.fromkeys(PACKAGES, "the host stopped answering")
        self._lacks = {host: replies.get(host, {}).get("value", silent) for host in requests}

        counters = self._read_ports({})
        writes = self._writes(tested)
        speeds = self._speeds([pair for pair in tested if writes[pair].outcome != "failed"]) if speed else {}
        self._read_ports(counters)
        for pair in tested:
            first, second = (side_of(self._now.nodes[end.host], end) for end in pair)
            self._wires[first.host].tests.append(LinkTest(first, second, writes[pair], speeds.get(pair)))
