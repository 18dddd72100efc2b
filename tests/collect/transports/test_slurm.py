"""Inside an allocation of a real Slurm, on hosts that run no sshd."""

import json
import signal

import pytest

from tests.collect.remote.test_setup import BACKGROUND, STUCK, sleeping
from tests.lab import Lab, load
from tests.lab.slurm import Slurm
from tests.support.command import eventually, found, only

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def slurm():
    with Lab(load("switch4"), sshd=False) as lab:
        yield Slurm(lab)


def allocated(slurm, request, *command):
    result = slurm.run("salloc", "--quiet", *request.split(), "inspect", *command, "--json")
    assert "Traceback" not in result.stderr and result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def agents(slurm):
    return [line for host in slurm.lab.scenario.hosts for line in slurm.lab.processes(host.name) if ".agent." in line]


def test_with_no_file_the_allocated_nodes_are_probed_and_run(slurm):
    status, report = allocated(slurm, "--nodelist=host-[1-3] -N3 --gres=gpu:2 --ntasks-per-node=2", "cluster")
    assert (status, report["hosts"], report["networks"]) == (0, ["host-1", "host-2", "host-3"], ["IB"]), report
    assert {rank["steps"]["all_to_all"] for rank in report["ranks"]} == {"ok"} and not agents(slurm)


@pytest.mark.parametrize(
    ("request_", "visible"), [("--gres=gpu:1", "0"), ("--ntasks-per-node=2 --gpus-per-task=1", "0,1")]
)
def test_an_agent_sees_all_the_allocated_gpus_and_no_others(slurm, request_, visible):
    saved = slurm.lab.directory / "run.json"
    allocated(slurm, f"-N2 {request_}", "cluster", "--no-run", "--save", saved)
    hosts = json.loads(saved.read_text())["run"]["snapshot"]["hosts"]
    assert [host["facts"]["environment"]["CUDA_VISIBLE_DEVICES"] for host in hosts] == [visible] * 2


def test_a_file_can_give_the_settings_and_leave_the_hosts_to_slurm(slurm):
    slurm.lab.hosts_yaml.write_text("slurm: true\nnccl: {require: '>=2.31'}\n")
    status, report = allocated(slurm, "-N4 --gres=gpu:1", "verify", slurm.lab.hosts_yaml, "--exclude", "host-[2-3]")
    assert (status, found(report)) == (1, {"nccl-version-required": ["host-0", "host-1"]})


def test_a_node_outside_the_allocation_is_one_finding(slurm):
    slurm.lab.hosts_yaml.write_text("slurm: true\nhosts: [host-0, host-3]\n")
    status, report = allocated(slurm, "--nodelist=host-0 --gres=gpu:1", "verify", slurm.lab.hosts_yaml)
    finding = only(report, "host-unreachable")
    assert (status, finding["hosts"], report["ranks"][0]["nccl_version"]) == (3, ["host-3"], "2.30.7")
    assert "srun" in finding["message"] and finding["evidence"]


def test_a_killed_controller_leaves_no_agent_in_an_allocation_that_goes_on(slurm):
    script = "inspect cluster -e DOUBLE_STALL=all_reduce & echo $!; wait; sleep 600"
    job = slurm.lab.popen(["salloc", "--quiet", "-N2", "--gres=gpu:1", "sh", "-c", script], env=slurm.env)
    try:
        pid = job.stdout.readline().strip()
        assert any("all_reduce" in line for line in job.stderr) and agents(slurm)
        slurm.run("kill", f"-{signal.SIGKILL:d}", pid).check_returncode()
        assert eventually(lambda: not agents(slurm))
    finally:
        slurm.run("scancel", "--me")


@pytest.mark.parametrize(("setup", "status"), [(BACKGROUND, 0), (STUCK, 3)], ids=["background", "stuck"])
def test_what_a_setup_line_starts_ends_with_the_step(slurm, setup, status):
    slurm.lab.hosts_yaml.write_text(json.dumps({"slurm": True, "setup": setup}))
    returned, report = allocated(
        slurm, "--nodelist=host-0 --gres=gpu:1", "verify", slurm.lab.hosts_yaml, "--timeout=10"
    )
    assert returned == status and ("`setup:` line did not finish" in json.dumps(report)) == (setup == STUCK)
    assert eventually(lambda: not sleeping(slurm.lab, "host-0"), 5)


def test_a_killed_controller_ends_a_setup_line_in_an_allocation_that_goes_on(slurm):
    slurm.lab.hosts_yaml.write_text(json.dumps({"slurm": True, "setup": STUCK}))
    script = f"inspect verify {slurm.lab.hosts_yaml} --timeout=600 & echo $!; wait; sleep 600"
    job = slurm.lab.popen(["salloc", "--quiet", "--nodelist=host-0", "--gres=gpu:1", "sh", "-c", script], env=slurm.env)
    try:
        pid = job.stdout.readline().strip()
        assert eventually(lambda: len(sleeping(slurm.lab, "host-0")) == 6)
        slurm.run("kill", f"-{signal.SIGKILL:d}", pid).check_returncode()
        assert eventually(lambda: not sleeping(slurm.lab, "host-0"), 10)
    finally:
        slurm.run("scancel", "--me")
