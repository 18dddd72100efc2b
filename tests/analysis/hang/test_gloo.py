"""Real dumps of real torch jobs, in which rank 2 of four strays."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.lab

PROGRAMS = Path(sys.executable).parent
FAULTS = {
    "absent": ("never-arrived", 4),
    "no-dump": ("never-arrived", 4),
    "wrapped": ("never-arrived", 4),
    "subgroup": ("never-arrived", 4),
    "exit": ("never-arrived", 4),
    "receive": ("never-arrived", 4),
    "break": ("left-early", 4),
    "extra": ("extra-iteration", 6),
    "operation": ("other-operation", 4),
    "shape": ("other-shape", 4),
    "dtype": ("other-dtype", 4),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    command = [sys.executable, Path(__file__).with_name("gloo_job.py"), folder, "4", "2", "none", *FAULTS]
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=240)
    return folder


def hang(folder):
    result = subprocess.run([PROGRAMS / "inspect", "hang", folder, "--json"], capture_output=True, text=True)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_planted_rank_is_named(jobs, fault):
    status, report = hang(jobs / fault)
    assert (status, [(finding["code"], finding["ranks"]) for finding in report["findings"]]) == (
        1,
        [("rank-diverged", [2])],
    )
    assert (report["kind"], report["first_divergent"]["sequence"]) == FAULTS[fault]
    assert report["last_completed"]["sequence"] == FAULTS[fault][1] - 1
    assert ("gloo_job.py:" in report["findings"][0]["evidence"][0]) == (fault == "operation")


def test_a_sound_job_is_ready(jobs):
    status, report = hang(jobs / "none")
    assert (status, report["findings"]) == (0, [])


@pytest.mark.slow
def test_torchfrtrace_names_the_same_absent_rank(jobs, tmp_path):
    """It reads only pickles, and needs the group's name that Gloo leaves out."""
    for path in (jobs / "absent").glob("trace_*"):
        data = path.read_bytes()
        dump = json.loads(data) if data.startswith(b"{") else pickle.loads(data)
        dump["pg_config"] = {"0": dump["pg_config"][""] | {"name": "0", "desc": "default_pg"}}
        (tmp_path / path.name).write_bytes(pickle.dumps(dump))
    result = subprocess.run([PROGRAMS / "torchfrtrace", tmp_path, "-p", "trace_"], capture_output=True, text=True)
    assert "missing ranks: {2}" in result.stdout + result.stderr
    assert hang(tmp_path)[1]["findings"][0]["ranks"] == [2]
