"""Drives perftest between two hosts' agents, and reads what it prints."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.agent.wire import Message
from inspector.fabric.pairs import Pair
from inspector.fabric.ports import Endpoint
from inspector.nccl import bootstrap
from inspector.nccl.model import Prediction
from inspector.nccl.ports import lane_of, queue_pair_settings
from inspector.snapshot.wires import Stage

Ask = Callable[[str, Mapping[str, Message], float], dict[str, Message]]

MARGIN_SECONDS = 10  # the agent keeps the deadline, so that a slow tool does not cost the host
SERVER_SECONDS, CLIENT_SECONDS = 15, 20
COMMON = ("--CPU-freq", "--qp-timeout=18")  # 1 s: nearer to NCCL's 4 s, and no storm of resends on a slow link
WRITE = ("ib_write_bw", "-n", "5", "-s", "16384", "--bidirectional")
LATENCY = ("ib_write_lat", "-n", "200")
FAILURES: dict[Stage, str] = {
    "connect": r"Failed to modify QP.*|Unable to Connect the HCA.*",
    "write": r"Failed status \d+|Completion with error.*",
}


def bandwidth(seconds: int) -> tuple[str, ...]:
    """4 MiB in flight fills the fastest link, and drains soon from a slow one."""
    return "ib_write_bw", "-D", str(seconds), "-s", "65536", "-q", "2", "-t", "32"


@dataclass(frozen=True)
class Result:
    figure: float | None = None  # Gb/s, or microseconds
    stage: Stage | None = None  # set if the link failed, and not the tool
    detail: str = ""


def read(output: str) -> Result:
    """Releases before 2023 write MB for MiB."""
    if row := re.search(r"^ *#bytes(.*)\n(?:\D.*\n)*? *\d+\s+\d+((?:[ \t]+\d+\.\d+){3})", output, re.MULTILINE):
        figures = [float(text) for text in row[2].split()]
        if "t_typical" in row[1]:
            return Result(figures[2])
        if re.search(r"BW average\[Mi?B/sec\]", row[1]):
            return Result(figures[1] * 2**20 * 8 / 1e9)
    for stage, pattern in FAILURES.items():
        if found := re.findall(pattern, output):
            return Result(None, stage, next((one for one in found if "status" in one), found[0]).strip())
    lines = [line.strip() for line in output.splitlines() if re.search(r"(?i)could|fail|unable|error|not found", line)]
    return Result(detail=f"perftest said: {lines[0][:200]}" if lines else "perftest gave no figure")


def use(ask: Ask, tool: str, step: str, arguments: Mapping[str, Message], seconds: float) -> dict[str, Any]:
    """Each host's result, or a string that says why there is none."""
    requests = {h: {"tool": tool, "step": step, "arguments": one, "seconds": seconds} for h, one in arguments.items()}
    replies = ask("use_tool", requests, seconds + MARGIN_SECONDS)

    def result(host: str) -> Any:
        reply = replies.get(host, {"error": "the host stopped answering"})
        return (
            reply["value"] if "value" in reply else f"{tool} on {host}: {reply['error'].removeprefix('WorkerError: ')}"
        )

    return {host: result(host) for host in arguments}


class Perftest:
    def __init__(self, ask: Ask, now: Prediction) -> None:
        self._ask, self._now = ask, now

    def _command(self, test: Sequence[str], end: Endpoint) -> list[str]:
        node = self._now.nodes[end.host]
        argv = [*test, *COMMON, "-d", end.device.name, "-i", str(end.port.number)]
        argv += ["-x", str(lane_of(node, end).index)] if end.roce else []
        options = {"traffic_class": "--tclass", "service_level": "--sl", "pkey_index": "--pkey_index"}
        return argv + [f"{options[name]}={value}" for name, value in queue_pair_settings(node, end).items() if value]

    def _meeting_point(self, client: Endpoint, server: Endpoint) -> str | None:
        """perftest sets up over TCP and IPv4: at an address that was reached, or else at the link's own."""
        wires, fabric = self._now.fabric.hosts[client.host].wires, self._now.fabric
        reached = [
            address for address, failure in (wires.dials.get(server.host, {}) if wires else {}).items() if not failure
        ]
        own = [str(a.ip) for a in server.addresses if any(a.ip in b.network and a != b for b in client.addresses)]
        if address := next((one for one in [*reached, *own] if ":" not in one), None):
            return address
        shared = bootstrap.shared_interfaces(fabric, [fabric.hosts[end.host] for end in (client, server)])
        return str(shared[server.host].address.ip) if shared and shared[server.host].address.version == 4 else None

    def _step(self, step: str, arguments: Mapping[str, Message], seconds: float) -> dict[str, Any]:
        timed = {host: {**one, "seconds": seconds} for host, one in arguments.items()}
        return use(self._ask, "perftest", step, timed, seconds + MARGIN_SECONDS)

    def run(self, test: Sequence[str], pairs: Sequence[Pair]) -> list[Result]:
        """From each pair's first port to its second. The pairs have no host in common."""

        def job(end: Endpoint, *more: str) -> Message:
            return {"argv": [*self._command(test, end), *more], "device": end.device.name}

        where = {pair: address for pair in pairs if (address := self._meeting_point(*pair))}
        served = self._step("serve", {pair.second.host: job(pair.second) for pair in where}, SERVER_SECONDS)
        ports = {host: one["port"] for host, one in served.items() if isinstance(one, dict) and "port" in one}
        calls = {a.host: job(a, "-p", str(ports[b.host]), where[Pair(a, b)]) for a, b in where if b.host in ports}
        said = served | self._step("call", calls, CLIENT_SECONDS)
        said |= self._step("stop", {host: {} for host in ports}, 0.5)

        def result(pair: Pair) -> Result:
            if pair not in where:
                return Result(detail="perftest needs TCP over IPv4 between the two hosts")
            own = [said[host] for host in pair.hosts if host in said]
            found = read("\n".join(one["output"] for one in own if isinstance(one, dict)))
            if found.figure is not None or found.stage:
                return found
            if isinstance(own[0], dict) and own[0]["hung"]:
                # Soft-RoCE retries for ever, where a card would report an error.
                stuck = test == WRITE and "remote address" in own[0]["output"]
                return Result(None, "write" if stuck else None, f"{test[0]} did not finish in {CLIENT_SECONDS} s")
            return Result(detail=next((one for one in own if isinstance(one, str)), found.detail))

        return [result(pair) for pair in pairs]
