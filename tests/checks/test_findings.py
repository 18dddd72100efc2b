"""Each cause gives one finding, on the hosts at fault; and its printed fix works."""

import re

import pytest

from inspector.facts.snapshot import ConfFile, Plugin, Unreached, Unreadable, Verbs
from inspector.inputs.inventory import Variable
from inspector.versions import Requirement, exactly
from tests.support import facts

ALL = "0123"


def raised(report):
    """Code, with a ? for a warning, to the last digits of the hosts."""
    return {
        finding.code + "?" * (finding.severity == "warning"): "".join(sorted(host[-1] for host in finding.hosts))
        for finding in report.findings
        if finding.severity != "info"
    }


def env(**values):
    return {"env": {f"NCCL_{name}": value for name, value in values.items()}}


def on(number, own):
    return {"hosts": {f"host-{number}": own}}


CASES = [
    ("pair", {}, {}),
    ("pair-two-cables", {"nccl": "2.28.9"}, {}),
    ("ring3-sar-eager", {}, {}),
    ("ring4-sar-ring-gid-gap", {}, {}),
    ("ring4-slash30-prefix30", {}, {}),
    ("switch4", {"nccl": "2.28.9"}, {}),
    ("ring3", {}, {"subnet-routing-off": "012"}),
    ("ring4", {}, {"subnet-routing-off": ALL, "no-cable": ALL}),
    ("ring4-ring", {"nccl": "2.28.9"}, {"subnet-routing-unsupported": ALL}),
    ("ring4-sar-ring", {"nccl": "2.30.4"}, {"subnet-routing-unsupported": ALL}),
    ("ring4-sar-ring-one-host-off", {}, {"subnet-routing-off": "2"}),
    ("ring4-sar-ring-one-host-merge0", {}, {"nic-fusion": "2"}),
    ("ring4-like-merge0", {}, {"nic-fusion": ALL}),
    ("pair-two-cables-crossed-sar", {}, {"nic-fusion": "01"}),
    ("pair-two-cables-crossed", {"nccl": "2.28.9"}, {"hca-selection": "01"}),
    ("ring4-slash30", {}, {"subnet-prefix-length": ALL}),
    ("ring4-sar-ring", env(IB_SUBNET_PREFIX_LEN="64"), {"subnet-prefix-length": ALL}),
    ("ring4-sar-pat", {}, {"no-cable": ALL}),
    ("ring4-sar-ring-cumem0", {}, {"eager-connect": ALL}),
    ("ring4-sar-ring", on(1, env(CUMEM_ENABLE="0")), {"eager-connect": "1"}),
    ("ring4-sar-ring-misordered", {}, {"rank-order": "12"}),
    ("ring4-sar-ring", {"ranks": ["host-0", "host-1", "host-2"]}, {"no-cable": "02"}),
    ("ring4-sar-ring-cable-out", {}, {"port-down": "03"}),
    ("pair", {"links": []}, {"port-down": "01"}),
    ("pair", on(0, {"addresses": {"rocep1s0f0": "10.5.0.1/24"}}), {"port-down?": "0"}),
    ("ring4-sar-ring-gid-gap-pinned", {}, {"gid-index": "3"}),
    ("ring4-sar-ring-gid-shift-pinned", {}, {"gid-index": "3"}),
    ("switch4-gid-gap-pinned", {}, {"gid-index": "3"}),
    ("ring4-sar-ring-hca-typo", {}, {"hca-selection": ALL}),
    ("ring4-sar-ring-hca-port0", {}, {"hca-selection": ALL}),
    ("switch4", on(2, env(IB_HCA="rocep1s0f1")), {"hca-selection": "2"}),
    ("ring4-sar-ring-hca-domain0", {}, {"half-bandwidth?": ALL}),
    ("pair", env(MAX_NCHANNELS="1"), {"half-bandwidth?": "01"}),
    ("ring4-subnet-per-cable", {}, {"half-bandwidth?": ALL, "subnet-overlap?": ALL}),
    ("pair-lopsided", {}, {"port-unaddressed": "1"}),
    ("pair-one-address", {}, {"port-unaddressed?": "01"}),
    ("ring4-domain0-addresses", {}, {"port-unaddressed": ALL}),
    ("switch4", on(3, {"addresses": {"rocep1s0f0": "10.0.0.1/24"}}), {"duplicate-address": "03"}),
    ("switch4", on(1, {"mtu": 9000}), {"mtu-mismatch": "1"}),
    ("pair", {"mtu": 9000} | on(1, {"mtu": 4200}), {"mtu-mismatch?": "01"}),
    ("ring4-sar-ring-mixed-new", {}, {"nccl-version-mismatch": "2"}),
    ("pair", on(1, {"nccl": "2.32.7"}), {"nccl-version-mismatch": "01"}),
    ("ring3-sar", env(SOCKET_IFNAME="enp1s0f0np0"), {"bootstrap-interface": "012"}),
    ("switch4", on(2, env(SOCKET_IFNAME="eth0")), {"bootstrap-interface": "2"}),
    ("switch4", on(2, env(SOCKET_IFNAME="lo")), {"bootstrap-interface": "2"}),
    ("pair", env(SOCKET_IFNAME="enp1s0f1np1"), {}),
    ("pair", env(IB_DISABLE="1"), {"socket-fallback?": "01"}),
    ("switch4", on(3, env(NET="Socket")), {"mixed-transports": "3"}),
    ("pair", env(NET=""), {"setting-invalid": "01"}),
    ("pair", env(ALGO="Rnig"), {"setting-invalid": "01"}),
    ("pair", env(ALGO="Tree"), {"setting-invalid": "01"}),
    ("switch4", on(0, env(ALGO="Ring")), {"setting-mismatch": "0"}),
    ("switch4", env(ALGO="Ring") | on(0, env(ALGO="ring")), {}),
    ("switch4", on(1, env(BUFFSIZE="8388608")), {"setting-mismatch": "1"}),
    ("pair", env(IB_GID_INDX="3"), {"setting-unknown?": "01"}),
    ("pair", {"nccl": "2.28.9"} | env(IB_SUBNET_AWARE_ROUTING="1"), {"setting-unknown?": "01"}),
    ("pair", env(VERSION="2.30.7", OFI_USE_IPV6_TCP="1", IB_TC="0x68", P2P_LEVEL="NVL", IB_DISABLE="false"), {}),
    ("ring3", env(IB_SUBNET_AWARE_ROUTING="true"), {"subnet-routing-off": "012", "setting-misread?": "012"}),
    ("pair", env(BUFFSIZE="4M"), {"setting-misread?": "01"}),
    ("pair", env(IB_QPS_PER_CONNECTION="0"), {"setting-invalid": "01"}),
    ("pair", env(IB_QPS_PER_CONNECTION="129"), {"setting-invalid": "01"}),
    ("pair", env(IB_QPS_PER_CONNECTION="4"), {}),
    ("ring4-sar-ring", on(1, {"mtu": 9000}), {"mtu-mismatch": "1"}),
]


