"""Blocks against the real NCCL and the real Open MPI."""

import json

import pytest

from tests.lab import Lab, load
from tests.report.test_env_formats import COMMON, OWN, SHOW, rendered
from tests.support.command import in_lab

pytestmark = pytest.mark.lab


def test_verify_runs_nccl_with_the_block_in_place_of_the_present_settings():
    files = {"~/.bashrc": "export NCCL_CUMEM_ENABLE=0\n", "/etc/nccl.conf": "NCCL_IB_MERGE_NICS=0\n"}
    present = {"env": {"NCCL_IB_SUBNET_AWARE_ROUTING": None, "NCCL_IB_GID_INDEX": "1"}, "files": files}
    with Lab(load("ring4-like", present, {"ranks": ["host-0", "host-2", "host-1", "host-3"]})) as lab:
        result = lab.inspect("env", lab.hosts_yaml, "--verify", "--json")
    block = json.loads(result.stdout)
    assert result.returncode == 0 and "ran on 4 ranks, with correct results" in " ".join(result.stderr.split())
    assert block["order"] == ["host-0", "host-1", "host-2", "host-3"]
    assert (block["unset"], block["common"]["NCCL_IB_MERGE_NICS"]) == (["NCCL_CUMEM_ENABLE", "NCCL_IB_GID_INDEX"], "1")


def test_a_block_that_fails_its_run_is_not_printed():
    with Lab(load("pair", {"env": {"DOUBLE_CORRUPT": "all_reduce"}})) as lab:
        result = lab.inspect("env", lab.hosts_yaml, "--verify")
    assert (result.returncode, result.stdout) == (1, "") and "wrong-result" in result.stderr


def test_the_block_that_a_failed_inspection_prints_works_as_a_conf_file():
    with Lab("pair-two-cables-crossed") as lab:
        status, report = in_lab(lab, "cluster", "--no-run")
        text = lab.inspect("env", lab.hosts_yaml, "--format", "nccl.conf").stdout
        for host in lab.scenario.hosts:
            (lab.home(host.name) / ".nccl.conf").write_text(text)
        assert (status, in_lab(lab, "cluster")[0]) == (1, 0)
    assert all(f"\n{name}={value}\n" in text for name, value in report["environment"]["common"].items())


def test_open_mpi_gives_each_rank_its_hosts_values():
    show = "import os; print(os.environ['OMPI_COMM_WORLD_RANK'], end=' '); " + SHOW
    with Lab(load("pair", {"files": {"~/.bashrc": "export NCCL_OLD=1\n"}})) as lab:
        (lab.directory / "show.py").write_text(show)
        command = ["sh", "-c", rendered("mpirun"), "sh", "python3", lab.directory / "show.py"]
        result = lab.run(command, env={"OMPI_MCA_hwloc_base_binding_policy": "none"})
    seen = dict(line.split(" ", 1) for line in result.stdout.splitlines())
    assert [json.loads(seen[rank]) for rank in "01"] == [COMMON | own for own in OWN.values()], result.stderr
