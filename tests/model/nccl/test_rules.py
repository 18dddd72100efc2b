"""The model's rules, one at a time."""

import ctypes

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from inspector.facts.snapshot import ConfFile, Gid, Plugin
from inspector.model.fabric.segments import Fabric
from inspector.model.nccl import algorithms
from inspector.model.nccl.prediction import Model, Setup
from inspector.model.nccl.settings import NameFilter, read_number
from tests.accuracy.records import letters
from tests.support import facts


def predict(source, env=None, change=lambda host: None, **overlay):
    snapshot = facts.snapshot(source, {"env": env or {}}, overlay)
    for host in snapshot.hosts:
        change(host)
    return Model(Fabric(snapshot)).predict()


def version(text):
    return lambda host: setattr(host.library, "version", text)


@given(st.text(" +-0179xXaftrue.", max_size=8))
def test_numbers_are_read_as_the_c_library_reads_them(text):
    strtoll = ctypes.CDLL(None).strtoll
    strtoll.restype = ctypes.c_longlong
    assert read_number(text) == strtoll(text.encode(), None, 0)


@pytest.mark.parametrize(
    ("text", "admitted"),
    [
        ("", "mlx5_1 mlx5_10 mlx5_2"),
        ("mlx5_1", "mlx5_1 mlx5_10"),
        ("=mlx5_1", "mlx5_1"),
        ("^mlx5_1", "mlx5_2"),
        ("^=mlx5_1", "mlx5_10 mlx5_2"),
        ("=mlx5_2:1,mlx5_1:2,", "mlx5_2"),
        ("=mlx5_2::0", "mlx5_2"),
        ("=mlx5_2, mlx5_1", "mlx5_2"),
        ("^", ""),
    ],
)
def test_the_device_filter(text, admitted):
    assert [
        name for name in ("mlx5_1", "mlx5_10", "mlx5_2") if NameFilter.parse(text).admits(name, 1)
    ] == admitted.split()


def test_the_environment_beats_the_users_file_which_beats_the_systems():
    def change(host):
        host.known.environment = {"NCCL_A": "environment"}
        host.known.conf_files = [ConfFile("own", dict.fromkeys(["NCCL_A", "NCCL_B"], "own"))]
        host.known.conf_files.append(ConfFile("etc", dict.fromkeys(["NCCL_B", "NCCL_C", "NCCL_D"], "etc")))

    settings = predict("pair", {"NCCL_D": "inventory"}, change).known[0].settings
    assert [settings.text(f"NCCL_{letter}") for letter in "ABCD"] == ["environment", "own", "etc", "inventory"]


@pytest.mark.parametrize(
    ("release", "env", "first"),
    [
        ("2.28.9", {}, "roceP2p1s0f1"),
        ("2.29.7", {}, "rocep1s0f1"),
        ("2.30.7", {"NCCL_IB_DEVICE_PCI_ORDER": "0"}, "roceP2p1s0f1"),
    ],
)
def test_devices_are_sorted_by_pci_address_from_2_29_7(release, env, first):
    node = predict("pair", env, lambda host: host.known.verbs.devices.reverse(), nccl=release).known[0]
    assert node.port_gids[0].rdma_port.name == first


@pytest.mark.parametrize(
    ("release", "env", "numbers"),
    [
        ("2.30.7", {}, [4, 5]),
        ("2.30.7", {"NCCL_NET_MERGE_LEVEL": "LOC"}, [0, 1, 2, 3]),
        ("2.31.2", {"NCCL_IB_MERGE_NICS": "0"}, [0, 1, 2, 3]),
        ("2.32.3", {"NCCL_IB_MERGE_NICS": "0"}, [0, 2, 1, 3]),
        ("2.30.7", {"NCCL_IB_HCA": "^rocep1s0f1"}, [0, 3]),
        ("2.32.7", {"NCCL_IB_HCA": "^rocep1s0f1"}, [3, 0]),
    ],
)
def test_channels_start_from_the_devices_that_the_real_logs_show(release, env, numbers):
    assert [nic.number for nic in predict("pair-two-cables", env, nccl=release).known[0].net_devices.starts] == numbers


