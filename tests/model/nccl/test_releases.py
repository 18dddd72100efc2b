"""Each rule that NCCL changed, in the last release before the change and in the first after it."""

import json
from pathlib import Path

import pytest

from inspector.checks.context import Context
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from inspector.facts.snapshot import ConfFile, Interface, Plugin, Route
from inspector.inputs.inventory import Variable
from inspector.model.nccl import agreement, bootstrap, comm_id, fusion, releases
from inspector.model.nccl.setting_names import FIRST_RELEASE
from inspector.model.nccl.settings import Settings
from inspector.report.build import build
from inspector.versions import numbers
from tests.support import facts

WHEELS = {
    version
    for versions in json.loads(Path(facts.__file__).with_name("parameters.json").read_text())
    for version in versions.split()
}


def cluster(version, source="pair", **env):
    """A scenario whose hosts have that release. A setting is given without its NCCL_, and None removes it."""
    snapshot = facts.snapshot(source, {"env": {f"NCCL_{name}": value for name, value in env.items()}})
    for host in snapshot.hosts:
        host.library.version = version
        host.library.parameters = [name for name, since in FIRST_RELEASE.items() if since <= numbers(version)]
    return snapshot


def predict(snapshot):
    return Context(Run(snapshot)).prediction


def node(version, source="pair", **env):
    return predict(cluster(version, source, **env)).known[0]


def settings(version, **env):
    return Settings.read([], {f"NCCL_{name}": value for name, value in env.items()}).read_by(numbers(version), ())


def with_interface(snapshot, name, running, subnet="10.9.0"):
    """Gives each host an addressed interface that comes before the management one."""
    for number, host in enumerate(snapshot.hosts, 1):
        host.network.interfaces.insert(1, Interface(name, 1500, [f"{subnet}.{number}/24"], running=running))
        host.network.routes.append(Route(f"{subnet}.0/24", name))
    return snapshot


def assert_block_mends(snapshot):
    mended = Context(Run(snapshot)).block.apply(snapshot)
    assert predict(mended).operations["all_reduce"] == "connects"


@pytest.mark.parametrize(
    ("version", "interface", "outcome"), [("2.27.7", "ib0", "fails"), ("2.28.3", "enP7s7", "connects")]
)
def test_an_interface_without_carrier_is_passed_over_from_2_28_3(version, interface, outcome):
    prediction = predict(with_interface(cluster(version, SOCKET_IFNAME=None), "ib0", running=False))
    assert (prediction.listeners["host-0"].interface, prediction.operations["all_reduce"]) == (interface, outcome)


def test_an_interface_without_carrier_is_named_and_steered_around():
    snapshot = with_interface(cluster("2.27.7", SOCKET_IFNAME=None), "ib0", running=False)
    report = facts.report(snapshot)
    finding = facts.finding(report, "bootstrap-interface")
    assert report.verdict == "not-ready"
    assert "ib0" in finding.message and "no carrier" in finding.message and "2.28.3" in finding.message
    assert "NCCL_SOCKET_IFNAME=enP7s7" in finding.fix
    assert_block_mends(snapshot)


@pytest.mark.parametrize(("version", "value"), [("2.27.7", "=enP7s7"), ("2.28.3", "enP7s7")])
def test_a_suggested_name_is_no_prefix_of_one_that_the_release_would_take(version, value):
    host = with_interface(cluster(version), "enP7s7d1", running=False).hosts[0]
    assert bootstrap.exact_name(host, "enP7s7") == value


@pytest.mark.parametrize(("version", "interface"), [("2.27.7", "virbr0"), ("2.28.3", "enP7s7")])
def test_virbr_comes_last_from_2_28_3(version, interface):
    snapshot = with_interface(cluster(version, SOCKET_IFNAME=None), "virbr0", running=True)
    assert predict(snapshot).listeners["host-0"].interface == interface


@pytest.mark.parametrize(
    ("version", "interface"), [("2.28.9", "enP7s7"), ("2.29.2", "lo"), ("2.29.7", "lo"), ("2.30.3", "enP7s7")]
)
def test_2_29_takes_an_address_outside_the_subnet_of_comm_id(version, interface):
    snapshot = cluster(version, COMM_ID="192.0.2.1:29000")
    report = facts.report(snapshot)
    assert predict(snapshot).listeners["host-1"].interface == interface
    assert facts.codes(report) == (["bootstrap-interface"] if interface == "lo" else [])
    assert_block_mends(snapshot)


