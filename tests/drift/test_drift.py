"""What changed since the last good run."""

import json

import pytest

from inspector.checks.context import Context
from inspector.facts import store
from inspector.facts.container import Container
from inspector.facts.run import Run
from inspector.facts.snapshot import Interface, Unreached, Unreadable
from inspector.inputs.inventory import Variable
from inspector.report.build import build
from tests.lab import Lab, load
from tests.support import datacentre, facts
from tests.support.command import in_lab, in_process, saved

RING, PINNED = "ring4-sar-ring", {"env": {"NCCL_IB_GID_INDEX": "3"}}


def drift(before, now):
    return build(Context(Run(now)), since=Run(before)).since


def rows(found):
    return [(change.subject, change.hosts, change.item, change.before, change.now) for change in found.changes]


def with_noise(snapshot):
    """Changes that do no harm."""
    for host in snapshot.hosts:
        host.facts.kernel = "6.17.0"
        host.env["NCCL_DEBUG"] = Variable("WARN", "hosts.yaml")
    snapshot.hosts[0].library.path = "/srv/libnccl.so.2"
    return snapshot


@pytest.mark.parametrize(
    ("before", "now", "first", "code"),
    [
        (
            (RING, PINNED),
            ("ring4-sar-ring-gid-gap-pinned",),
            ("gid", ["host-3"], "RoCE v2 GID index of rocep1s0f1", "3", "4"),
            "gid-index",
        ),
        (
            (RING,),
            ("ring4-sar-ring-one-host-off",),
            ("setting", ["host-2"], "NCCL_IB_SUBNET_AWARE_ROUTING", "1", "0"),
            "subnet-routing-off",
        ),
        (
            (RING,),
            ("ring4-sar-ring-mixed-old",),
            ("library", ["host-2"], "NCCL", "2.30.7", "2.28.9"),
            "nccl-version-mismatch",
        ),
        (
            (RING,),
            ("ring4-sar-ring-misordered",),
            ("order", [], "rank order of the hosts that moved", "host-1, host-2", "host-2, host-1"),
            "rank-order",
        ),
        (
            (RING,),
            ("ring4-sar-ring-cable-out",),
            ("port", ["host-0"], "state of rocep1s0f1", "ACTIVE", "DOWN"),
            "port-down",
        ),
        (
            ("pair",),
            ("pair", {"hosts": {"host-1": {"mtu": {"rocep1s0f1": 9000}}}}),
            ("mtu", ["host-1"], "MTU of rocep1s0f1", "1500", "9000"),
            "mtu-mismatch",
        ),
        (
            ("pair",),
            ("pair", {"hosts": {"host-1": {"addresses": {"rocep1s0f1": "10.9.0.2/24"}}}}),
            ("address", ["host-1"], "address of rocep1s0f1", "10.0.0.2/24", "10.9.0.2/24"),
            "address-plan",
        ),
    ],
)
def test_the_cause_comes_before_the_noise(before, now, first, code):
    good = facts.snapshot(*before, traced=True)
    for host in good.hosts:
        host.facts.kernel = "6.14.0"
    found = drift(good, with_noise(facts.snapshot(*now, traced=True)))
    assert rows(found)[0] == first and code in found.changes[0].explains
    everyone = sorted(host.name for host in good.hosts)
    harmless = {change.item: (sorted(change.hosts), change.before) for change in found.changes if not change.explains}
    assert harmless["kernel"] == (everyone, "6.14.0") and harmless["NCCL_DEBUG"] == (everyone, "not set")


def test_a_moved_cable_names_both_far_ends():
    now = facts.snapshot("pair-two-cables", traced=True)
    for host, crossed in zip(now.hosts, facts.snapshot("pair-two-cables-crossed", traced=True).hosts, strict=True):
        host.beacons = crossed.beacons
    found = drift(facts.snapshot("pair-two-cables", traced=True), now)
    assert rows(found)[0] == ("cabling", ["host-0"], "far end of rocep1s0f0", "host-1 rocep1s0f0", "host-1 rocep1s0f1")
    assert len(found.changes) == 4 and found.changes[0].explains == ["cable-mismatch"]


