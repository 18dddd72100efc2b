"""Hosts and controllers that fail. Nothing may be left behind."""

import json
import signal
import subprocess

import pytest

from inspector.facts import store
from tests.lab import Lab, load
from tests.support.command import INSPECT, eventually, found, in_lab, leftovers, only

pytestmark = pytest.mark.lab
STALLED = {"env": {"DOUBLE_STALL": "all_reduce"}}


def start_stalled_run(lab):
    process = lab.popen([INSPECT, "cluster", lab.hosts_yaml, "--json"])
    assert any("Running all_reduce" in line for line in process.stderr)
    assert all(any("agent.rank" in line for line in lines) for lines in leftovers(lab).values())
    return process


def test_each_cause_is_one_finding_and_the_other_hosts_are_reported():
    hosts = {"host-1": {"python": False}, "host-2": {"sshd": {"PubkeyAuthentication": "no"}}}
    hosts |= {"host-4": {"files": {"~/.bashrc": "read -r a; exec cat >/dev/null\n"}}, "host-5": {}, "host-6": {}}
    with Lab(load("switch4", {"hosts": hosts})) as lab:
        lab.cut("host-3")
        lab.stop_sshd("host-5")
        lab.stop_sshd("host-6")
        status, report = in_lab(lab, "cluster", "--timeout", "10")
        assert eventually(lambda: not leftovers(lab), 5)
    causes = {
        tuple(finding["hosts"]): finding["message"]
        for finding in report["findings"]
        if finding["code"] == "host-unreachable"
    }
    assert (status, found(report), report["live_run"]) == (3, {}, "not-done")
    assert list(causes) == [("host-1",), ("host-2",), ("host-3",), ("host-4",), ("host-5", "host-6")]
    assert "no python3" in causes["host-1",] and "did not start in time" in causes["host-4",]
    assert "refused" in causes["host-5", "host-6"]
    assert report["ranks"][0]["nccl_version"] == "2.30.7" and set(report["operations"].values()) == {"depends"}


@pytest.mark.parametrize("client", ["paramiko", pytest.param("openssh", marks=pytest.mark.slow)])
def test_a_stalled_sshd_costs_only_its_host(client):
    """host-1's stops before its banner, and host-2's after the login. host-3 floods its standard error."""
    files = {"host-2": "kill -STOP $PPID\n", "host-3": "yes >&2\n"}
    hosts = {host: {"files": {"~/.bashrc": text}} for host, text in files.items()}
    with Lab(load("switch4", {"hosts": hosts})) as lab:
        lab.hosts_yaml.write_text(json.dumps({"hosts": [f"host-{n}" for n in range(4)], "ssh": {"client": client}}))
        lab.kill("host-1", "STOP", "sshd")
        status, report = in_lab(lab, "cluster", "--timeout", "10", timeout=30)
        assert not lab.processes("controller")
        for host in ("host-1", "host-2"):
            lab.kill(host, "CONT", "sshd")
        assert eventually(lambda: not leftovers(lab), 10)
    causes = {host: finding["message"] for finding in report["findings"] for host in finding["hosts"]}
    assert (status, found(report), report["ranks"][0]["nccl_version"]) == (3, {}, "2.30.7")
    assert "did not answer" in causes["host-1"] and all("in time" in causes[host] for host in files)


@pytest.mark.parametrize(
    ("spoil", "client"),
    [
        ("cat /dev/zero >~/filler", "paramiko"),
        ("mount -o remount,ro ~", "openssh"),
        pytest.param("cat /dev/zero >~/filler", "openssh", marks=pytest.mark.slow),
        pytest.param("mount -o remount,ro ~", "paramiko", marks=pytest.mark.slow),
    ],
)
def test_full_and_read_only_homes_do_no_harm(spoil, client):
    with Lab("pair") as lab:
        lab.hosts_yaml.write_text(json.dumps({"hosts": ["host-0", "host-1"], "ssh": {"client": client}}))
        (lab.home() / ".ssh/known_hosts").write_text("")
        for machine in ("controller", "host-0", "host-1"):
            # The working folder stays the old home, beneath the new one.
            script = f"cd ~ && mount -t tmpfs -o size=64k home ~ && cp -a .ssh ~ && {spoil}; ! echo >~/.ssh/new"
            lab.on(machine, ["sh", "-c", script], root=True).check_returncode()
        status, report = in_lab(lab, "cluster", "--accept-new-host-keys")
        assert (status, report["live_run"], leftovers(lab)) == (0, "done", {})
        unsaved = lab.inspect(
            "cluster", lab.hosts_yaml, "--no-run", "--accept-new-host-keys", "--save", lab.home() / "a"
        )
        assert unsaved.returncode == 2 and "cannot write" in unsaved.stderr
        assert {path.name for path in lab.path("controller", str(lab.home())).iterdir()} <= {".ssh", "filler"}