def test_comm_id_takes_an_interface_without_carrier_in_every_release():
    prediction = predict(with_interface(cluster("2.32.7", COMM_ID="10.9.0.1:29000"), "eth9", running=False))
    assert (prediction.listeners["host-1"].interface, prediction.bootstraps) == ("eth9", False)


@pytest.mark.parametrize(("version", "bootstraps"), [("2.27.7", False), ("2.28.3", True)])
def test_comm_id_does_not_keep_the_transport_off_a_dead_ib0(version, bootstraps):
    snapshot = cluster(version, COMM_ID="192.0.2.1:29000", SOCKET_IFNAME=None)
    assert predict(with_interface(snapshot, "ib0", running=False)).bootstraps == bootstraps


@pytest.mark.parametrize(("version", "port"), [("2.30.4", 0), ("2.30.7", None)])
def test_an_empty_port_of_comm_id(version, port):
    assert comm_id.read(settings(version, COMM_ID="192.0.2.1:")).port == port


@pytest.mark.parametrize("value", ["rocep1s0f1::0", "rocep1s0f1:", "rocep1s0f1:::1"])
@pytest.mark.parametrize(("version", "transport"), [("2.18.1", "Socket"), ("2.30.4", "Socket"), ("2.30.7", "IB")])
def test_an_empty_port_is_port_0_before_2_30_7(value, version, transport):
    assert node(version, IB_HCA=value).transport == transport


@pytest.mark.parametrize(("version", "most"), [("2.18.3", 16), ("2.18.5", 32)])
def test_entries_beyond_the_most_devices_are_not_read(version, most):
    def transport(others):
        return node(version, IB_HCA="absent," * others + "rocep1s0f1").transport

    assert (transport(most - 1), transport(most)) == ("IB", "Socket")


@pytest.mark.parametrize(("others", "found"), [(15, True), (16, False)])
def test_only_sixteen_interface_names_are_read(others, found):
    assert predict(cluster("2.30.7", SOCKET_IFNAME="absent," * others + "enP7s7")).bootstraps == found


@pytest.mark.parametrize(
    ("version", "value", "gpus", "modelled"),
    [
        ("2.30.4", "rocep1s0f1:1:0:1", 2, True),
        ("2.30.7", "rocep1s0f1:1:0:1", 1, True),
        ("2.30.7", "rocep1s0f1:1:0", 2, False),
        ("2.30.7", "rocep1s0f1:1::1", 2, False),
        ("2.30.7", "rocep1s0f1:1:0:16384", 1, False),
    ],
)
def test_rails_and_planes_count_from_2_30_7(version, value, gpus, modelled):
    snapshot = cluster(version, IB_HCA=value)
    snapshot.hosts[0].gpus[:] = snapshot.hosts[0].gpus * gpus
    assert (predict(snapshot).known[0].unmodelled == []) == modelled


@pytest.mark.parametrize(
    ("version", "most"), [("2.19.4", 1), ("2.20.3", 2), ("2.24.3", 4), ("2.29.7", 4), ("2.30.3", 8)]
)
def test_how_many_ports_are_fused(version, most):
    assert fusion.most_fused(settings(version), []) == most


@pytest.mark.parametrize(
    ("version", "fuses"), [("2.21.5", True), ("2.22.3", False), ("2.23.4", False), ("2.24.3", True)]
)
def test_a_lone_port_turns_fusion_off_in_2_22_and_2_23(version, fuses):
    assert any(nic.fused for nic in node(version, "pair-two-cables").nics)
    assert any(nic.fused for nic in node(version, "pair-two-cables", IB_HCA="^roceP2p1s0f1").nics) == fuses


@pytest.mark.parametrize(("version", "fuses"), [("2.23.4", True), ("2.24.3", False)])
def test_the_merge_level_counts_from_2_24(version, fuses):
    assert any(nic.fused for nic in node(version, "pair-two-cables", NET_MERGE_LEVEL="LOC").nics) == fuses