@pytest.mark.parametrize(("source", "overlay", "expected"), CASES, ids=[f"{case[0]}-{list(case[2])}" for case in CASES])
def test_the_root_cause_is_named(source, overlay, expected):
    report = facts.report(source, overlay)
    assert raised(report) == expected
    assert len([finding for finding in report.findings if finding.severity != "info"]) == len(expected)
    assert report.verdict == ("not-ready" if any("?" not in code for code in expected) else "ready")


def follow(snapshot, fix):
    """Does what a fix says, as a reader would."""
    hosts = []
    for line in fix.splitlines():
        where = re.search(r"(?:Set this|Remove (\w+)) on (.*)", line)
        if where:
            hosts = [host for host in snapshot.hosts if "every host" in where[2] or host.name in where[2]]
        for host in hosts:
            if where and where[1]:
                del host.env[where[1]]
            elif setting := re.fullmatch(r"  (NCCL_\w+)=(.*)", line):
                host.env[setting[1]] = Variable(setting[2], "the fix")
        if order := re.fullmatch(r"  hosts: \[(.*)\]", line):
            snapshot.hosts.sort(key=lambda host: order[1].index(host.name))


@pytest.mark.parametrize(
    ("source", "overlay"),
    [
        ("ring4", {}),
        ("ring4-sar-eager", {"ranks": ["host-2", "host-0", "host-1", "host-3"]}),
        ("pair-two-cables-crossed", {}),
        ("pair-two-cables-crossed", {"nccl": "2.28.9"}),
        ("ring4-slash30", env(IB_MERGE_NICS="0", IB_GID_INDEX="1", SOCKET_IFNAME="enp1")),
        ("ring4-domain0-addresses", {}),
        ("ring4-sar-ring-hca-diagonal", {}),
    ],
)
def test_following_the_fixes_makes_it_ready(source, overlay):
    snapshot = facts.snapshot(source, overlay)
    for finding in facts.report(snapshot).findings:
        if finding.severity == "error":
            follow(snapshot, finding.fix)
    assert facts.report(snapshot).verdict == "ready"


