"""What the real PyTorch prints when a job fails before or beside NCCL."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from inspector.analysis.logs.scan import scan
from tests.support.constructed_dumps import blame, report
from tests.support.judging import judge_logs

pytestmark = pytest.mark.lab

FAULTS = {
    "crash": ("step-failed", [1], "outside NCCL, on rank 1"),
    "mismatch": ("rank-diverged", [], "different calls"),
    "not-joined": ("step-timeout", [], "never joined"),
    "no-store": ("bootstrap-interface", [], "could not reach"),
    "port-taken": ("step-failed", [], "in use"),
    "no-interface": ("gloo-interface", [], "no address"),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    command = [sys.executable, Path(__file__).with_name("torch_job.py"), folder, *FAULTS]
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=240)
    return folder


@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_cause(jobs, fault):
    (finding,) = judge_logs(scan([jobs / fault])).findings
    code, ranks, words = FAULTS[fault]
    assert (finding.code, finding.ranks) == (code, ranks)
    assert words in finding.message


def test_hang_names_the_rank_from_the_fingerprints(jobs):
    result = report(jobs / "mismatch")
    assert (blame(result), result.first_divergent.sequence) == (("other-shape", [1]), 2)