@pytest.mark.parametrize(
    ("name", "before", "since"),
    [
        ("OOB_NET_ENABLE", "2.22.3", "2.23.4"),
        ("NET_FORCE_MERGE", "2.23.4", "2.24.3"),
        ("NETDEVS_POLICY", "2.27.7", "2.28.3"),
        ("NET_MERGE_POLICY", "2.30.4", "2.30.7"),
        ("IB_RAIL_POLICY", "2.31.2", "2.32.3"),
    ],
)
def test_a_setting_has_no_effect_before_its_release(name, before, since):
    assert (node(before, **{name: "1"}).unmodelled, len(node(since, **{name: "1"}).unmodelled)) == ([], 1)


def test_a_backported_setting_has_its_effect():
    snapshot = cluster("2.27.7", NETDEVS_POLICY="ALL")
    snapshot.hosts[0].library.parameters.append("NCCL_NETDEVS_POLICY")
    assert [len(node.unmodelled) for node in predict(snapshot).known] == [1, 0]


@pytest.mark.parametrize(
    ("version", "name", "value", "differs"),
    [
        ("2.21.5", "NCCL_RUNTIME_CONNECT", "0", False),
        ("2.22.3", "NCCL_RUNTIME_CONNECT", "0", True),
        ("2.19.4", "NCCL_IB_SPLIT_DATA_ON_QPS", "0", True),
        ("2.20.3", "NCCL_IB_SPLIT_DATA_ON_QPS", "0", False),
        ("2.24.3", "NCCL_MAX_P2P_NCHANNELS", "32", False),
        ("2.25.1", "NCCL_MAX_P2P_NCHANNELS", "32", True),
        ("2.19.4", "NCCL_NCHANNELS_PER_NET_PEER", "2", False),
        ("2.20.3", "NCCL_NCHANNELS_PER_NET_PEER", "2", True),
        ("2.23.4", "NCCL_ALGO", "", True),
        ("2.24.3", "NCCL_ALGO", "", False),
    ],
)
def test_one_hosts_setting_is_compared_with_the_releases_default(version, name, value, differs):
    snapshot = cluster(version)
    snapshot.hosts[0].env[name] = Variable(value, "a test")
    assert (name in agreement.disagreements(predict(snapshot).known)) == differs


@pytest.mark.parametrize(("version", "lazy"), [("2.21.5", False), ("2.22.3", True)])
def test_connections_wait_from_2_22(version, lazy):
    assert node(version, CUMEM_ENABLE="1").runtime_connect == lazy


@pytest.mark.parametrize(("version", "index"), [("2.20.5", 0), ("2.21.5", 3)])
def test_the_gid_is_searched_for_from_2_21(version, index):
    assert node(version).port_gids[0].index == index


@pytest.mark.parametrize(
    ("version", "refused"), [("2.20.5", False), ("2.21.5", True), ("2.22.3", True), ("2.23.4", False)]
)
def test_an_address_range_without_a_length_crashes_2_21_and_2_22(version, refused):
    assert bool(predict(cluster(version, IB_ADDR_RANGE="10.0.0.0")).refused) == refused
    assert not predict(cluster(version, IB_ADDR_RANGE="10.0.0.0/8")).refused


@pytest.mark.parametrize(
    ("version", "host", "value", "refused"),
    [("2.29.7", 0, "0", False), ("2.30.3", 0, "0", True), ("2.30.3", 0, "1", False), ("2.30.3", 1, "0", False)],
)
def test_rank_0_may_demand_equal_device_counts_from_2_30_3(version, host, value, refused):
    snapshot = cluster(version)
    snapshot.hosts[host].env[agreement.IGNORE_NET_MISMATCH] = Variable(value, "a test")
    assert not predict(snapshot).refused
    snapshot.hosts[1].env["NCCL_IB_HCA"] = Variable("rocep1s0f1", "a test")
    assert bool(predict(snapshot).refused) == refused