def test_driver_image_firmware_and_limits():
    before, now = facts.snapshot("pair"), facts.snapshot("pair")
    for snapshot, driver, content in ((before, "580.95", "aaa"), (now, "590.10", "bbb")):
        own = snapshot.hosts[1].facts
        own.cuda.driver, own.container = driver, Container("docker", None, "vllm:latest", content=content)
    own.devices[0].firmware, own.locked_memory = "28.47.1", 65536
    found = drift(before, now)
    assert [(change.subject, change.now) for change in found.changes] == [
        ("limit", "64 KiB"),
        ("image", "bbb"),
        ("driver", "590.10"),
        ("firmware", "28.47.1"),
    ]


def test_what_was_not_read_is_not_a_change():
    now = facts.snapshot(RING)
    now.hosts[1].facts = Unreached("the connection timed out", "")
    now.hosts[2].facts.network = now.hosts[2].facts.library = Unreadable("no")
    found = drift(facts.snapshot(RING, traced=True), now)
    assert rows(found) == [("host", ["host-1"], "inspection", "done", "failed: the connection timed out")]
    assert "host-1 and host-2" in found.not_compared[0] and "not traced now" in found.not_compared[1]


def test_a_restart_of_the_containers_is_not_a_change():
    def started(bridge, flags, own):
        snapshot = facts.snapshot("pair")
        first = snapshot.hosts[0].facts
        first.network.interfaces.append(Interface(f"br-{bridge * 12}", 1500, ["172.19.0.1/16"]))
        first.container, first.own_addresses = Container("docker", "job", "image", flags=flags), [own]
        return snapshot

    flags = ["--ipc host", "--gpus all"]
    assert rows(drift(started("a", flags, "fe80::1%veth1"), started("b", flags[::-1], "fe80::2%veth2"))) == []


def test_a_device_that_is_gone_comes_first_and_changes_no_address():
    now = facts.snapshot(RING, traced=True)
    del now.hosts[1].facts.devices[0]
    found = rows(drift(facts.snapshot(RING, traced=True), now))
    assert found[0][:3] == ("port", ["host-1"], "RDMA devices") and "address" not in [row[0] for row in found]


def test_a_pulled_cable_on_a_rail_is_one_change():
    now = datacentre.cluster(3, "routed")
    datacentre.pull_cable(now.hosts[2], 5)
    assert [change.subject for change in drift(datacentre.cluster(3, "routed"), now).changes] == ["port"]


def test_the_command_says_what_changed_or_that_nothing_did(tmp_path):
    store.save(Run(facts.snapshot(RING), created="2026-03-04T05:06:07+00:00"), good := tmp_path / "good.json")
    same = in_process("cluster", saved(tmp_path, RING), "--since", good)
    assert same.exit_code == 0 and "Nothing that was read has changed since the run of 2026-03-04" in same.stdout
    broken = in_process("cluster", saved(tmp_path, "ring4-ring"), "--since", good, "--redact")
    text = " ".join(broken.stdout.split())
    assert broken.exit_code == 1 and "every host: NCCL_IB_SUBNET_AWARE_ROUTING was 1, and is not set. That can" in text
    reversed_ = in_process("cluster", good, "--since", tmp_path / "run.json")
    assert reversed_.exit_code == 0 and "may not have worked" in " ".join(reversed_.stdout.split())


@pytest.mark.lab
def test_an_mtu_that_changed_on_a_live_host():
    with Lab(load("pair", PINNED)) as lab:
        good = lab.directory / "good.json"
        assert in_lab(lab, "cluster", "--save", good)[0] == 0
        status, report = in_lab(lab, "cluster", "--since", good)
        assert (status, report["since"]["changes"], report["since"]["not_compared"]) == (0, [], [])
        lab.on("host-1", ["ip", "link", "set", "enp1s0f1np1", "mtu", "1400"], root=True)
        result = lab.inspect("cluster", lab.hosts_yaml, "--since", good, "--json", "--redact", "--save", f"{good}.gz")
        (change,) = json.loads(result.stdout)["since"]["changes"]
        assert (change["hosts"], change["now"], change["explains"]) == (["node-2"], "1400", ["mtu-mismatch"])
        text = json.dumps(store.load(good.with_suffix(".json.gz")), default=str)
        assert "node-2" in text and not any(word in text for word in ("host-1", "192.0.2.", "10.0.0.", "/home/lab"))
