"""Wall and CPU time of the command in the lab, beside its peers. Run it on an idle machine.

python -m benchmarks.cluster [--sparkrun PYTHON] [--hosts 4 32] [--repeats 7] [--only NAME]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import yaml

from tests.lab import Lab, library, load
from tests.lab.job import Job
from tests.support.command import INSPECT

VERSION = "2.30.7"
BARE_SSH = 'for host; do ssh -o BatchMode=yes "$host" true & done; wait'
SPARKRUN = (
    "import sys; from sparkrun.orchestration.infiniband import detect_ib_for_hosts as detect;"
    "assert len(detect(sys.argv[1:]).ib_ip_map) == len(sys.argv[1:])"
)


def spent() -> float:
    """CPU seconds of the whole machine: sshd does not wait for all of its children, so no process has their sum."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def compare(title: str, rivals: Mapping[str, Callable[[], object]], repeats: int) -> None:
    """The rivals take turns, so that a change in load meets them alike. The first round is a warm-up."""
    walls: dict[str, list[float]] = {name: [] for name in rivals}
    cpus: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(repeats + 1):
        for name, run in rivals.items():
            before, start = spent(), time.perf_counter()
            run()
            walls[name].append(time.perf_counter() - start)
            cpus[name].append(spent() - before)
    medians = {name: (statistics.median(walls[name][1:]), statistics.mean(cpus[name][1:])) for name in rivals}
    print(title)
    for name, (wall, cpu) in medians.items():
        print(
            f"  {name:10} {wall:7.3f} s  ({min(walls[name][1:]):.3f} to {max(walls[name][1:]):.3f})  "
            f"inspect takes {medians['inspect'][0] / wall:.2f} x; CPU {cpu:6.3f} s, {medians['inspect'][1] / cpu:.2f} x"
        )


def on_a_switch(count: int) -> dict[str, object]:
    hosts = {
        f"host-{at}": {"addresses": {"rocep1s0f0": f"10.0.0.{at + 1}/24", "roceP2p1s0f0": f"10.0.1.{at + 1}/24"}}
        for at in range(count)
    }
    return {"nccl": VERSION, "hosts": hosts, "links": [[f"{name}:0" for name in hosts]]}


def probing(count: int, sparkrun: str | None, repeats: int) -> None:
    with Lab(on_a_switch(count)) as lab:
        names = [host.name for host in lab.scenario.hosts]
        lab.hosts_yaml.write_text(yaml.safe_dump({"hosts": names, "nccl": {"library": str(library(VERSION))}}))

        def run(*argv: object) -> None:
            result = lab.run(list(map(str, argv)), env={"SPARKRUN_NO_TELEMETRY": "1"})
            assert result.returncode == 0, result.stdout + result.stderr

        rivals = {"inspect": partial(run, INSPECT, "cluster", lab.hosts_yaml, "--no-run")}
        rivals |= {"sparkrun": partial(run, sparkrun, "-c", SPARKRUN, *names)} if sparkrun else {}
        rivals |= {"bare ssh": partial(run, "sh", "-c", BARE_SSH, "sh", *names)}
        compare(f"inspect cluster --no-run, {count} hosts", rivals, repeats)


def broken_ring() -> None:
    """Until NCCL's call returns with its own retries. Both wait as long for a neighbour."""
    with Lab(load("ring4", {"nccl": "2.28.9"})) as lab:
        start = time.perf_counter()
        assert lab.inspect("cluster", lab.hosts_yaml).returncode == 1
        ours, start = time.perf_counter() - start, time.perf_counter()
        with Job(lab, dict.fromkeys(("NCCL_IB_MQP_RETRY_CNT", "DOUBLE_NEIGHBOUR_MS"))) as job:
            assert job.run("init", "allreduce:1024") == "failed"  # at the first retry
            while not any("failed" in path.read_text() for path in job.directory.glob("*.results")):
                time.sleep(0.1)
        theirs = time.perf_counter() - start
    print(f"a broken ring of four\n  inspect {ours:.1f} s, NCCL alone {theirs:.1f} s: {theirs / ours:.1f} x sooner")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster")
    parser.add_argument("--sparkrun", metavar="PYTHON", help="an interpreter that has sparkrun 0.4.2")
    parser.add_argument("--hosts", type=int, nargs="+", default=[4, 32])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", choices=("help", "probe", "ring"))
    arguments = parser.parse_args()
    if arguments.only in (None, "help"):
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        rivals = {"inspect": partial(run, [INSPECT, "--help"]), "python": partial(run, [sys.executable, "-c", "pass"])}
        compare("inspect --help", rivals, 3 * arguments.repeats)
    for count in arguments.hosts if arguments.only in (None, "probe") else ():
        probing(count, arguments.sparkrun, arguments.repeats)
    if arguments.only in (None, "ring"):
        broken_ring()


if __name__ == "__main__":
    main()