@pytest.mark.parametrize(
    ("env", "release", "index"),
    [
        ({}, "2.30.7", 3),
        ({}, "2.20.5", 0),
        ({"NCCL_IB_GID_INDEX": ""}, "2.30.7", 3),
        ({"NCCL_IB_GID_INDEX": "9"}, "2.30.7", 9),
        ({"NCCL_IB_ROCE_VERSION_NUM": "1"}, "2.30.7", 2),
        ({"NCCL_IB_ADDR_RANGE": "10.9.0.0/16"}, "2.30.7", 5),
        ({"NCCL_IB_ADDR_RANGE": "10.9.0.0"}, "2.30.7", 3),
        ({"NCCL_IB_ADDR_RANGE": "172.16.0.0/12"}, "2.30.7", 0),
        ({"NCCL_IB_ADDR_FAMILY": "AF_INET6"}, "2.30.7", 7),
    ],
)
def test_the_choice_of_gid(env, release, index):
    hosts = {"host-0": {"addresses": {"rocep1s0f1": "10.0.0.1/24 10.9.0.1/24 fd00::1/64"}}}
    assert predict("pair", env, version(release), hosts=hosts).known[0].port_gids[0].index == index


def test_a_pods_sparse_gid_table():
    def change(host):
        for device in host.devices:
            port = device.ports[0]
            port.gids = [Gid(gid.index + 4, gid.address, gid.version, gid.netdev) for gid in port.gids]

    prediction = predict("pair", change=change)
    assert (prediction.known[0].port_gids[0].index, letters(prediction.operations)) == (7, "cccccc")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"NCCL_ALGO": "RING"}, "cccccf"),
        ({"NCCL_ALGO": "^Tree"}, "cccccf"),
        ({"NCCL_ALGO": "allreduce:ring"}, "cccccf"),
        ({"NCCL_ALGO": "Ring,Tree"}, "fccccf"),
        ({"NCCL_ALGO": "Tree"}, "ffffcf"),
        ({"NCCL_ALGO": "ring;allgather:pat"}, "cfcccf"),
        ({"NCCL_ALGO": "^Tree", "NCCL_PROTO": "Simple"}, "cffccf"),
        ({"NCCL_ALGO": "^Tree", "NCCL_PROTO": "Simple", "NCCL_PAT_ENABLE": "0"}, "cccccf"),
        ({"NCCL_ALGO": "^Tree", "NCCL_PROTO": "^LL128"}, "cddccf"),
        ({"NCCL_ALGO": "Rings"}, "ffffff"),
        ({"NCCL_ALGO": "allreduce:ring;tree"}, "ffffff"),
        ({"NCCL_IB_SUBNET_AWARE_ROUTING": "true"}, "ffffff"),
        ({"NCCL_IB_SUBNET_PREFIX_LEN": "030"}, "cccccf"),
        ({"NCCL_IB_SUBNET_PREFIX_LEN": "33"}, "ffffff"),
        ({"NCCL_IB_DISABLE": "1"}, "tttttt"),
        ({"NCCL_NET": ""}, "ffffff"),
        ({"NCCL_NET": "IB", "NCCL_IB_HCA": "mlx5"}, "ffffff"),
        ({"NCCL_GRAPH_FILE": "/graph.xml"}, "dddddf"),
        ({"NCCL_TOPO_FILE": "/absent.xml"}, "cccccf"),  # NCCL goes on without it
        ({"NCCL_NET_MERGE_LEVEL": "PHB"}, "dddddf"),
        ({"NCCL_NET_PLUGIN": "never-probed"}, "dddddd"),
        ({"NCCL_NET_PLUGIN": "none"}, "cccccf"),
        ({"NCCL_SOCKET_IFNAME": "eth0"}, "ffffff"),
        ({"NCCL_SOCKET_IFNAME": "enp1s0f0np0"}, "ffffff"),
        ({"NCCL_SOCKET_IFNAME": None}, "cccccf"),
        ({"NCCL_COMM_ID": "10.0.0.1:29500"}, "ffffff"),
    ],
)
def test_settings_on_a_ring_of_four(env, expected):
    assert letters(predict("ring4-sar-ring", env).operations) == expected


