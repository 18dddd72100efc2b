"""The guard that keeps tests off a host with a job on its GPU, or with little memory."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from inspector.agent import process_names
from inspector.checks.context import Context
from inspector.collect import busy, run_plan
from inspector.collect.probe import take_hosts_processes
from inspector.facts import store
from inspector.facts.container import Container, JobProcess
from inspector.facts.gpu_processes import GpuProcess
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from inspector.inputs.inventory import Variable
from inspector.report.build import build
from tests.support import facts
from tests.support.command import eventually, in_process

MIB = 1 << 20
DESKTOP = GpuProcess(5, "gnome-remote-desktop-daemon")
JOB = GpuProcess(7, "train_osprey_70b.py", memory=9000 * MIB)


def computing(host, *processes):
    host.gpus[0].processes = [process.pid for process in processes]
    host.gpus[0].process_details = list(processes)
    return host


def lone_host(*processes):
    return computing(facts.snapshot("pair").hosts[0], *processes)


@pytest.mark.parametrize(
    ("process", "is_job"),
    [
        (DESKTOP, False),
        (GpuProcess(5, "gnome-remote-de"), False),
        (GpuProcess(5, "kwin_wayland", True, 900 * MIB), False),
        (GpuProcess(5, "zed-editor", True, 287 * MIB), False),
        (GpuProcess(5, "", True, 176 * MIB), False),
        (GpuProcess(5, "gnome-remote-desktop-trainer"), True),
        (GpuProcess(5, "llama-server", True, 9000 * MIB), True),
        (GpuProcess(5, "simulator", True, None), True),
        (GpuProcess(5, "python3", True, 300 * MIB), True),
        (GpuProcess(5, "render.py", True, 300 * MIB), True),
        (GpuProcess(5, "all_reduce_perf", False, 100 * MIB), True),
        (GpuProcess(5), True),
    ],
    ids=repr,
)
def test_only_a_desktop_is_passed_over(process, is_job):
    assert list(busy.reasons(lone_host(process))) == ([f"its GPU is in use by {process}"] if is_job else [])


def test_memory_is_judged_beside_a_job_and_beside_a_desktop():
    short = "only 1.0 GiB of memory is free, and 4 GiB is the least"
    with_job, with_desktop = lone_host(DESKTOP, JOB), lone_host(DESKTOP)
    with_job.known.memory.available = with_desktop.known.memory.available = 1 << 30
    assert list(busy.reasons(with_job)) == ["its GPU is in use by train_osprey_70b.py (pid 7)", short]
    assert list(busy.reasons(with_desktop)) == [short]
    assert not list(run_plan.obstacles(with_job, force=True))


def test_processes_beyond_those_named_are_counted():
    (reason,) = busy.reasons(lone_host(*map(GpuProcess, range(1, 12))))
    assert reason.endswith("pid 7, pid 8 and 3 more")


@pytest.mark.parametrize(
    ("inside", "on_host", "jobs"),
    [
        ([GpuProcess(5)], [DESKTOP], []),
        ([GpuProcess(5, "python3")], [DESKTOP], []),  # the container's own pid 5 is another process
        ([GpuProcess(0)], [DESKTOP], []),
        ([GpuProcess(1, "python3")], [DESKTOP, JOB], [JOB]),
        ([JOB], [DESKTOP], [JOB]),
        ([GpuProcess(9)], [], [GpuProcess(9)]),
    ],
)
def test_a_container_takes_its_hosts_processes(inside, on_host, jobs):
    host = lone_host(*inside)
    take_hosts_processes(host.gpus[0], on_host)
    assert busy.job_processes(host) == jobs


def test_a_container_without_gpus_still_spares_its_hosts_job():
    host = lone_host()
    host.known.cuda = None
    assert not busy.has_gpus(host)
    host.known.container = Container("docker", None, "job", host_gpus=1, host_process_details={"0": [DESKTOP, JOB]})
    assert busy.has_gpus(host) and busy.job_processes(host) == [JOB]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("file", "name"), [("gnome-remote-desktop-daemon",) * 2, ("short", "short"), ("a\x1b[2Jb", "a?[2Jb")]
)
def test_a_name_is_whole_and_printable_and_has_no_arguments(tmp_path, file, name):
    with subprocess.Popen([shutil.copy("/bin/sh", tmp_path / file), "-c", "read secret"], stdin=-1) as process:
        assert eventually(lambda: process_names.name_of(process.pid) == name, 5)
    assert process_names.name_of(process.pid) == ""


THREE_ON_A_SWITCH = {"hosts": {"host-3": None}, "links": [["host-0:0", "host-1:0", "host-2:0"]]}


@pytest.mark.parametrize(
    ("scenario", "busy_hosts", "running"),
    [
        (["switch4"], [1], "023"),
        (["switch4"], [0, 2], "13"),
        (["switch4"], [0, 1, 2], "0123"),
        (["switch4", THREE_ON_A_SWITCH], [1], "02"),
        (["ring3-sar"], [1], "012"),
        (["ring4-sar-ring"], [1], "0123"),
        (["pair"], [1], "01"),
    ],
)
def test_only_behind_a_switch_do_the_others_run(scenario, busy_hosts, running):
    snapshot = facts.snapshot(*scenario, traced=True)
    for index in busy_hosts:
        computing(snapshot.hosts[index], JOB)
    idle, left_out = run_plan.without_busy_hosts(snapshot, force=False)
    assert "".join(host.name[-1] for host in idle.hosts) == running
    assert len(left_out) + len(idle.hosts) == len(snapshot.hosts)
    assert run_plan.without_busy_hosts(snapshot, force=True) == (snapshot, [])


def run_without_host_1(snapshot, **results):
    computing(snapshot.hosts[1], JOB)
    idle, left_out = run_plan.without_busy_hosts(snapshot, force=False)
    log = ["host:1:1 [0] NCCL INFO Using network IB"]
    steps = dict.fromkeys(STEPS, "ok") | results
    ranks = [RankRun(rank, host.name, 0, steps, log=log) for rank, host in enumerate(idle.hosts)]
    return Run(snapshot, LiveRun(ranks, left_out))


def test_the_others_run_neither_refutes_nor_confirms_a_fault_of_the_busy_host():
    snapshot = facts.snapshot("switch4", traced=True)
    assert build(Context(run_without_host_1(snapshot))).verdict == "unknown"
    snapshot.hosts[1].env["NCCL_IB_GID_INDEX"] = Variable("9", "hosts.yaml:1")

    def errors(**results):
        findings = build(Context(run_without_host_1(snapshot, **results))).findings
        return {finding.code: finding.basis for finding in findings if finding.severity == "error"}

    assert errors() == {"gid-index": "predicted"}
    assert errors(all_reduce="timeout") == {"gid-index": "predicted", "step-timeout": "observed"}


@pytest.mark.parametrize("name", ["train_osprey_70b.py", "osprey (a|b", "IB"])
def test_the_names_of_processes_are_redacted(tmp_path, name):
    snapshot = facts.snapshot("pair")
    processes = [DESKTOP, GpuProcess(7, name), GpuProcess(8, "python3")]
    host = computing(snapshot.hosts[1], *processes)
    host.known.container = Container("docker", "up", "job", host_process_details={"0": processes})
    host.known.job_process = JobProcess(1, name[:15])
    host.known.memory.available = 1 << 30
    store.save(Run(snapshot, LiveRun(obstacles=list(run_plan.obstacles(host, False)))), tmp_path / "run.json")
    shared = tmp_path / "shared.json"
    result = in_process("cluster", tmp_path / "run.json", "--json", "--redact", "--save", shared)
    (finding,) = [finding for finding in json.loads(result.stdout)["findings"] if finding["code"] == "gpu-busy"]
    assert "process-1 (pid 7), python3 (pid 8); only 1.0 GiB" in finding["evidence"][0]
    assert "its process process-1." in result.stdout and not result.stderr
    assert not re.search("osprey", result.stdout + shared.read_text())
    assert store.load(shared).snapshot.hosts[1].gpus[0].process_details[1].name == "process-1"
