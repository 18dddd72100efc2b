"""The torch runner, with the real torch and Gloo across lab hosts."""

import json
import sys
from pathlib import Path

import pytest

from inspector.facts.run import STEPS
from tests.lab import Lab, library, load
from tests.support.command import found, in_lab, leftovers, only
from tests.support.torch_hosts import torch_lab

pytestmark = pytest.mark.lab
GLOO = ("--backend", "gloo", "--timeout", "90")


def resolving(**addresses):
    own = {host.replace("_", "-"): address for host, address in addresses.items()}
    return {"hosts": {host: {"files": {"/etc/hosts": f"{address} {host}\n"}} for host, address in own.items()}}


def test_every_step_passes_over_gloo_and_the_predicted_fault_of_nccl_stands():
    with torch_lab("ring3") as lab:
        status, report = in_lab(lab, "cluster", "--runner", "torch", *GLOO)
        assert leftovers(lab) == {}
    assert [rank["steps"] for rank in report["ranks"]] == [dict.fromkeys([*STEPS, "gloo"], "ok")] * 3
    assert (status, list(found(report)), report["live_run"]) == (1, ["subnet-routing-off"], "gloo-only")


def test_gloo_needs_no_gpu_and_no_libnccl_and_then_nccl_is_unknown():
    with torch_lab("pair", {"gpu": False, "nccl": False}) as lab:
        status, report = in_lab(lab, "cluster", *GLOO)
    assert (status, report["findings"]) == (3, [])
    assert [set(rank["steps"].values()) for rank in report["ranks"]] == [{"ok"}] * 2


def test_a_host_name_on_loopback_is_caught_and_the_block_mends_it():
    with torch_lab("pair", resolving(host_1="127.0.1.1")) as lab:
        status, report = in_lab(lab, "cluster", *GLOO)
        mended = lab.inspect("env", lab.hosts_yaml, "--verify", "--json", *GLOO)
    finding = only(report, "gloo-loopback")
    assert (status, found(report), finding["basis"]) == (1, {"gloo-loopback": ["host-1"]}, "observed")
    assert "remote=[127.0.1.1]" in finding["evidence"][-1] and "GLOO_SOCKET_IFNAME=enP7s7" in finding["fix"]
    assert (mended.returncode, json.loads(mended.stdout)["common"]["GLOO_SOCKET_IFNAME"]) == (0, "enP7s7")
    assert "Gloo ran on 2 ranks" in mended.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overlay", "expected"),
    [
        (resolving(host_0="10.0.0.1", host_1="127.0.1.1"), {}),  # the host on loopback is the one that dials
        ({"hosts": {"host-0": {"files": {"/etc/hosts": ""}}}}, {"gloo-loopback": ["host-0"]}),
        (resolving(host_1="198.51.100.7"), {"gloo-loopback": ["host-1"]}),
        ({"env": {"GLOO_SOCKET_IFNAME": "enP7"}}, {"gloo-interface": ["host-0", "host-1"]}),
        ({"hosts": {"host-1": {"env": {"GLOO_SOCKET_IFNAME": "enP7s7,enP7s7"}}}}, {"gloo-interface": ["host-1"]}),
    ],
)
def test_the_prediction_is_what_gloo_does(overlay, expected):
    with torch_lab("pair", overlay, {"env": {"VLLM_HOST_IP": "192.0.2.1"}}) as lab:
        predicted = in_lab(lab, "cluster", "--no-run")[1]
        report = in_lab(lab, "cluster", "--backend", "gloo", "--timeout", "20")[1]
    assert found(predicted) == found(report) == expected
    assert {finding["basis"] for finding in report["findings"] if finding["code"] in expected} <= {"observed"}


def test_a_host_that_cannot_run_torch_over_nccl_is_unknown_and_says_why():
    with Lab(load("pair")) as lab:
        lab.hosts_yaml.write_text(f"hosts: [host-0, {{name: host-1, python: {sys.executable}}}]\n")
        status, report = in_lab(lab, "cluster", "--runner", "torch", "--timeout", "90")
    reasons = {gap["hosts"][0]: gap["reason"] for gap in report["unknown"]}
    assert (status, report["live_run"], found(report)) == (3, "not-done", {})
    assert "has no torch" in reasons["host-0"] and "built without NCCL" in reasons["host-1"]


def test_a_rank_that_cannot_reach_the_store_is_named():
    """Routing rules stand in for a firewall."""
    rules = [f"ip rule add to {to} ipproto tcp dport 1024-65534 prohibit" for to in ("192.0.2.1", "10.0.0.0/8")]
    with torch_lab("pair", {"hosts": {"host-1": {"commands": rules}}}) as lab:
        status, report = in_lab(lab, "cluster", *GLOO)
    assert (status, list(found(report))) == (1, ["bootstrap-interface"])
    assert "rank 1: could not reach rank 0 at" in " ".join(only(report, "bootstrap-interface")["evidence"])


def test_the_steps_that_only_a_cuda_torch_takes():
    """With a CPU torch disguised as one, so this shows the order of the steps and what is reported, and no more."""
    disguise = Path(__file__).with_name("disguise.py").read_text()
    with torch_lab("pair", resolving(host_1="127.0.1.1")) as lab:
        (lab.directory / "sitecustomize.py").write_text(disguise)
        env = [f"--env=PYTHONPATH={lab.directory}", f"--env=DISGUISE_NCCL={library('2.32.7')}"]
        status, report = in_lab(lab, "cluster", "--runner", "torch", "--timeout", "90", *env)
    assert (status, found(report), report["backend"]) == (1, {"gloo-loopback": ["host-1"]}, "nccl")
    assert {rank["steps"][step] for rank in report["ranks"] for step in STEPS} == {"ok"}
    assert {rank["nccl_path"] for rank in report["ranks"]} == {str(library("2.32.7").resolve())}
    assert "which is not the job's" in report["unknown"][0]["reason"]
