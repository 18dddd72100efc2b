"""`inspect cluster` and `inspect env` on hosts with several GPUs, against the real NCCL."""

import json

import pytest

from inspector.facts import store
from tests.accuracy.held_out import QUICK_TO_FAIL
from tests.accuracy.records import letters, with_block
from tests.lab import Lab, clusters, load, truth
from tests.support.command import found, in_lab, in_process

pytestmark = pytest.mark.lab
RAILS = range(4)
NVLS_BOARDS = {
    "profile": "hgx-4",
    "env": {"NCCL_SOCKET_IFNAME": "eno1", "NCCL_CROSS_NIC": "0"},
    "links": [[f"host-0:{rail}", f"host-1:{rail}"] for rail in RAILS],
    "hosts": {
        f"host-{at}": {"addresses": {f"mlx5_{rail}": f"10.{rail}.0.{at + 1}/24" for rail in RAILS}} for at in range(2)
    },
}


def test_the_live_run_reaches_nvls_and_its_graph_outlives_redaction(tmp_path):
    saved = tmp_path / "run.json"
    with Lab(NVLS_BOARDS) as lab:
        status, report = in_lab(lab, "cluster", "--redact", "--save", saved)
    run = store.load(saved)
    assert (status, letters(report["operations"])) == (0, "cccccc")
    assert any("Connected NVLS tree" in line for line in run.live.ranks[0].log)
    assert all(graph.islands for host in run.snapshot.hosts for graph in host.graphs)

    def what_if(setting):
        return letters(json.loads(in_process("cluster", saved, "--env", setting, "--json").stdout)["operations"])

    assert (what_if("NCCL_ALGO=Tree")[0], what_if("NCCL_CROSS_NIC=1")[0]) == ("c", "d")


def test_a_topology_file_that_one_host_lacks_is_the_cause():
    with Lab(load(clusters.generate(1214), QUICK_TO_FAIL)) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, found(report)) == (1, {"topology-file": ["host-0"]})


@pytest.mark.parametrize(
    "seed",
    [1010, 1175, pytest.param(1271, marks=pytest.mark.slow)],
    ids=["a silent port", "the first block fails in init", "swapped rails"],
)
def test_the_block_works_where_the_present_settings_do_not(seed):
    scenario = clusters.generate(seed)
    with Lab(load(scenario, QUICK_TO_FAIL)) as lab:
        status, block = in_lab(lab, "env")
    assert status == 0 and truth.observe(scenario)["operations"]["all_reduce"] == "fails"
    assert letters(truth.observe(with_block(scenario, block))["operations"]) == "cccccc"


def test_present_settings_that_work_are_kept_where_the_defaults_would_need_an_upgrade():
    scenario = clusters.generate(8121)
    scenario["hosts"]["host-1"]["profile"] = {"gpus": scenario["profile"]["gpus"][1:]}
    with Lab(load(scenario, QUICK_TO_FAIL)) as lab:
        status, block = in_lab(lab, "env")
    assert (status, block["needs_upgrade"]) == (0, False) and "NCCL_IB_HCA" not in block["unset"]
    assert letters(truth.observe(with_block(scenario, block))["operations"]) == "cccccc"


def test_env_says_that_a_busy_host_kept_it_from_finding_out():
    with Lab(load("switch4", {"declining_plugin": True, "hosts": {"host-0": {"gpu_busy": True}}})) as lab:
        result = lab.inspect("env", lab.hosts_yaml, "--markdown")
    assert "gpu-busy" in result.stdout and "--force" in result.stdout and result.returncode == 3


def test_unlike_graphs_on_rails_are_not_laid_to_a_missing_cable():
    scenario = clusters.generate(8108)
    scenario["hosts"]["host-0"]["profile"] = {"gpu": {"nvlinks": 0}}
    with Lab(load(scenario, QUICK_TO_FAIL)) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, list(found(report))) == (1, ["hca-selection"])