def changed(source, numbers, **values):
    snapshot = facts.snapshot(source)
    for number in numbers:
        for name, value in values.items():
            setattr(snapshot.hosts[number].known, name, value)
    return snapshot


@pytest.mark.parametrize(
    ("source", "numbers", "values", "expected", "verdict"),
    [
        ("switch4", [1], {"devices": [], "verbs": Verbs([])}, {"no-rdma-device": "1"}, "not-ready"),
        ("pair", [0, 1], {"verbs": Verbs([]), "device_nodes": None}, {"no-rdma-device": "01"}, "not-ready"),
        ("pair", [0, 1], {"verbs": None}, {"no-verbs-library": "01"}, "not-ready"),
        ("switch4", [2], {"verbs": Verbs([])}, {"no-verbs-library": "2"}, "not-ready"),
        ("pair", [1], {"locked_memory": 65536}, {"memory-registration?": "1"}, "unknown"),
        ("pair", [1], {"locked_memory": 1 << 29}, {"memory-registration?": "1"}, "ready"),
        ("pair", [1], {"locked_memory": 65536, "may_exceed_lock_limit": True}, {}, "ready"),
        ("pair", [0], {"library": Unreadable("crashed")}, {"nccl-unloadable": "0"}, "not-ready"),
        ("ring3-sar", [0, 1, 2], {"plugins": [Plugin("libnccl-net.so", "x")]}, {"net-plugin?": "012"}, "unknown"),
        ("switch4", [0, 1, 2, 3], {"plugins": [Plugin("libnccl-net.so", "x")]}, {}, "unknown"),
        (
            "pair",
            [0],
            {"conf_files": [ConfFile("f", {"export NCCL_ALGO": "Ring"})]},
            {"setting-unknown?": "0"},
            "ready",
        ),
        *(
            ("ring4-sar-ring", [1], {name: Unreadable("denied")}, {}, "unknown")
            for name in ("devices", "network", "verbs", "cuda", "plugins")
        ),
        *(("ring4-sar-ring", [1], {name: None}, {}, "unknown") for name in ("cuda", "library")),
    ],
)
def test_facts_that_are_absent_or_unreadable(source, numbers, values, expected, verdict):
    report = facts.report(changed(source, numbers, **values))
    assert (raised(report), report.verdict) == (expected, verdict)
    assert bool(report.unknown) == (verdict == "unknown")


@pytest.mark.parametrize("lost", ["0", "13", ALL])
def test_hosts_that_were_not_reached_are_never_a_fault_and_never_pass(lost):
    snapshot = facts.snapshot("ring4-sar-ring")
    for digit in lost:
        snapshot.hosts[int(digit)].facts = Unreached("the connection was refused", "Start sshd on HOST.")
    report = facts.report(snapshot)
    assert (raised(report), report.verdict) == ({"host-unreachable?": lost}, "unknown")
    assert "connects" not in report.operations.values()


def test_cabled_ports_whose_addresses_no_setting_can_join():
    crossed = {"addresses": {"rocep1s0f1": "fd00:9::1/64", "roceP2p1s0f1": "fd00:8::1/64"}}
    snapshot = facts.snapshot("ring3-sar", on(1, crossed), traced=True)
    assert raised(facts.report(snapshot)) == {"address-plan": "01"}


