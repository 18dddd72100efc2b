"""Hosts with two GPUs and two rails: the model against the real NCCL, and the command against the hosts."""

import json
import struct

import pytest

from inspector.checks.context import Context
from inspector.facts import store
from inspector.facts.run import Run
from tests.lab import Lab, load
from tests.lab.truth import observe
from tests.support import facts
from tests.support.command import found, in_lab

pytestmark = pytest.mark.lab
slow = pytest.mark.slow


def env(**values):
    return {"env": {f"NCCL_{name}": value for name, value in values.items()}}


PCIE, DEFAULT = {"profile": "hgx-pcie"}, env(CROSS_NIC=None)
RAIL_DOWN = {"links": [["host-0:0", "host-1:0"], ["host-0:1"]]}
APART = {"links": [[f"host-0:{port}", f"host-1:{port}"] for port in range(3)]}
THIRD = {
    "links": [[f"host-{host}:{port}" for host in range(3)] for port in range(2)],
    "hosts": {"host-2": {"addresses": {"mlx5_0": "10.0.0.3/24", "mlx5_2": "10.1.0.3/24"}}},
}
# The prediction's initials, for the four collectives, send and receive, and all-to-all.
CASES = {
    "kept-to-rails": ("cccccc", "hgx-rails"),
    "relayed-sends": ("ddddcc", "hgx-rails", DEFAULT),
    "no-relay": ("ddddff", "hgx-rails", DEFAULT, env(PXN_DISABLE=1)),
    "split-hosts": ("dddddd", "hgx-rails", PCIE),
    "whole-hosts": ("cccccc", "hgx-rails", PCIE, env(NET_DISABLE_INTRA=1)),
    "infiniband": ("cccccc", "hgx-infiniband"),
}
MORE = {
    "told-to-cross": ("ddddcc", "hgx-rails", env(CROSS_NIC=1)),
    "no-gpudirect": ("ddddff", "hgx-rails", DEFAULT, env(NET_GDR_LEVEL="LOC")),
    "no-gpudirect-kept": ("cccccc", "hgx-rails", env(NET_GDR_LEVEL="LOC")),
    "no-relay-kept": ("cccccc", "hgx-rails", env(PXN_DISABLE=1)),
    "no-p2p": ("dddddd", "hgx-rails", env(P2P_DISABLE=1)),
    "pcie": ("ddddff", "hgx-rails", PCIE, DEFAULT),
    "pcie-no-gpudirect": ("dddddd", "hgx-rails", PCIE, env(NET_GDR_LEVEL="LOC")),
    "pcie-routing": ("cccccc", "hgx-rails", PCIE, DEFAULT, env(IB_SUBNET_AWARE_ROUTING=1)),
    "pcie-storage": ("cccccc", "hgx-storage", PCIE, env(NET_DISABLE_INTRA=1)),
    "rail-down": ("dddddf", "hgx-rails", RAIL_DOWN),
    "rail-down-routing": ("cccccc", "hgx-rails", RAIL_DOWN, env(IB_SUBNET_AWARE_ROUTING=1)),
    "one-rail": ("cccccc", "hgx-rails", DEFAULT, env(IB_HCA="=mlx5_2")),
    "infiniband-apart": ("ddddff", "hgx-infiniband", APART, env(PXN_DISABLE=1)),
    "three-hosts": ("cccccc", "hgx-rails", THIRD),
}


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, "2.30.7") for name in CASES]
    + [pytest.param(name, "2.30.7", marks=slow) for name in MORE]
    + [pytest.param(name, version, marks=slow) for name in CASES for version in ("2.28.9", "2.32.7")],
)
def test_nccl_does_what_is_predicted(name, version):
    initials, *source = (CASES | MORE)[name]
    scenario = load(*source, {"nccl": version})
    predicted, real = Context(Run(facts.snapshot(scenario))).prediction.operations, observe(scenario)
    assert "".join(outcome[0] for outcome in predicted.values()) == initials
    for operation, outcome in predicted.items():
        assert outcome in ("depends", real["operations"][operation].replace("doubt", "fails")), real["causes"]