def test_a_topology_file_that_the_probe_did_not_read_leaves_it_open():
    now = predict("ring4-sar-ring", {})
    what_if = Setup(now.setup.order, {host: {"NCCL_TOPO_FILE": "/topo.xml"} for host in now.nodes})
    assert letters(now.model.predict(what_if).operations) == "dddddf"


def test_a_plugin_that_loads_decides_unless_it_is_turned_off():
    def change(host):
        host.known.plugins = [Plugin("libnccl-net.so", "libnccl-net.so")]

    outcomes = [
        letters(predict("pair", env, change).operations)
        for env in ({}, {"NCCL_NET_PLUGIN": "none"}, {"NCCL_NET": "IB"})
    ]
    assert outcomes == ["dddddd", "cccccc", "cccccc"]


@pytest.mark.parametrize(
    ("parameters", "env", "expected"),
    [
        (["NCCL_SKIP_TREE_CONNECT"], {}, "ffffff"),
        (["NCCL_SKIP_TREE_CONNECT"], {"NCCL_SKIP_TREE_CONNECT": "0"}, "dddddf"),
        (["NCCL_SKIP_TREE_CONNECT", "NCCL_SWITCHLESS_RING_ONLY"], {"NCCL_SKIP_TREE_CONNECT": "0"}, "ffffff"),
        (["NCCL_SWITCHLESS_RING_ONLY"], {"NCCL_SWITCHLESS_RING_ONLY": "1"}, "dddddf"),
        ([], {"NCCL_SKIP_TREE_CONNECT": "1"}, "ffffff"),
    ],
)
def test_a_ring_builds_switch_spares_an_eager_init(parameters, env, expected):
    prediction = predict("ring4-sar-ring-cumem0", env, lambda host: host.library.parameters.extend(parameters))
    assert letters(prediction.operations) == expected


def test_routing_is_judged_by_the_parameter_and_not_the_version():
    backported = predict("ring3-sar", change=version("2.29.7"))
    stripped = predict("ring3-sar", change=version("2.30.7"), nccl="2.28.9")
    assert (letters(backported.operations), letters(stripped.operations)) == ("cccccc", "ffffff")


def test_the_pairs_that_the_trees_join():
    def undirected(pairs):
        return {tuple(sorted(pair)) for pair in pairs}

    assert undirected(algorithms.tree(4, 1)) == {(0, 2), (1, 2), (2, 3)}
    assert undirected(algorithms.tree(4, 2)) == {(0, 2), (1, 2), (2, 3), (1, 3), (0, 1)}
    assert undirected(algorithms.tree(5, 1)) == {(0, 4), (2, 4), (1, 2), (2, 3)}
    assert {second for first, second in algorithms.pat(8) if first == 0} == {1, 2, 4, 6, 7}


def test_only_the_first_32_ports_that_are_admitted_are_taken():
    def crowd(host):
        first = host.devices[1]
        host.known.devices = [replace(first, name=f"mlx5_{number}") for number in range(40)]
        host.known.verbs.devices = [device.name for device in host.devices]

    def taken(env):
        return [port_gid.rdma_port.name for port_gid in predict("pair", env, crowd).known[0].port_gids]

    assert taken({}) == [f"mlx5_{number}" for number in range(32)]
    assert taken({"NCCL_IB_HCA": "^=mlx5_0"}) == [f"mlx5_{number}" for number in range(1, 33)]
