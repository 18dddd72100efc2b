"""The torch runner over NCCL: the CUDA wheel's ProcessGroupNCCL and its own libnccl, on the lab's stand-ins."""

import subprocess
from contextlib import contextmanager

import pytest

from inspector.facts import store
from inspector.facts.run import STEPS
from tests.lab import Lab, cuda_torch, library, load
from tests.support.command import found, in_lab, leftovers, only

pytestmark = [pytest.mark.lab, pytest.mark.slow]
TORCH = ("--runner", "torch", "--timeout", "90")
EVERY_STEP_OK = dict.fromkeys([*STEPS, "gloo"], "ok")


@contextmanager
def cuda_torch_lab(source, *overlays):
    with Lab(load(source, *overlays)) as lab:
        lab.hosts_yaml.write_text(f"{lab.hosts_yaml.read_text()}python: {cuda_torch.python()}\n")
        yield lab


def steps(report):
    return [rank["steps"] for rank in report["ranks"]]


@pytest.mark.parametrize(("scenario", "ranks"), [("pair", 2), ("ring3-sar", 3), ("hgx-rails", 4)])
def test_every_step_passes_through_the_wheels_libnccl(scenario, ranks):
    with cuda_torch_lab(scenario) as lab:
        status, report = in_lab(lab, "cluster", *TORCH, "--save", "run.json", timeout=300)
        assert leftovers(lab) == {}
        log = [line for rank in store.load(lab.directory / "run.json").live.ranks for line in rank.log]
    assert (status, found(report), report["unknown"], report["differences"]) == (0, {}, [], [])
    assert (report["runner"], report["backend"], report["networks"]) == ("torch", "nccl", ["IB"])
    assert steps(report) == [EVERY_STEP_OK] * ranks
    assert all(rank["nccl_path"].startswith(str(cuda_torch.python().parents[1])) for rank in report["ranks"])
    # Nothing that torch asked for was passed over, not even a kernel of its own.
    assert log and [line for line in log if "nccl-double" in line] == []


def test_torch_is_the_default_and_runs_a_preloaded_libnccl():
    newer = library("2.32.7")
    with cuda_torch_lab("pair") as lab:
        preload = f"--env=LD_PRELOAD={lab.environment('host-0')['LD_PRELOAD']}:{newer}"
        status, report = in_lab(lab, "cluster", "--timeout", "90", preload, timeout=300)
    assert (status, report["runner"], steps(report)) == (0, "torch", [EVERY_STEP_OK] * 2)
    assert {(rank["nccl_version"], rank["nccl_path"]) for rank in report["ranks"]} == {("2.32.7", str(newer))}


@pytest.mark.parametrize("operation", [step for step in STEPS if step != "init"])
def test_a_wrong_value_is_laid_to_its_operation_and_host(operation):
    # The stand-in knows an all-to-all by a peer that is no neighbour, and a pair has none.
    scenario = "switch4" if operation in ("send_recv_neighbours", "all_to_all") else "pair"
    with cuda_torch_lab(scenario, {"hosts": {"host-1": {"env": {"DOUBLE_CORRUPT": operation}}}}) as lab:
        status, report = in_lab(lab, "cluster", *TORCH, timeout=300)
    assert (status, found(report)) == (1, {"wrong-result": ["host-1"]})
    assert steps(report)[:2] == [EVERY_STEP_OK, EVERY_STEP_OK | {operation: "wrong-result"}]


def test_an_operation_that_never_completes_times_out():
    with cuda_torch_lab("pair", {"hosts": {"host-1": {"env": {"DOUBLE_STALL": "all_gather"}}}}) as lab:
        status, report = in_lab(lab, "cluster", "--runner", "torch", "--timeout", "30", timeout=300)
        assert leftovers(lab) == {}
    assert (status, list(found(report))) == (1, ["step-timeout"])
    # host-0 gets its result, and then waits for host-1 in the next size.
    assert [(rank["all_reduce"], rank["all_gather"]) for rank in steps(report)] == [("ok", "timeout")] * 2


@pytest.mark.parametrize(
    ("scenario", "code"), [("ring4-sar-ring-misordered", "rank-order"), ("ring4-sar-ring-cable-out", "port-down")]
)
def test_the_fault_of_a_miswired_ring_is_named(scenario, code):
    with cuda_torch_lab(scenario) as lab:
        status, report = in_lab(lab, "cluster", *TORCH, timeout=300)
        assert leftovers(lab) == {}
    finding = only(report, code)
    assert (status, report["runner"], list(found(report)), finding["basis"]) == (1, "torch", [code], "observed")
    assert "ibv_modify_qp failed with 110" in " ".join(finding["evidence"])
    assert "failed" in {rank["all_reduce"] for rank in steps(report)}


def test_a_rendezvous_address_in_nccl_conf_is_left_to_the_job():
    listen = (
        "import select, socket, sys\n"
        "port = socket.create_server(('192.0.2.1', 29500))\n"
        "print(flush=True); sys.stdin.read()\n"
        "print(len(select.select([port], [], [], 0)[0]))"
    )
    with cuda_torch_lab("pair", {"files": {"/etc/nccl.conf": "NCCL_COMM_ID=192.0.2.1:29500\n"}}) as lab:
        job = lab.popen(["python3", "-c", listen], host="host-0", stdin=subprocess.PIPE)
        job.stdout.readline()
        status, report = in_lab(lab, "cluster", *TORCH, timeout=300)
        connections = job.communicate("")[0]
    assert (status, steps(report), connections) == (0, [EVERY_STEP_OK] * 2, "0\n")


def test_a_job_whose_communicators_do_not_block_passes():
    settings = {"NCCL_COMM_BLOCKING": "0", "TORCH_NCCL_USE_COMM_NONBLOCKING": "1"}
    with cuda_torch_lab("pair", {"env": settings}) as lab:
        status, report = in_lab(lab, "cluster", *TORCH, timeout=300)
    assert (status, steps(report)) == (0, [EVERY_STEP_OK] * 2)


def test_bench_takes_every_measurement_in_the_groups_that_a_ring_allows():
    """The lab moves data through files, so only the shape of the result means anything."""
    with cuda_torch_lab("ring4-sar-ring") as lab:
        report = in_lab(lab, "bench", *TORCH, "--memory", "2M", timeout=600)[1]
        assert leftovers(lab) == {}
    measured = report["bench"]
    assert (report["runner"], [len(curve["ranks"]) for curve in measured["curves"]]) == ("torch", [4, 2])
    assert (len(measured["hops"]), len(measured["barrier"]["ranks"]), report["differences"]) == (8, 4, [])
