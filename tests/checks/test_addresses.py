"""Ends of a link that their addresses keep apart. The addresses are the cause, and not the ports that NCCL is given."""

import re

import pytest

from inspector.facts.snapshot import Route
from tests.checks.test_findings import env, on, raised
from tests.support import facts

BOTH_HALVES = {"rocep1s0f1": "10.9.0.2/24", "roceP2p1s0f1": "10.9.1.2/24"}
DEVICES = {"enp1s0f0np0": "rocep1s0f0", "enp1s0f1np1": "rocep1s0f1", "enP2p1s0f1np1": "roceP2p1s0f1"}


@pytest.mark.parametrize(
    ("source", "number", "addresses", "traced", "hosts"),
    [
        ("pair", 1, {"rocep1s0f1": "10.9.0.2/24"}, True, "01"),
        ("pair", 0, {"rocep1s0f1": "10.9.0.1/24"}, False, "01"),
        ("pair", 1, {"rocep1s0f1": "10.0.0.2/32"}, True, "01"),
        ("pair", 1, {"rocep1s0f1": "fd00::2/64"}, True, "01"),
        ("pair", 1, BOTH_HALVES, True, "01"),
        ("ring4-sar-ring", 1, BOTH_HALVES, True, "01"),
        ("switch4", 1, {"rocep1s0f0": "10.9.0.2/24"}, True, "1"),
    ],
)
def test_the_odd_address_is_named_and_its_commands_mend_it(source, number, addresses, traced, hosts):
    report = facts.report(source, on(number, {"addresses": addresses}), traced=traced)
    assert raised(report) == {"address-plan": hosts}
    added = re.findall(r"address add (\S+) dev (\S+)  # on (\S+)", facts.finding(report, "address-plan").fix)
    assert {host for *_, host in added} == {f"host-{number}"}
    mended = on(number, {"addresses": {DEVICES[netdev]: address for address, netdev, _ in added}})
    assert facts.snapshot(source, mended) == facts.snapshot(source)


def test_a_half_that_is_left_out_for_its_address_is_a_warning():
    overlays = on(1, {"addresses": {"rocep1s0f1": "10.9.0.2/24"}}), env(IB_HCA="=roceP2p1s0f1")
    assert raised(facts.report("pair", *overlays, traced=True)) == {"address-plan?": "01"}


@pytest.mark.parametrize(("last", "expected"), [(3, {"address-plan": "1"}), (2, {})])
def test_a_broadcast_address_never_connects(last, expected):
    ends = (on(n, {"addresses": {"rocep1s0f1": f"10.0.0.{own}/30"}}) for n, own in enumerate((1, last)))
    report = facts.report("pair", *ends, traced=True)
    assert (raised(report), report.operations["all_reduce"]) == (expected, "fails" if expected else "connects")


def test_a_route_that_takes_a_links_traffic_is_the_cause():
    snapshot = facts.snapshot("pair", traced=True)
    snapshot.hosts[1].network.routes.append(Route("10.0.0.0/25", None))
    report = facts.report(snapshot)
    assert raised(report) == {"address-plan": "01"}
    assert "ip route get 10.0.0.1 from 10.0.0.2  # on host-1" in report.findings[0].fix


def test_a_pair_is_not_told_of_a_ring():
    (found,) = facts.report("pair", on(1, {"addresses": BOTH_HALVES})).findings
    assert found.code == "no-cable" and "ring" not in found.message + found.fix and "--netplan" in found.fix


def test_a_device_list_that_matches_nothing_hides_no_other_fault():
    faults = on(1, {"addresses": {"rocep1s0f1": "10.9.0.2/24"}, "mtu": 9000}), env(IB_HCA="mlx5")
    expected = {"hca-selection": "01", "address-plan?": "01", "mtu-mismatch": "01"}
    assert raised(facts.report("pair", *faults, traced=True)) == expected


def test_a_duplicate_on_an_open_ring_is_not_blamed_on_the_device_list():
    report = facts.report("ring4-sar-ring-cable-out", on(3, {"addresses": {"rocep1s0f1": "10.2.0.3/24"}}), traced=True)
    assert raised(report) == {"port-down": "03", "duplicate-address": "23"}