@slow
@pytest.mark.parametrize(
    ("version", "settings", "outcome"),
    [
        ("2.32.7", {"IB_PKEY_VALUE": "0x7fff", "IB_PKEY": 3}, "connects"),
        ("2.32.7", {"IB_PKEY_VALUE": "0x8001"}, "fails"),
        ("2.30.7", {"IB_PKEY_VALUE": "0x8001"}, "connects"),
        ("2.28.9", {"HOSTID": "one"}, "fails"),
    ],
)
def test_nccl_reads_the_partition_and_the_hostid_as_predicted(version, settings, outcome):
    scenario = load("hgx-infiniband", {"nccl": version}, env(**settings))
    predicted, real = Context(Run(facts.snapshot(scenario))).prediction.operations, observe(scenario)["operations"]
    assert set(predicted.values()) == {real[name] for name in predicted} == {outcome}


def test_unequal_gpu_counts_are_given_the_cause_that_was_predicted_and_its_fix_works():
    one_gpu = {"env": {"NCCL_CROSS_NIC": "2"}, "hosts": {"host-1": {"env": {"CUDA_VISIBLE_DEVICES": "0"}}}}
    with Lab(load("hgx-rails", one_gpu)) as lab:
        status, report = in_lab(lab, "cluster")
        mended, _ = in_lab(lab, "cluster", "-e", "NCCL_IB_SUBNET_AWARE_ROUTING=1")
    assert (status, found(report), mended) == (1, {"subnet-routing-off": ["host-0", "host-1"]}, 0)


def test_a_tenants_partition_is_read_from_the_hosts_and_named_in_the_block():
    with Lab("hgx-infiniband") as lab:
        for host in ("host-0", "host-1"):
            for table in lab.path(host, "/sys/devices").rglob("pkeys"):
                (table / "0").write_text("0x7fff\n")
                (table / "1").write_text("0x8001\n")
        status, report = in_lab(lab, "cluster", "--no-run", "--save", "run.json")
        block = Context(store.load(lab.directory / "run.json")).block
    assert (status, found(report)) == (1, {"ib-partition": ["host-0", "host-1"]})
    assert {line.name: line.value for line in block.common} == {"NCCL_IB_HCA": "=mlx5_0,mlx5_2", "NCCL_IB_PKEY": "1"}


def test_every_gpu_gets_a_rank_and_the_probe_reads_what_other_tests_construct():
    with Lab("hgx-infiniband") as lab:
        status, report = in_lab(lab, "cluster", "--save", "run.json")
        snapshot = store.load(lab.directory / "run.json").snapshot
    assert (status, report["live_run"], found(report)) == (0, "done", {})
    assert [rank["host"] for rank in report["ranks"]] == ["host-0", "host-0", "host-1", "host-1"]
    assert {result for rank in report["ranks"] for result in rank["steps"].values()} == {"ok"}
    for probed, made in zip(snapshot.hosts, facts.snapshot("hgx-infiniband").hosts, strict=True):
        assert (probed.devices, probed.known.peer_memory) == (made.devices, True)
        for field in ("bus_id", "pci_path", "numa_node", "integrated", "nvlinks", "nvswitch", "dma_buf"):
            assert [getattr(gpu, field) for gpu in probed.gpus] == [getattr(gpu, field) for gpu in made.gpus]


def test_crossed_rails_are_named_and_the_block_cures_them():
    with Lab(load("hgx-storage", PCIE, DEFAULT)) as lab:
        # A downstream port whose first extended capability is ACS, with both redirects on.
        space = bytes(0x100) + struct.pack("<IHH", 0x1000D, 0x1F, 0x1D)
        lab.path("host-1", "/sys/devices/pci0000:15/0000:15:00.0/0000:16:00.0/0000:17:00.0/config").write_bytes(space)
        status, report = in_lab(lab, "cluster", "--no-run")
        verified = lab.inspect("env", lab.hosts_yaml, "--verify", "--json")
    both = ["host-0", "host-1"]
    named = {finding["code"]: finding["hosts"] for finding in report["findings"]}
    assert (status, named) == (1, {"cross-rail": both, "hca-selection": both, "pcie-acs": ["host-1"]})
    assert verified.returncode == 0 and "ran on 4 ranks" in verified.stderr
    assert json.loads(verified.stdout)["common"] == {
        "NCCL_IB_HCA": "=mlx5_0,mlx5_2",
        "NCCL_CROSS_NIC": "0",
        "NCCL_NET_DISABLE_INTRA": "1",
    }
