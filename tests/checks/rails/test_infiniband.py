"""Constructed InfiniBand hosts: partitions, subnets that look alike, and ports in the wrong mode."""

import pytest
from msgspec.structs import replace

from inspector.checks.context import Context
from inspector.facts.run import Run
from inspector.facts.snapshot import Gid, Pkey, Unreadable
from inspector.model.nccl.ports import queue_pair_settings
from tests.checks.rails.test_fabrics import block, raised
from tests.support import facts, measurements
from tests.support.datacentre import cluster, device, interface, pull_cable, two_rails


def keyed(*tables, **settings):
    """One table for each host: the keys from index 0 on."""
    snapshot = two_rails(len(tables), "infiniband", **settings)
    for host, keys in zip(snapshot.hosts, tables, strict=True):
        for rail in (0, 1):
            give(host, rail, keys)
    return snapshot


def give(host, rail, keys):
    device(host, rail).ports[0].pkeys = [Pkey(index, key) for index, key in enumerate(keys) if key]


def outcomes(snapshot):
    return set(Context(Run(snapshot)).prediction.operations.values())


def fix(snapshot, code="ib-partition"):
    return facts.finding(facts.report(snapshot), code).fix


@pytest.mark.parametrize(
    ("first", "second", "settings", "outcome"),
    [
        ([0x8001, 0x7FFF], [0x8001], {}, "connects"),
        ([0x8001], [0x8002], {}, "fails"),
        ([0x7FFF], [0x7FFF], {}, "fails"),
        ([0xFFFF], [0x7FFF], {}, "depends"),
        ([0, 0x8001], [0, 0x8001], {}, "fails"),
        ([0, 0x8001], [0, 0x8001], {"IB_PKEY": 1}, "connects"),
        ([0, 0x8001], [0, 0x8001], {"IB_PKEY": "0x8001"}, "fails"),
        ([0, 0x8001], [0x8001], {"IB_PKEY_VALUE": "0x8001"}, "fails"),
        ([0, 0x8001], [0x8001], {"IB_PKEY_VALUE": 1, "IB_PKEY": 5, "version": "2.32.7"}, "connects"),
        ([0xFFFF], [0xFFFF], {"IB_PKEY_VALUE": "0x8001", "version": "2.32.7"}, "fails"),
    ],
)
def test_two_ports_talk_in_one_partition_of_which_they_are_full_members(first, second, settings, outcome):
    assert outcomes(keyed(first, second, **settings)) == {outcome}


def test_a_tenants_partition_is_found_at_each_hosts_own_index():
    snapshot = keyed([0x7FFF, 0x8001], [0x7FFF, 0x8001])
    assert raised(snapshot) == ("not-ready", {"ib-partition": "01"})
    assert fix(snapshot) == "Set this on every host:\n  NCCL_IB_PKEY=1"
    assert block(snapshot)["common"] == {"NCCL_IB_PKEY": "1"}
    hosts = block(keyed([0x7FFF, 0x8001], [0x7FFF, 0x8002, 0x8001]))["hosts"]
    assert list(hosts.values()) == [{"NCCL_IB_PKEY": "1"}, {"NCCL_IB_PKEY": "2"}]


def test_a_partition_that_works_is_left_to_the_site():
    found = block(keyed(*[[0x7FFF, 0x8001, 0x8002]] * 2, IB_PKEY=2))
    assert (found["common"], found["unset"]) == ({}, [])


def test_ports_that_have_the_key_at_different_indexes_need_it_by_value():
    old, new = (keyed([0x7FFF, 0x8001], [0x7FFF, 0x8001], version=version) for version in ("2.30.7", "2.32.7"))
    for snapshot in (old, new):
        give(snapshot.hosts[1], 1, [0x7FFF, 0, 0x8001])
    assert "administrator" in fix(old)
    assert block(new)["hosts"]["node0001"] == {"NCCL_IB_PKEY_VALUE": "0x8001"}
    node = Context(Run(Context(Run(new)).block.apply(new))).prediction.known[1]
    assert [queue_pair_settings(node, end)["pkey_index"] for end in node.rdma_ports] == [1, 2]


@pytest.mark.parametrize("size", [3, 18])
def test_the_one_port_outside_the_partition_is_named_and_the_block_gives_up_its_rail(size):
    snapshot = keyed(*[[0x8001]] * size)
    give(snapshot.hosts[1], 1, [0x7FFF])
    assert raised(snapshot) == ("not-ready", {"ib-partition": "1"}) and "administrator" in fix(snapshot)
    assert block(snapshot)["common"] == {"NCCL_IB_HCA": "=mlx5_0"}


