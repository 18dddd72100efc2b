"""What goes into a block."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inspector.checks.context import Context
from inspector.facts.run import Run
from inspector.facts.snapshot import ConfFile, Plugin
from inspector.model.nccl.block import generate
from inspector.report.build import build
from inspector.report.environment import as_data, with_block
from tests.lab import fabrics
from tests.support import facts

ROUTING, RING = {"NCCL_IB_SUBNET_AWARE_ROUTING": "1"}, {"NCCL_ALGO": "Ring"}
# What no setting can mend.
HARDWARE = {"port-down", "port-unaddressed", "subnet-overlap", "subnet-routing-unsupported", "half-bandwidth"}


def block(source, *overlays, engine=None):
    case = Context(Run(facts.snapshot(source, *overlays) if isinstance(source, str) else source))
    return as_data(generate(case.model, case.topology, engine))


@pytest.mark.parametrize(
    ("source", "overlay", "common", "unset"),
    [
        ("pair", {}, {}, []),
        ("switch4", {"env": {"NCCL_IB_TC": "106", "NCCL_IB_TIMEOUT": "22", "NCCL_IB_HCA": "roce"}}, {}, []),
        ("ring3", {}, ROUTING, []),
        ("ring4", {}, ROUTING | RING, []),
        ("ring4-sar-ring", {}, ROUTING | RING, []),
        ("ring4-sar-ring-merge0", {}, ROUTING | RING, []),
        ("ring4-like-merge0", {}, ROUTING | RING, ["NCCL_IB_MERGE_NICS"]),
        ("ring4-sar-ring-cumem0", {}, ROUTING | RING, ["NCCL_CUMEM_ENABLE"]),
        ("ring4-sar-ring-hca-domain0", {}, ROUTING | RING, ["NCCL_IB_HCA"]),
        ("ring4-slash30", {}, ROUTING | RING | {"NCCL_IB_SUBNET_PREFIX_LEN": "30"}, []),
        ("ring4-domain0-addresses", {}, ROUTING | RING | {"NCCL_IB_HCA": "=rocep1s0f0,rocep1s0f1"}, []),
        ("pair-two-cables-crossed", {}, ROUTING | {"NCCL_IB_MERGE_NICS": "0"}, []),
        ("pair", {"env": {"NCCL_IB_GID_INDEX": "3"}}, {}, ["NCCL_IB_GID_INDEX"]),
        (
            "pair",
            {"env": {"NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "eth0"}},
            {"NCCL_SOCKET_IFNAME": "enP7s7"},
            ["NCCL_IB_DISABLE"],
        ),
        ("ring3", {"env": {"NCCL_IB_SUBNET_AWARE_ROUTING": "true", "NCCL_ALGOS": "Ring"}}, ROUTING, ["NCCL_ALGOS"]),
    ],
)
def test_the_block_is_the_smallest_that_works(source, overlay, common, unset):
    result = block(source, overlay)
    assert (result["common"], result["unset"], any(result["hosts"].values())) == (common, unset, False)


def test_the_order_follows_the_cables():
    assert block("ring4-sar-ring-misordered")["order"] == ["host-0", "host-1", "host-2", "host-3"]


def test_what_differs_by_host_is_kept_apart():
    result = block("pair-two-cables-crossed", {"nccl": "2.28.9"})
    assert result["hosts"] == {
        "host-0": {"NCCL_IB_HCA": "=rocep1s0f0,roceP2p1s0f0"},
        "host-1": {"NCCL_IB_HCA": "=rocep1s0f1,roceP2p1s0f1"},
    }
    assert (result["common"], result["needs_upgrade"]) == ({}, False)


def test_a_setting_in_a_conf_file_is_overruled_since_unsetting_would_not_reach_it():
    snapshot = facts.snapshot("ring4-like")
    snapshot.hosts[1].known.conf_files = [ConfFile("/etc/nccl.conf", {"NCCL_IB_MERGE_NICS": "0"})]
    case = Context(Run(snapshot))
    assert as_data(case.block)["hosts"]["host-1"] == {"NCCL_IB_MERGE_NICS": "1"}
    assert (build(case).verdict, build(with_block(case, case.block)).verdict) == ("not-ready", "ready")


def test_a_bootstrap_interface_is_named_where_the_default_is_a_cable():
    snapshot = facts.snapshot("ring3-sar", {"env": {"NCCL_SOCKET_IFNAME": None}})
    for host in snapshot.hosts:
        host.network.interfaces.reverse()
    assert block(snapshot)["common"] == ROUTING | {"NCCL_SOCKET_IFNAME": "enP7s7"}


@pytest.mark.parametrize(("source", "off"), [("ring3", True), ("switch4", False)])
def test_a_plugin_is_turned_off_only_on_direct_cables(source, off):
    snapshot = facts.snapshot(source)
    for host in snapshot.hosts:
        host.known.plugins = [Plugin("libnccl-net.so", "libnccl-net.so")]
    assert (block(snapshot)["common"].get("NCCL_NET_PLUGIN") == "none") == off


@pytest.mark.parametrize(
    ("source", "engine", "names", "own"),
    [
        ("ring4", "sglang", {"GLOO_SOCKET_IFNAME", "NCCL_CUMEM_ENABLE"}, {"SGLANG_HOST_IP": "192.0.2.2"}),
        ("ring3", "sglang", {"GLOO_SOCKET_IFNAME"}, {"SGLANG_HOST_IP": "192.0.2.2"}),
        ("ring4", "vllm", {"GLOO_SOCKET_IFNAME"}, {"VLLM_HOST_IP": "192.0.2.2"}),
        ("pair", "torchrun", {"GLOO_SOCKET_IFNAME"}, {}),
        ("pair", "mpi", {"OMPI_MCA_btl_tcp_if_include"}, {}),
    ],
)
def test_an_engine_gets_what_it_needs(source, engine, names, own):
    result = block(source, engine=engine)
    assert result["common"].keys() - ROUTING - RING.keys() == names | {"NCCL_SOCKET_IFNAME"}
    assert result["hosts"]["host-1"] == own


def check_block_clears(seed, traced):
    case = Context(Run(facts.snapshot(fabrics.generate(seed), traced=traced)))
    before, after = build(case), build(with_block(case, case.block))
    old, new = (
        {finding.code for finding in report.findings if finding.severity != "info"} for report in (before, after)
    )
    assert new <= old and new <= HARDWARE
    assert after.verdict != "not-ready" or not with_block(case, case.block).may_work
    assert before.verdict != "ready" or after.verdict == "ready"


@settings(max_examples=25)
@example(122, True)
@example(296, False)
@example(393, True)
@given(st.integers(1000, 10**6), st.booleans())
def test_applying_the_block_clears_the_findings_and_raises_none(seed, traced):
    check_block_clears(seed, traced)


@pytest.mark.slow
@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("seed", range(400))
def test_the_same_on_many_fabrics(seed, traced):
    check_block_clears(seed, traced)
