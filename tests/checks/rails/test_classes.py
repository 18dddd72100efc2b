"""Among many hosts, judging classes gives what judging every pair gives, and the one faulty host is named."""

import pytest
from msgspec.structs import replace

from inspector.checks.context import Context
from inspector.facts.run import Run
from inspector.facts.snapshot import Route, Rule, Unreached, Unreadable
from inspector.inputs.inventory import Variable
from inspector.model.fabric.segments import Fabric
from inspector.model.nccl.prediction import Model
from tests.support import facts
from tests.support.datacentre import device, interface, pull_cable, readdress, two_rails

SIZE, ODD = 18, 11


def setting(name, value):
    return lambda host: host.env.update({name: Variable(value, "hosts.yaml")})


def strict_filter(host):
    interface(host, 1).rp_filter = 1
    host.network.routes.append(Route("10.1.0.4/32", "eno1"))


# Each with the code that must name the host. The last four hurt it with one other host only, which is no neighbour.
FAULTS = {
    "none": (lambda host: None, None),
    "cable": (lambda host: pull_cable(host, 1), "port-down"),
    "cables": (lambda host: [pull_cable(host, rail) for rail in (0, 1)], "port-down"),
    "no-address": (lambda host: readdress(host, 1, None), "port-unaddressed"),
    "other-subnet": (lambda host: readdress(host, 1, "10.77.0.1/16"), "address-plan"),
    "pinned-gid": (setting("NCCL_IB_GID_INDEX", "5"), "gid-index"),
    "device-list": (setting("NCCL_IB_HCA", "mlx4"), "hca-selection"),
    "no-arp": (lambda host: setattr(interface(host, 1), "arp_ignore", 8), "odd-host"),
    "unreached": (lambda host: setattr(host, "facts", Unreached("it refused", "start sshd")), "host-unreachable"),
    "unreadable": (lambda host: setattr(device(host, 1).ports[0], "gids", Unreadable("denied")), None),
    "duplicate": (lambda host: readdress(host, 1, "10.1.0.4/16"), "duplicate-address"),
    "host-route": (lambda host: host.network.routes.append(Route("10.1.0.4/32", "rail1", "10.1.0.7")), "odd-host"),
    "rule": (lambda host: host.network.rules.append(Rule(5, "0.0.0.0/0", "10.1.0.4/32", None)), "odd-host"),
    "rp-filter": (strict_filter, "odd-host"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_classes_agree_with_every_pair(name):
    snapshot, (fault, code) = two_rails(SIZE, CROSS_NIC=0, version="2.28.9"), FAULTS[name]
    fault(snapshot.hosts[ODD])
    folded, whole = (Model(Fabric(snapshot)).predict() for _ in range(2))
    whole.folded = False
    assert len(folded.classes) <= 4 and folded.operations == whole.operations
    assert (folded.operations["all_to_all"] == "connects") == (name == "none")
    if code:
        named = facts.finding(facts.report(snapshot), code).hosts
        assert named == ["node0003"] * (name in list(FAULTS)[-4:]) + [snapshot.hosts[ODD].name]


def test_subnet_aware_routing_tells_hosts_apart_by_their_own_addresses():
    snapshot = two_rails(SIZE, IB_SUBNET_AWARE_ROUTING=1)
    for host in snapshot.hosts:
        host.gpus[:] = [replace(gpu, nvlinks=0, nvswitch=False) for gpu in host.gpus]
    assert Context(Run(snapshot)).prediction.operations["all_to_all"] == "connects"
    for rail in (0, 1):  # on the rail, but outside the 24 bits that NCCL compares
        readdress(snapshot.hosts[ODD], rail, f"10.{rail}.5.1/16")
    assert Context(Run(snapshot)).prediction.operations["all_to_all"] == "fails"


def test_a_host_with_anothers_address_on_any_interface_is_judged_by_itself():
    snapshot = two_rails(SIZE, "routed", CROSS_NIC=0)
    snapshot.hosts[ODD].network.interfaces[1].addresses += interface(snapshot.hosts[4], 0).addresses[:1]
    assert Context(Run(snapshot)).prediction.operations["all_to_all"] == "fails"
    assert facts.finding(facts.report(snapshot), "duplicate-address").hosts == ["node0004", "node0011"]


def test_the_work_on_pairs_does_not_grow_with_the_hosts():
    def paths_judged(size):
        case = Context(Run(two_rails(size, CROSS_NIC=0)))
        pull_cable(case.hosts[ODD], 1)
        case = Context(case.run)
        assert case.block.common and "fails" in case.prediction.operations.values()
        return case.model.judge.cache_info().currsize

    assert paths_judged(80) < 1.5 * paths_judged(20)