def test_rails_with_a_partition_each_are_isolated_rails():
    snapshot = keyed([0x8001], [0x8001])
    for host in snapshot.hosts:
        give(host, 1, [0x8002])
    assert raised(snapshot) == ("unknown", {"cross-rail?": "01"})


def test_roce_has_only_the_first_slot():
    snapshot = facts.snapshot("pair", {"env": {"NCCL_IB_PKEY": "1"}})
    assert raised(snapshot) == ("not-ready", {"ib-partition": "01"}) and "NCCL_IB_PKEY=0" in fix(snapshot)


@pytest.mark.parametrize(
    ("field", "value"), [("pkeys", Unreadable("denied")), ("gids", Unreadable("denied")), ("sm_lid", None)]
)
def test_what_cannot_be_read_neither_passes_nor_is_a_fault(field, value):
    snapshot = two_rails(3, "infiniband")
    setattr(device(snapshot.hosts[1], 1).ports[0], field, value)
    assert raised(snapshot) == ("unknown", {}) and outcomes(snapshot) == {"depends"}


def test_one_lid_twice_on_a_rail_proves_two_subnets():
    snapshot = two_rails(2, "infiniband")
    for rail in (0, 1):
        device(snapshot.hosts[1], rail).ports[0].lid = device(snapshot.hosts[0], rail).ports[0].lid
    assert raised(snapshot) == ("not-ready", {"cable-mismatch": "01"}) and outcomes(snapshot) == {"fails"}


def test_among_many_hosts_two_with_one_lid_are_found_although_that_pair_is_not_judged():
    snapshot = two_rails(18, "infiniband")
    device(snapshot.hosts[13], 0).ports[0].lid = device(snapshot.hosts[5], 0).ports[0].lid
    assert raised(snapshot) == ("not-ready", {"cable-mismatch": "53"}) and "connects" not in outcomes(snapshot)


@pytest.mark.parametrize(("second", "outcome"), [("10.1.0.2/24", "connects"), ("10.2.0.2/24", "depends")])
def test_hosts_that_share_no_ipoib_subnet_may_share_no_fabric(second, outcome):
    snapshot = two_rails(2, "infiniband")
    for host, address in zip(snapshot.hosts, ("10.1.0.1/24", second), strict=True):
        interface(host, 0).addresses = [address]
    assert outcomes(snapshot) == {outcome}


def test_a_storage_port_is_not_trusted_to_be_on_the_gpus_fabric():
    snapshot = cluster(2, "infiniband", storage=True, nvlinks=0)
    for number, host in enumerate(snapshot.hosts):
        rail, storage = (device.ports[0] for device in host.devices[:2])
        host.devices[1].ports = [replace(rail, rate=storage.rate, netdev=None, lid=100 + number)]
    assert raised(snapshot) == ("unknown", {"hca-selection?": "01"})
    assert "mlx5_1," not in block(snapshot)["common"]["NCCL_IB_HCA"]


@pytest.mark.parametrize(("size", "up"), [(2, True), (3, True), (3, False)])
def test_an_ethernet_port_on_an_infiniband_rail_gets_its_mlxconfig_line(size, up):
    snapshot = two_rails(size, "infiniband")
    port = device(snapshot.hosts[1], 1).ports[0]
    port.link_layer, port.lid, port.sm_lid, port.pkeys = "Ethernet", 0, 0, None
    port.gids = [Gid(index, port.gids[0].address, index + 1, port.netdev) for index in (0, 1)]
    if not up:
        pull_cable(snapshot.hosts[1], 1)
    assert raised(snapshot)[1] == {"link-mode" if up else "link-mode?": "1"}
    assert fix(snapshot, "link-mode").endswith("\n  sudo mlxconfig -d 0000:40:00.0 set LINK_TYPE_P1=1  # on node0001")


def test_a_port_that_is_down_fails_the_links_although_nccl_works_round_it():
    snapshot = two_rails(3, "infiniband")
    pull_cable(snapshot.hosts[1], 1)
    assert raised(snapshot) == ("ready", {"port-down?": "1"})
    assert measurements.raised(measurements.report(measurements.passed(snapshot, 390.0))) == {"port-down": "1"}


def test_an_infiniband_port_on_an_ethernet_rail_is_set_back():
    snapshot = two_rails(2, CROSS_NIC=0)
    device(snapshot.hosts[0], 0).ports = device(two_rails(1, "infiniband").hosts[0], 0).ports
    assert raised(snapshot) == ("not-ready", {"link-mode": "0"}) and "LINK_TYPE_P1=2" in fix(snapshot, "link-mode")