@pytest.mark.parametrize(
    ("version", "value", "plugin"),
    [
        ("2.20.5", None, "libnccl-net.so"),
        ("2.20.5", "ofi", "libnccl-net-ofi.so"),
        ("2.20.5", "/opt/net.so", None),
        ("2.20.5", "libnccl-net.so", None),
        ("2.21.5", "/opt/net.so", "/opt/net.so"),
        ("2.27.3", "/opt/net.so", None),
        ("2.27.3", "libnccl-net.so", "libnccl-net.so"),
        ("2.27.5", "/opt/net.so", "/opt/net.so"),
        ("2.26.6", "ofi,/opt/net.so", None),
        ("2.27.3", "ofi,/opt/net.so", "libnccl-net-ofi.so"),
        ("2.26.6", "", "libnccl-net.so"),
        ("2.27.3", "", None),
    ],
)
def test_which_file_the_plugin_setting_names(version, value, plugin):
    snapshot = cluster(version, NET_PLUGIN=value)
    snapshot.hosts[0].known.plugins = [
        Plugin("libnccl-net.so", "libnccl-net.so"),
        Plugin("ofi", "libnccl-net-ofi.so"),
        Plugin("/opt/net.so", "/opt/net.so"),
    ]
    assert predict(snapshot).known[0].plugin == plugin


@pytest.mark.parametrize(
    ("version", "env", "all_reduce", "broadcast"),
    [
        ("2.18.6", {"ALGO": "rnig"}, "fails", "connects"),
        ("2.19.1", {"ALGO": "rnig"}, "connects", "connects"),
        ("2.24.3", {"ALGO": "rnig"}, "fails", "fails"),
        ("2.23.4", {"ALGO": "tree"}, "connects", "connects"),
        ("2.24.3", {"ALGO": "tree"}, "connects", "fails"),
        ("2.18.6", {"PROTO": "smiple"}, "fails", "fails"),
        ("2.21.5", {"PROTO": "smiple"}, "connects", "connects"),
        ("2.22.3", {"PROTO": "smiple"}, "fails", "fails"),
        ("2.23.4", {"PROTO": ""}, "fails", "fails"),
        ("2.24.3", {"PROTO": ""}, "connects", "connects"),
    ],
)
def test_lists_that_leave_a_collective_nothing(version, env, all_reduce, broadcast):
    snapshot = cluster(version, IB_GID_INDEX="3", **env)
    operations = predict(snapshot).operations
    assert (operations["all_reduce"], operations["broadcast"]) == (all_reduce, broadcast)
    assert_block_mends(snapshot)


@pytest.mark.parametrize(("version", "value"), [("2.23.4", "^"), ("2.24.3", "")])
def test_the_block_overrules_a_file_with_a_value_that_the_release_takes_for_none(version, value):
    snapshot = cluster(version)
    snapshot.hosts[0].known.conf_files = [ConfFile("/etc/nccl.conf", {"NCCL_PROTO": "LL"})]
    assert Context(Run(snapshot)).block.edits("host-0")["NCCL_PROTO"] == value
    assert_block_mends(snapshot)


@pytest.mark.parametrize(
    ("version", "known"), [("2.17.1", False), ("2.18.1", True), ("2.32.7", True), ("2.32.8", False), ("3.0.1", False)]
)
def test_an_unknown_release_is_ready_only_after_a_live_run(version, known):
    snapshot = cluster(version, IB_GID_INDEX="3")
    report = facts.report(snapshot)
    assert report.verdict == ("ready" if known else "unknown")
    assert ("nccl-release-unknown" in facts.codes(report, "info")) != known

    log = [f"host:1:1 [0] NCCL INFO {text}" for text in (f"NCCL version {version}+cuda13.0", "Using network IB")]
    ranks = [
        RankRun(host=host.name, rank=rank, gpu=0, steps=dict.fromkeys(STEPS, "ok"), log=log)
        for rank, host in enumerate(snapshot.hosts)
    ]
    report = build(Context(Run(snapshot, live=LiveRun(ranks))))
    assert report.verdict == "ready"
    assert ("nccl-release-unknown" in facts.codes(report, "info")) != known


def test_the_newest_known_release_is_the_newest_wheel_that_was_read():
    assert max(map(numbers, WHEELS)) == releases.NEWEST_KNOWN


@pytest.mark.parametrize("version", sorted(WHEELS))
def test_a_wheel_has_the_settings_of_its_release_and_none_of_a_later_one(version):
    since = {name: FIRST_RELEASE[name] for name in facts.parameters(version) if name in FIRST_RELEASE}
    assert max(since.values()) <= numbers(version)
    assert {name for name, release in FIRST_RELEASE.items() if release == numbers(version)} <= since.keys()
