"""Drives perftest between two hosts' agents, and reads what it prints."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.agent.wire import Message
from inspector.facts.link_tests import Stage
from inspector.model.fabric.pairs import Pair
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl import bootstrap
from inspector.model.nccl.ports import port_gid_of, queue_pair_settings
from inspector.model.nccl.prediction import Prediction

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
    """Return the bandwidth test's command. 4 MiB in flight fills the fastest link, and drains soon from a slow one."""
    return "ib_write_bw", "-D", str(seconds), "-s", "65536", "-q", "2", "-t", "32"


@dataclass(frozen=True)
class Result:
    figure: float | None = None  # Gb/s, or microseconds
    stage: Stage | None = None  # set if the link failed, and not the tool
    detail: str = ""


def read(output: str) -> Result:
    """Return the figure in perftest's output, or why there is none."""
    if row := re.search(r"^ *#bytes(.*)\n(?:\D.*\n)*? *\d+\s+\d+((?:[ \t]+\d+\.\d+){3})", output, re.MULTILINE):
        heading = row[1]
        figures = [float(text) for text in row[2].split()]
        if "t_typical" in heading:
            return Result(figures[2])
        if re.search(r"BW average\[Mi?B/sec\]", heading):  # releases before 2023 write MB for MiB
            return Result(figures[1] * 2**20 * 8 / 1e9)
    for stage, pattern in FAILURES.items():
        if messages := re.findall(pattern, output):
            with_status = [message for message in messages if "status" in message]
            return Result(None, stage, (with_status or messages)[0].strip())
    for line in output.splitlines():
        if re.search(r"(?i)could|fail|unable|error|not found", line):
            return Result(detail=f"perftest said: {line.strip()[:200]}")
    return Result(detail="perftest gave no figure")


def use_tool(ask: Ask, tool: str, step: str, arguments: Mapping[str, Message], seconds: float) -> dict[str, Any]:
    """Return each host's result of a step of pyverbs or perftest, or a string that says why there is none."""
    requests = {
        host: {"tool": tool, "step": step, "arguments": arguments[host], "seconds": seconds} for host in arguments
    }
    replies = ask("use_tool", requests, seconds + MARGIN_SECONDS)
    results = {}
    for host in arguments:
        reply = replies.get(host, {"error": "the host stopped answering"})
        if "value" in reply:
            results[host] = reply["value"]
        else:
            results[host] = f"{tool} on {host}: {reply['error'].removeprefix('WorkerError: ')}"
    return results


def result_of(test: Sequence[str], answers: list[Any]) -> Result:
    """Return a test's result from what its client and server answered: their output, or why there is none."""
    result = read("\n".join(answer["output"] for answer in answers if isinstance(answer, dict)))
    if result.figure is not None or result.stage:
        return result
    first = answers[0]
    if isinstance(first, dict) and first["hung"]:
        # Soft-RoCE retries for ever, where a card would report an error.
        stuck_writing = test == WRITE and "remote address" in first["output"]
        return Result(None, "write" if stuck_writing else None, f"{test[0]} did not finish in {CLIENT_SECONDS} s")
    for answer in answers:
        if isinstance(answer, str):
            return Result(detail=answer)
    return result


class Perftest:
    def __init__(self, ask: Ask, prediction: Prediction) -> None:
        self._ask = ask
        self._prediction = prediction

    def _job(self, test: Sequence[str], end: RdmaPort, *more: str) -> Message:
        """Return the request that runs a test on a port, with the GID and the settings that NCCL would use."""
        node = self._prediction.nodes[end.host]
        argv = [*test, *COMMON, "-d", end.device.name, "-i", str(end.port.number)]
        if end.roce:
            argv += ["-x", str(port_gid_of(node, end).index)]
        options = {"traffic_class": "--tclass", "service_level": "--sl", "pkey_index": "--pkey_index"}
        argv += [f"{options[name]}={value}" for name, value in queue_pair_settings(node, end).items() if value]
        return {"argv": [*argv, *more], "device": end.device.name}

    def _server_address(self, client: RdmaPort, server: RdmaPort) -> str | None:
        """Return where the client can reach the server, since perftest sets up over TCP and IPv4.

        The first choice is an address that it has dialled, then the link's own, then one of any shared network.
        """
        fabric = self._prediction.fabric
        candidates = []
        if link_tests := fabric.hosts[client.host].link_tests:
            candidates += [address for address, failure in link_tests.dials.get(server.host, {}).items() if not failure]
        for theirs in server.addresses:
            if any(theirs.ip in ours.network and theirs != ours for ours in client.addresses):
                candidates.append(str(theirs.ip))
        for address in candidates:
            if ":" not in address:
                return address
        shared = bootstrap.shared_interfaces(fabric, [fabric.hosts[client.host], fabric.hosts[server.host]])
        if shared and shared[server.host].address.version == 4:
            return str(shared[server.host].address.ip)
        return None

    def _step(self, step: str, arguments: Mapping[str, Message], seconds: float) -> dict[str, Any]:
        timed = {host: {**arguments[host], "seconds": seconds} for host in arguments}
        return use_tool(self._ask, "perftest", step, timed, seconds + MARGIN_SECONDS)

    def run(self, test: Sequence[str], pairs: Sequence[Pair]) -> list[Result]:
        """Return the test's result from each pair's first port to its second. The pairs have no host in common."""
        addresses = {}
        for pair in pairs:
            if address := self._server_address(pair.first, pair.second):
                addresses[pair] = address
        servers = {pair.second.host: self._job(test, pair.second) for pair in addresses}
        answers = self._step("serve", servers, SERVER_SECONDS)
        ports = {
            host: answer["port"] for host, answer in answers.items() if isinstance(answer, dict) and "port" in answer
        }
        clients = {}
        for (client, server), address in addresses.items():
            if server.host in ports:
                clients[client.host] = self._job(test, client, "-p", str(ports[server.host]), address)
        answers |= self._step("call", clients, CLIENT_SECONDS)
        answers |= self._step("stop", {host: {} for host in ports}, 0.5)

        results = []
        for pair in pairs:
            if pair in addresses:
                results.append(result_of(test, [answers[host] for host in pair.hosts if host in answers]))
            else:
                results.append(Result(detail="perftest needs TCP over IPv4 between the two hosts"))
        return results
