"""Net plugins: which one runs, and what is still said under it."""

import pytest

from inspector.facts.graph import Graph
from inspector.facts.snapshot import Plugin
from inspector.model.nccl.graphs import relevant
from inspector.model.nccl.settings import Settings
from tests.accuracy.records import letters
from tests.support import facts

HPCX_PARAMETERS = ["NCCL_IBEXT_DISABLE", "NCCL_IB_ROCE_VERSION_NUM", "NCCL_IB_OF_THIS_BUILD"]
HPCX = Plugin("libnccl-net.so", "/opt/hpcx/libnccl-net.so", [9, 10, 11], "NCCL RDMA Plugin v11", HPCX_PARAMETERS)
OTHER = facts.DECLINING_PLUGIN


def report(source, plugin, logged=None, **env):
    snapshot = facts.snapshot(source, {"env": env})
    for host in snapshot.hosts:
        host.known.plugins = [plugin]
        host.graphs = [Graph(relevant(Settings.of(host)), logged)] if logged else []
    return facts.report(snapshot)


@pytest.mark.parametrize(
    ("plugin", "logged", "env", "expected"),
    [
        (OTHER, None, {}, "dddddd"),
        (OTHER, "Declining", {}, "dddddd"),
        (OTHER, "IB", {}, "cccccc"),
        (HPCX, None, {}, "ffffff"),  # it has no subnet-aware routing
        (HPCX, "IBext_v11", {}, "ffffff"),
        (HPCX, "NCCL RDMA Plugin v11", {}, "ffffff"),
        (HPCX, "IB", {}, "cccccc"),
        (HPCX, None, {"NCCL_IBEXT_DISABLE": "1"}, "cccccc"),
        (HPCX, None, {"NCCL_PLUGIN_P2P": "ucx"}, "dddddd"),
        (HPCX, "NCCL RDMA Plugin v11", {"NCCL_PLUGIN_P2P": "ucx"}, "dddddd"),
    ],
)
def test_a_triangle_that_needs_routing(plugin, logged, env, expected):
    assert letters(report("ring3-sar", plugin, logged, **env).operations) == expected


def test_hpcx_behind_a_switch_is_ready_and_takes_no_notice_of_nccls_own_switch():
    assert report("switch4", HPCX).verdict == "ready"
    assert letters(report("switch4", HPCX, NCCL_IB_DISABLE="1").operations) == "cccccc"


@pytest.mark.parametrize("plugin", [HPCX, OTHER], ids=["HPC-X", "another"])
@pytest.mark.parametrize(
    ("env", "code"), [({"NCCL_IB_HCA": "mlx5"}, "hca-selection"), ({"NCCL_IB_GID_INDEX": "9"}, "gid-index")]
)
def test_faults_are_still_named_under_a_plugin(plugin, env, code):
    result = report("switch4", plugin, **env)
    assert result.verdict != "ready" and facts.finding(result, code).hosts == result.hosts


def test_a_setting_in_the_plugins_own_file_is_not_unknown():
    def unknown(plugin):
        return [one for one in report("switch4", plugin, NCCL_IB_OF_THIS_BUILD="1").findings if "unknown" in one.code]

    assert unknown(OTHER) and not unknown(HPCX)
