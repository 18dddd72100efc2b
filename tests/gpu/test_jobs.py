"""Real torchrun jobs over NCCL: what they leave behind, and questions to one that is up."""

import pytest

from tests.collect.transports.ssh.rig import free_port
from tests.gpu import jobs
from tests.gpu.answers import JOB_ANSWERS, check_job
from tests.gpu.machine import OVER_SOCKETS
from tests.support.command import found, only

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.fixture(scope="module")
def ended_jobs(servers, tmp_path_factory):
    """The jobs run side by side, because most of their time is spent waiting for the watchdog."""
    folder = tmp_path_factory.mktemp("jobs", numbered=False)
    started = [jobs.start(fault, folder / fault) for fault in {answer.fault for answer in JOB_ANSWERS}]
    try:
        for torchrun in started:
            torchrun.wait(120)
    finally:
        for torchrun in started:
            jobs.stop(torchrun)
    return folder


@pytest.mark.parametrize("answer", JOB_ANSWERS, ids=str)
def test_the_planted_fault_is_named(ended_jobs, answer):
    check_job(ended_jobs, answer)


def test_a_running_job_is_read_and_left_alone(cluster, gpu, tmp_path):
    ras = {"NCCL_RAS_ADDR": f"127.0.0.1:{free_port()}", "NCCL_RAS_ENABLE": "1"}
    cluster.describe(1, OVER_SOCKETS | ras)
    with jobs.running("endless", tmp_path / "job", ras):
        busy_status, busy = cluster.run_and_save("cluster")
        _, loaded = cluster.run("verify", "--running", "torch_job.py")
        hang_status, _ = cluster.run("hang")
    assert (busy_status, busy["live_run"], only(busy, "gpu-busy")["hosts"]) == (3, "not-done", ["host-0"])
    assert len(loaded["processes"]) >= jobs.RANKS
    assert loaded["nccl_versions"] == [gpu.torch["nccl"]]
    assert hang_status == 0


def test_ras_names_the_rank_that_a_stuck_job_waits_for(cluster, tmp_path):
    ras = {"NCCL_RAS_ADDR": f"127.0.0.1:{free_port()}", "NCCL_RAS_ENABLE": "1"}
    cluster.describe(1, OVER_SOCKETS | ras)
    with jobs.running("stuck", tmp_path / "job", ras):
        status, report = cluster.run("hang")
    assert (status, list(found(report)), report["kind"]) == (1, ["rank-diverged"], "never-arrived")
    assert only(report, "rank-diverged")["ranks"] == [1]
