"""Ports with a carrier and an address that reach nothing, and what only looks so."""

import pytest

from inspector.checks.context import Context
from inspector.facts.link_tests import LinkTests, PathMtu
from inspector.facts.run import Run
from inspector.model.fabric.segments import Fabric
from inspector.report.environment import as_data
from tests.lab import Lab, load
from tests.support import facts
from tests.support.command import found, in_lab

DEAD_CABLE = {"links": [["host-0:1"], ["host-1:1"]]}
SECOND_CABLE_DEAD = {
    "links": [["host-0:1", "host-1:1"], ["host-0:0"], ["host-1:0"]],
    "hosts": {
        f"host-{at}": {"addresses": {"rocep1s0f0": f"10.1.0.{at + 1}/24", "roceP2p1s0f0": f"10.1.1.{at + 1}/24"}}
        for at in range(2)
    },
}
LIVE_PORTS = "=rocep1s0f1,roceP2p1s0f1"


def silent_hosts(snapshot):
    return sorted({port.host for port in Fabric(snapshot).unanswered})


@pytest.mark.parametrize(("answers_arp", "silent"), [(False, ["host-0", "host-1"]), (True, []), (None, [])])
def test_where_no_datagram_passes_arp_tells_a_dead_link_from_a_firewall(answers_arp, silent):
    snapshot = facts.snapshot("pair")
    probe = PathMtu("enp1s0f1np1", "host-1", "enp1s0f1np1", 0, answers_arp=answers_arp)
    snapshot.hosts[0].link_tests = LinkTests(mtus=[probe])
    assert silent_hosts(snapshot) == silent


def test_a_port_whose_beacons_alone_are_dropped_is_not_silent():
    snapshot = facts.snapshot("switch4", traced=True)
    for host in snapshot.hosts:
        host.beacons = [beacon for beacon in host.beacons if "host-3" not in (host.name, beacon.host)]
    assert silent_hosts(snapshot) == ["host-3"]
    snapshot.hosts[0].link_tests = LinkTests(mtus=[PathMtu("enp1s0f0np0", "host-3", "enp1s0f0np0", 0, None, True)])
    assert silent_hosts(snapshot) == []


@pytest.mark.parametrize("env", [{}, {"NCCL_IB_HCA": LIVE_PORTS}], ids=["steers around it", "keeps the list"])
def test_the_block_stays_off_a_silent_cable(env):
    context = Context(Run(facts.snapshot("pair", SECOND_CABLE_DEAD, {"env": env}, traced=True)))
    block = as_data(context.block)
    assert "NCCL_IB_HCA" not in block["unset"] and (env | block["common"])["NCCL_IB_HCA"] == LIVE_PORTS


@pytest.mark.lab
def test_the_only_cable_leads_nowhere():
    with Lab(load("pair", DEAD_CABLE)) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, set(report["operations"].values())) == (1, {"fails"})
    assert {code: sorted(hosts) for code, hosts in found(report).items()} == {"port-silent": ["host-0", "host-1"]}
