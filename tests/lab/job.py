"""One launch of the real NCCL on a lab's hosts, watched through its logs and the verbs stand-in's trace."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path

from .lab import Lab
from .scenario import Host, Scenario, gids

POLL_SECONDS = 0.01
# Ranks hang when they write nothing while each of their threads is seen asleep in this many samples. Time spent
# waiting for a processor does not count, so a busy machine does not pass for a hang.
QUIET_SAMPLES, SAMPLE_SECONDS = 60, 0.05
SILENT_SECONDS = 120

WATCHED = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,NET,GRAPH,TUNING",
    "NCCL_IB_MQP_RETRY_CNT": "0",
    "DOUBLE_NEIGHBOUR_MS": "150",
    "DOUBLE_EXCHANGE": None,
}


def doubt(scenario: Scenario, host: Host, path: dict, gid_types: dict[str, str]) -> str | None:
    """Says why a path that came up may still carry no data, judged from the cabling."""
    local = next(device for device in host.devices if device.name == path["device"])
    on_link = {device.mac: device for other in scenario.hosts for device in other.devices if device.link == local.link}
    if path["mac"] not in on_link:
        return "destination MAC is not on this cable"
    if IPv6Address(path["remote"]) not in gids(on_link[path["mac"]]):
        return "next hop does not own the remote GID"
    if gid_types.get(path["remote"], path["gid_type"]) != path["gid_type"]:
        return "the two ends use different RoCE versions"
    return None


class Job:
    """A rank on each GPU, which moves no data. Leaving the `with` block kills them."""

    def __init__(self, lab: Lab, env: dict[str, str] | None = None):
        self.scenario = lab.scenario
        self.directory = Path(tempfile.mkdtemp(prefix="job-", dir=lab.directory))
        self._orders = 0
        self._processes = []
        script = Path(__file__).with_name("rank.py")
        for rank, (host, gpu) in enumerate(seats := self.scenario.seats):
            files = {"NCCL_DEBUG_FILE": self._file(rank, "log"), "DOUBLE_VERBS_TRACE": self._file(rank, "verbs")}
            for path in (*files.values(), self._file(rank, "results")):
                path.touch()
            command = [sys.executable, "-I", "-S", script, str(rank), str(len(seats)), self.directory, str(gpu)]
            variables = host.env | WATCHED | files | (env or {})
            with open(self._file(rank, "output"), "w") as output:
                streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
                self._processes.append(lab.popen(command, host=host.name, env=variables, **streams))

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()

    def _file(self, rank: int, kind: str) -> Path:
        return self.directory / f"{rank}.{kind}"

    def _read(self, kind: str) -> list[str]:
        """Each rank's file, without a line that is still being written."""
        texts = (self._file(rank, kind).read_text(errors="replace") for rank in range(len(self._processes)))
        return [text[: text.rfind("\n") + 1] for text in texts]

    def _awake_threads(self) -> list[str]:
        awake = []
        for process in self._processes:
            with suppress(FileNotFoundError, ProcessLookupError):
                for thread in Path(f"/proc/{process.program_pid()}/task").iterdir():
                    if (thread / "stat").read_text().rpartition(")")[2].split()[0] != "S":
                        awake.append(thread.name)
        return awake

    def _state(self) -> str | None:
        results = self._read("results")
        # With no retries a refused queue pair is final, though NCCL tries the other channels before it says so.
        if any("failed" in text for text in results) or re.search(r'"errno": [1-9]', "".join(self._read("verbs"))):
            return "failed"
        if any(process.poll() is not None for process in self._processes):
            return "crashed"
        return "ok" if all(text.count("\n") == self._orders for text in results) else None

    def run(self, *steps: str) -> str:
        """Has every rank do these steps, and returns `ok`, `failed`, `crashed` or `hung` as soon as that is certain."""
        self._orders += 1
        for process in self._processes:
            with suppress(BrokenPipeError):
                print(*steps, file=process.stdin, flush=True)
        written, since, samples, awake = -1, time.monotonic(), 0, Counter()
        while not (state := self._state()):
            time.sleep(SAMPLE_SECONDS if samples else POLL_SECONDS)
            total = sum(path.stat().st_size for path in self.directory.glob("[0-9]*"))
            if total != written:
                written, since, samples, awake = total, time.monotonic(), 0, Counter()
            elif time.monotonic() - since > SILENT_SECONDS:
                raise TimeoutError(f"the ranks are busy but silent in {steps[0]}")
            elif time.monotonic() - since > 5 * SAMPLE_SECONDS:
                samples += 1
                awake.update(self._awake_threads())
                if samples - max(awake.values(), default=0) >= QUIET_SAMPLES:
                    return "hung"
        if faults := re.findall(r"nccl-double: .*|Traceback[\s\S]*", "".join(self._read("output"))):
            raise RuntimeError(f"the lab is at fault: {faults[0]}")
        return state

    def logs(self) -> list[list[str]]:
        return [text.splitlines() for text in self._read("log")]

    def networks(self) -> set[str]:
        return set(re.findall(r"Using network (\S+)", "".join(self._read("log"))))

    def warnings(self) -> list[str]:
        return re.findall(r"NCCL WARN (.*)", "".join(self._read("log")))

    def overrides(self) -> list[set[tuple[int, int]]]:
        pattern = re.compile(r"overriding dev (\d+) with dev (\d+)")
        return [{(int(old), int(new)) for old, new in pattern.findall(log)} for log in self._read("log")]

    def paths(self) -> list[list[dict]]:
        """Each rank's distinct attempts to connect a queue pair, other than those to itself that worked."""
        traces = [[json.loads(line) for line in sorted(set(text.splitlines()))] for text in self._read("verbs")]
        gid_types = {path["local"]: path["gid_type"] for trace in traces for path in trace}
        return [
            [
                path | {"doubt": None if path["errno"] else doubt(self.scenario, host, path, gid_types)}
                for path in trace
                if path["errno"] or path["local"] != path["remote"]
            ]
            for (host, _), trace in zip(self.scenario.seats, traces, strict=True)
        ]

    def errnos(self) -> list[int]:
        return sorted({path["errno"] for paths in self.paths() for path in paths} - {0})

    def doubts(self) -> list[str]:
        return sorted({path["doubt"] for paths in self.paths() for path in paths} - {None})