def test_a_ring_build_on_only_some_hosts():
    snapshot = facts.snapshot("switch4")
    snapshot.hosts[3].library.parameters.append("NCCL_SKIP_TREE_CONNECT")
    assert raised(facts.report(snapshot)) == {"ring-build?": "3"}


def test_a_required_version():
    snapshot = facts.snapshot("pair")
    snapshot.hosts[0].require, snapshot.hosts[1].require = "2.30", ">=2.31"
    assert raised(facts.report(snapshot)) == {"nccl-version-required": "1"}


def test_all_to_all_on_a_ring_is_a_limit_unless_it_is_asked_for():
    assert facts.codes(facts.report("ring4-sar-ring"), "info") == ["no-cable"]
    assert raised(facts.report("ring4-sar-ring", operations=["all_to_all"])) == {"no-cable": ALL}


def test_the_nearest_real_name_is_offered():
    report = facts.report("pair", env(IB_SUBNET_AWARE_ROUTNG="1"))
    assert "NCCL_IB_SUBNET_AWARE_ROUTING" in facts.finding(report, "setting-unknown").fix


def test_a_library_that_cannot_choose_its_gid_is_given_each_hosts_index():
    snapshot = facts.snapshot("switch4-gid-gap-pinned", {"nccl": "2.28.9"})
    for host in snapshot.hosts:
        host.library.version = "2.20.5"
    assert facts.finding(facts.report(snapshot), "gid-index").fix == "Set this on host-3:\n  NCCL_IB_GID_INDEX=4"


def test_isolated_rails_with_several_gpus_need_cross_nic_off():
    snapshot = facts.snapshot("pair-two-cables", env(IB_MERGE_NICS="0"), {"nccl": "2.28.9"})
    for host in snapshot.hosts:
        host.gpus.append(host.gpus[0])
    report = facts.report(snapshot)
    assert (raised(report), report.verdict, len(report.ranks)) == ({"cross-rail?": "01"}, "unknown", 4)
    follow(snapshot, facts.finding(report, "cross-rail").fix)
    assert facts.report(snapshot).verdict == "ready"


@pytest.mark.parametrize(("rate", "expected"), [("25 Gb/sec (1X EDR)", {"slow-link?": "01"}), ("100 Gb/sec", {})])
def test_a_cable_that_is_slow_at_both_ends_is_named(rate, expected):
    snapshot = facts.snapshot("pair")
    for device in (device for host in snapshot.hosts for device in host.devices):
        device.ports[0].rate = rate
    assert raised(facts.report(snapshot)) == expected


def test_an_unknown_verdict_names_the_shared_host_id():
    report = facts.report("pair", env(HOSTID="x"))
    assert (report.verdict, raised(report)) == ("unknown", {"setting-invalid?": "01"})


@pytest.mark.parametrize("require", [None, ">=2.31"])
def test_a_version_with_a_builds_own_suffix_is_offered_as_its_release(require):
    snapshot = facts.snapshot("pair")
    snapshot.hosts[0].library.version, snapshot.hosts[1].require = "2.32.7-ring.b", require
    fixes = [finding.fix for finding in facts.report(snapshot).findings if finding.code.startswith("nccl-version")]
    assert fixes and all("2.32.7" in fix and "2.32.7-ring" not in fix.partition("==")[2] for fix in fixes)


@pytest.mark.parametrize(
    ("version", "expected"), [("2.30.7", "==2.30.7"), ("2.30.7+cuda13.0", "==2.30.7"), ("", ">=2")]
)
def test_any_version_that_a_host_reports_gives_a_range(version, expected):
    assert Requirement.parse(exactly(version)).text == expected


def test_a_mask_that_hides_the_gpus_is_named_with_its_origin():
    snapshot = facts.snapshot("pair", {"hosts": {"host-1": {"env": {"CUDA_VISIBLE_DEVICES": "7"}}}})
    snapshot.hosts[1].known.cuda = None
    report = facts.report(snapshot)
    assert [(gap.hosts, gap.reason) for gap in report.unknown] == [
        (["host-1"], "no GPU is visible with CUDA_VISIBLE_DEVICES=7 (from hosts.yaml); correct or remove that")
    ]
