"""A host that dies, is cut off or talks nonsense at each stage. The others are reported, and nothing is left."""

import json
import shlex
from pathlib import Path

import pytest

from inspector.facts import store
from tests.lab import Lab, load
from tests.lab.accounts import put
from tests.support.command import INSPECT, eventually, found, leftovers

pytestmark = pytest.mark.lab
slow = pytest.mark.slow
HOSTS = ["host-0", "host-1", "host-2"]
SABOTEUR = Path(__file__).with_name("saboteur.py")
# The command, and text of the request at which the fault begins.
STAGES = {
    "probe": (["cluster", "--no-run"], '"do":"probe"'),
    "tracing": (["env"], '"do":"tell_heard"'),
    "mtu": (["cluster"], '"do":"find_mtus"'),
    "dialling": (["links"], '"do":"dial"'),
    "link-tests": (["links"], '"do":"read_counters"'),
    "start": (["cluster"], '"do":"start_rank"'),
    "init": (["cluster"], '"step":"init"'),
    "operations": (["cluster"], '"step":"all_gather"'),
    "bench": (["bench", "--memory", "128K"], '"step":"time_all_reduce"'),
}
SILENCE = 10
SPARE = 30  # for a busy machine. The steps' own deadlines are beyond it, so a wait for one would show.


@pytest.fixture(scope="module")
def lab():
    with Lab(load("switch4", {"ranks": HOSTS})) as lab:
        yield lab


def start(lab, stage, faults, timeout=600):
    (command, *arguments), cue = STAGES[stage]
    for host, fault in faults.items():
        put(lab.home(host) / "python", f'#!/bin/sh\nexec python3 {shlex.join([str(SABOTEUR), cue, fault])} "$@"\n')
    hosts = [{"name": host, "python": "~/python"} if host in faults else host for host in HOSTS]
    lab.hosts_yaml.write_text(json.dumps({"hosts": hosts}))
    saving = ["--save", "run.json"] if command != "env" else []
    return lab.popen([INSPECT, command, lab.hosts_yaml, "--json", f"--timeout={timeout}", *arguments, *saving])


def causes(lab, process, stage, seconds):
    """Why each host could not be inspected."""
    output, errors = process.communicate(timeout=seconds)
    assert "Traceback" not in errors
    report = json.loads(output)
    assert (process.returncode, report["verdict"], found(report)) == (3, "unknown", {})
    if stage != "tracing":
        assert store.load(lab.directory / "run.json").snapshot.hosts[0].library.version == "2.30.7"
    if stage == "operations":
        assert {rank["steps"]["all_reduce"] for rank in report["ranks"]} == {"ok"}
    lost = (finding for finding in report["findings"] if finding["code"] == "host-unreachable")
    return {host: one["message"] for one in lost for host in one["hosts"]}


def check(lab, stage, faults, expected):
    lost = causes(lab, start(lab, stage, faults), stage, SPARE)
    assert lost.keys() == faults.keys() and all(
        words in lost[host] for host, words in zip(faults, expected, strict=True)
    )
    assert eventually(lambda: not leftovers(lab), 5)


def stages(*quick):
    return [pytest.param(name, marks=() if name in quick else slow) for name in STAGES]


@pytest.mark.parametrize("stage", stages("probe", "tracing", "link-tests", "init", "bench"))
def test_a_host_dies(lab, stage):
    check(lab, stage, {"host-2": "die"}, ["the connection was lost"])


@pytest.mark.parametrize("stage", stages("mtu"))
def test_a_host_answers_with_the_wrong_type(lab, stage):
    check(lab, stage, {"host-2": "wrong-type"}, ["could not read it" if stage == "probe" else "garbled"])


@pytest.mark.parametrize(
    ("stage", "faults", "expected"),
    [
        ("probe", ["not-json", "truncated"], ["garbled", "garbled"]),
        ("probe", ["endless-line", "endless-noise"], ["reply of more than 64 MiB", "output of more than 4 MiB"]),
        ("operations", ["endless-replies", "endless-log"], ["garbled", "log of more than 10 MiB"]),
        pytest.param("init", ["not-an-object", "too-deep"], ["garbled", "garbled"], marks=slow),
    ],
)
def test_garbage_is_refused_at_once(lab, stage, faults, expected):
    check(lab, stage, dict(zip(HOSTS[1:], faults, strict=True)), expected)


@pytest.mark.parametrize("stage", stages())
def test_a_host_is_cut_off(lab, stage):
    process, reached = start(lab, stage, {"host-2": "wait"}, timeout=30), lab.home("host-2") / "reached"
    assert eventually(reached.exists)
    lab.cut("host-2")
    try:
        reached.unlink()
        lost = causes(lab, process, stage, SILENCE + SPARE)
        assert list(lost) == ["host-2"] and "stopped answering" in lost["host-2"]
        # sshd stays until its own keep-alive gives up, or the network is back.
        assert eventually(lambda: all("sshd" in line for own in leftovers(lab).values() for line in own), SILENCE)
    finally:
        lab.mend("host-2")
    assert eventually(lambda: not leftovers(lab))