def test_two_inspections_at_once_do_not_meet():
    with Lab("pair") as lab:
        (lab.home() / ".ssh/known_hosts").write_text("")
        command = [INSPECT, "cluster", lab.hosts_yaml, "--json", "--accept-new-host-keys", "--save", "run.json"]
        processes = [lab.popen(command) for _ in range(2)]
        reports = [json.loads(process.communicate(timeout=120)[0]) for process in processes]
        assert [(report["verdict"], report["live_run"]) for report in reports] == [("ready", "done")] * 2
        assert eventually(lambda: not leftovers(lab), 5)
        assert lab.inspect("cluster", "run.json").returncode == 0
        assert lab.run(["ssh", "-o", "BatchMode=yes", "host-1", "true"]).returncode == 0


def test_a_library_that_crashes_or_floods_costs_one_fact():
    with Lab("pair") as lab:
        bodies = {"host-0": "abort();", "host-1": 'for (;;) fputs("babble", stderr);'}
        for host, body in bodies.items():
            source = f"#include <stdio.h>\n#include <stdlib.h>\n__attribute__((constructor)) void f() {{ {body} }}"
            subprocess.run(
                ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", lab.home(host) / "a.so"], input=source.encode()
            )
        lab.hosts_yaml.write_text(json.dumps({"hosts": list(bodies), "nccl": {"library": "~/a.so"}}))
        in_lab(lab, "cluster", "--timeout", "8", "--save", "run.json")
        assert eventually(lambda: not leftovers(lab), 5)
        hosts = store.load(lab.directory / "run.json").snapshot.hosts
    assert all(host.gpus and host.known.verbs.devices for host in hosts)
    assert "crashed (Aborted)" in hosts[0].known.library.reason and "no answer in 4 s" in hosts[1].known.library.reason


def test_a_fault_of_the_hosts_that_answer_is_still_an_error():
    with Lab("ring4-ring") as lab:
        lab.stop_sshd("host-3")
        status, report = in_lab(lab, "cluster")
    assert (status, found(report)) == (1, {"subnet-routing-off": ["host-0", "host-1", "host-2"]})
    assert found(report, "warning") == {"host-unreachable": ["host-3"]}


def test_an_unknown_host_key_needs_the_flag():
    with Lab("pair") as lab:
        (lab.home() / ".ssh/known_hosts").write_text("")
        refused, report = in_lab(lab, "cluster", "--no-run")
        accepted, _ = in_lab(lab, "cluster", "--no-run", "--accept-new-host-keys")
        remembered, _ = in_lab(lab, "cluster", "--no-run")
    assert (refused, accepted, remembered) == (3, 0, 0)
    assert "--accept-new-host-keys" in only(report, "host-unreachable")["fix"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_controller_leaves_nothing(number):
    with Lab(load("pair", STALLED)) as lab:
        process = start_stalled_run(lab)
        process.send_signal(number)
        _, errors = process.communicate(timeout=20)
        assert process.returncode in (128 + number, -number) and "Traceback" not in errors
        assert eventually(lambda: not leftovers(lab), 5)


def test_a_cut_connection_ends_the_rank_and_the_agent():
    with Lab(load("pair", STALLED)) as lab:
        process = start_stalled_run(lab)
        lab.cut("host-1")
        report = json.loads(process.communicate(timeout=60)[0])
        assert eventually(lambda: not any("python" in line for lines in leftovers(lab).values() for line in lines))
    assert (process.returncode, found(report), found(report, "warning")) == (3, {}, {"host-unreachable": ["host-1"]})


def test_a_killed_agent_takes_its_rank_along():
    with Lab(load("pair", STALLED)) as lab:
        process = start_stalled_run(lab)
        lab.kill("host-1", "KILL", "agent.main")
        report = json.loads(process.communicate(timeout=60)[0])
        assert eventually(lambda: not leftovers(lab), 5)
    assert (process.returncode, found(report, "warning")) == (3, {"host-unreachable": ["host-1"]})
