"""Real beacons, datagrams and TCP between simulated hosts. The lab carries no RDMA: tests/guests does."""

import json
import subprocess

import pytest

from tests.lab import Lab, cache, load
from tests.lab.requirements import isolated
from tests.support.command import eventually, found, in_lab, leftovers, only
from tests.support.measurements import DEVICE_OF, unaddressed

pytestmark = pytest.mark.lab


def generate(text, root):
    """What netplan's own parser makes of a file: systemd-networkd's units, by netdev."""
    netplan = cache.unpacked("netplan", ("netplan.io", "libnetplan0"))
    (root / "etc/netplan").mkdir(parents=True)
    (root / "etc/netplan/60-nccl-fabric.yaml").touch(0o600)
    (root / "etc/netplan/60-nccl-fabric.yaml").write_text(text)
    library = next(netplan.glob("**/libnetplan.so*"))
    # It tells udev to reload even with --root-dir, so it gets a /run and a network of its own.
    script = f'mount -t tmpfs tmpfs /run; LD_LIBRARY_PATH={library.parent} "$0" --root-dir {root}'
    command = [*isolated(), "sh", "-ec", script, netplan / "usr/libexec/netplan/generate"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0 and "WARNING" not in result.stderr, result.stderr
    units = [
        dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line)
        for path in root.glob("run/systemd/network/*.network")
    ]
    return {unit["Name"]: unit for unit in units}


def test_an_unaddressed_ring_is_traced_and_its_plan_makes_nccl_connect(tmp_path):
    route = {"hosts": {"host-2": {"commands": ["ip route add 10.200.0.0/23 via 192.0.2.254"]}}}
    with Lab(load("ring4-sar-ring", unaddressed(4), route)) as lab:
        status, before = in_lab(lab, "links")
        printed = lab.inspect("links", lab.hosts_yaml, "--netplan", "--mtu", "4200")
    assert (status, list(found(before)), before["topology"]["kind"]) == (1, ["port-unaddressed"], "ring")
    assert printed.returncode == 0 and {link["cabling"] for link in before["links"]} == {"traced"}

    hosts = {}
    for text in printed.stdout.split("---\n"):
        host = text.removeprefix("# ").partition(":")[0]
        units = {DEVICE_OF[netdev]: unit for netdev, unit in generate(text, tmp_path / host).items()}
        assert not any(unit["Address"].startswith(("10.200.0.", "10.200.1.")) for unit in units.values())
        hosts[host] = {
            "addresses": {device: unit["Address"] for device, unit in units.items()},
            "mtu": {device: int(unit["MTUBytes"]) for device, unit in units.items()},
        }
    # A lab's GID tables are written when it starts, so the hosts boot again with the plan.
    with Lab(load("ring4-sar-ring", unaddressed(4), route, {"hosts": hosts})) as lab:
        status, report = in_lab(lab, "cluster", "--save", "run.json")
        replayed = json.loads(lab.inspect("links", "run.json", "--json").stdout)
    assert (status, report["networks"], found(report, "warning")) == (0, ["IB"], {})
    assert {rank["steps"]["all_reduce"] for rank in report["ranks"]} == {"ok"}
    assert ([link["path_mtu"] for link in replayed["links"]], replayed["bootstrap"]) == ([4200] * 8, "ok")
    assert replayed["verdict"] == "unknown"


def test_a_firewall_on_the_bootstrap_network_is_seen_only_by_sending():
    drop = {"commands": ["ip rule add ipproto tcp sport 1024-65534 to 192.0.2.0/24 blackhole"]}
    with Lab(load("ring3-sar", {"hosts": {"host-1": drop}})) as lab:
        guessed, _ = in_lab(lab, "cluster", "--no-run")
        status, report = in_lab(lab, "cluster", "--timeout", "15")
    finding = only(report, "bootstrap-interface")
    assert (guessed, status, found(report), finding["basis"]) == (0, 1, {"bootstrap-interface": ["host-1"]}, "observed")
    assert "firewall of host-1" in finding["fix"] and set(report["operations"].values()) == {"fails"}


def test_without_ipv6_the_subnets_decide_and_the_mtu_is_still_measured():
    uneven = {"mtu": 4321, "commands": ["echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6"]}
    with Lab(load("pair", {"mtu": 9000, "hosts": {"host-1": uneven}})) as lab:
        status, report = in_lab(lab, "links")
        assert eventually(lambda: not leftovers(lab), 5)
    assert (status, found(report, "info")) == (3, {"discovery-filtered": ["host-0", "host-1"]})
    assert [(link["cabling"], link["path_mtu"], link["write"]) for link in report["links"]] == [
        ("subnet", 4321, "not-done")
    ] * 2
    assert "are lost" in only(report, "mtu-mismatch")["evidence"][-1]
    assert "python3-pyverbs" in report["unknown"][0]["reason"] and "perftest" in report["unknown"][1]["reason"]


def test_a_busy_host_gets_no_rdma_traffic_unless_forced():
    with Lab(load("pair", {"hosts": {"host-1": {"gpu_busy": True}}})) as lab:
        spared, forced = (lab.inspect("links", lab.hosts_yaml, *more) for more in ([], ["--force"]))
    assert spared.returncode == 3 and "gpu-busy" in spared.stdout and "Writing" not in spared.stderr
    assert "gpu-busy" not in forced.stdout and "Writing" in forced.stderr
