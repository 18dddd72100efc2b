"""The agent's pure parts, and its bundle."""

import ast
import io
import os
from array import array
from importlib.util import module_from_spec

import pytest
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg

from inspector.agent import boot, link_message, prefork, rdma, settings, values, wire
from inspector.collect.remote import bundle


def test_everything_in_the_bundle_is_python_3_9():
    sources = boot.Importer(bundle.payload().partition(b"\n")[2]).sources
    assert {"inspector/agent/main.py", "pyroute2/netlink/rtnl/rtmsg.py"} <= sources.keys()
    for name, source in sources.items():
        ast.parse(source, name, feature_version=(3, 9))


def test_bytecode_is_used_only_by_the_python_that_it_is_for(monkeypatch):
    packed = bundle.payload().partition(b"\n")[2]
    own = boot.Importer(packed)
    monkeypatch.setattr(boot, "MAGIC_NUMBER", b"else")
    for importer, compiles in ((own, False), (boot.Importer(packed), True)):
        module = module_from_spec(importer.find_spec("inspector.agent.wire"))
        importer.exec_module(module)
        assert (module.MARKER, "sources" in vars(importer)) == (wire.MARKER, compiles)


@pytest.mark.parametrize(
    ("change", "forked"),
    [({"NCCL_ALGO": "Ring"}, True), ({"LD_LIBRARY_PATH": "/new"}, False), ({"LD_PRELOAD": None}, False)],
)
def test_a_fork_serves_only_where_a_new_process_would_be_the_same(change, forked, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "")
    monkeypatch.setattr(prefork, "_waiting", ["spare"])
    environment = {name: value for name, value in (os.environ | change).items() if value is not None}
    assert (prefork.take(environment) == "spare") == forked


def test_the_short_link_message_reads_what_pyroute2s_own_writes():
    vlan = {"attrs": [("IFLA_INFO_KIND", "vlan"), ("IFLA_INFO_DATA", {"attrs": [("IFLA_VLAN_ID", 106)]})]}
    plain = {"IFLA_ADDRESS": "02:00:00:00:00:01", "IFLA_IFNAME": "eth0.106", "IFLA_MTU": 4200, "IFLA_MASTER": 3}
    written = ifinfmsg()
    written.update(index=7, flags=0x41, attrs=[("IFLA_QDISC", "noqueue"), *plain.items(), ("IFLA_LINKINFO", vlan)])
    written.encode()
    read = link_message.ifinfmsg(written.data)
    read.decode()
    assert (read["index"], read["flags"], {name: read.get_attr(name) for name in plain}) == (7, 0x41, plain)
    assert read.get_nested("IFLA_LINKINFO", "IFLA_INFO_DATA", "IFLA_VLAN_ID") == 106


def test_messages_survive_noise_before_them():
    lines = [b"Last login\n", b"\xffno newline" + wire.encode({"a": "x\ny"}), wire.encode({"cut": 1})[:-3]]
    assert list(wire.decode(io.BytesIO(b"".join(lines)))) == [{"a": "x\ny"}]


def test_a_conf_file_is_read_as_nccl_reads_it(tmp_path):
    (tmp_path / "conf").write_bytes(b'#NCCL_A=1\r\nNCCL_B="2" \r\nNCCL_B=3\nNCCL_C =4\nHF_TOKEN=5\nNCCL_D==x\nNCCL_E\n')
    assert settings.read_conf(tmp_path / "conf") == {"NCCL_B": '"2" ', "NCCL_C ": "4", "NCCL_D": "=x"}


@pytest.mark.parametrize(("name", "kept"), [("NCCL_IB_PKEY", True), ("NCCL_API_KEY", False), ("HF_TOKEN", False)])
def test_only_network_settings_leave_the_host(name, kept):
    assert settings.is_relevant(name) == kept


def test_the_expected_values_are_the_sum_of_what_is_sent():
    sent = [array("i", values.summed([rank], 1, 600)) for rank in range(3)]
    assert (
        array("i", values.summed(range(3), 1, 300, start=300)).tolist()
        == [sum(at) for at in zip(*sent, strict=True)][300:]
    )
    assert len({one.tobytes() for one in [*sent, array("i", values.summed([0], 2, 600))]}) == 4


def test_the_first_wrong_item_is_named():
    good = array("i", range(5000))
    bad = good[:4000] + array("i", [-1] * 1000)
    assert values.difference(good.tobytes(), good.tobytes()) is None
    assert values.difference(bad.tobytes(), good.tobytes()) == "item 4000 of 5000 is -1, expected 4000"


def test_a_soft_roce_device_with_no_pci_path_and_a_port_whose_table_is_unreadable(tmp_path, monkeypatch):
    files = {"parent": "eth1", "ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0000"}
    files |= {"ports/1/gids/1": "0000:0000:0000:0000:0000:ffff:0a00:0001", "ports/1/gid_attrs/types/1": "RoCE v2"}
    files |= {
        f"ports/{port}/{name}": text
        for port in (1, 2)
        for name, text in (("state", "4: ACTIVE"), ("link_layer", "Ethernet"))
    }
    for name, text in files.items():
        (tmp_path / "rxe0" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "rxe0" / name).write_text(text + "\n")
    monkeypatch.setattr(rdma, "CLASS", str(tmp_path))
    device = rdma.read_device("rxe0")
    first, second = device["ports"]
    assert (device["pci_path"], first["netdev"], first["state"]) == (None, "eth1", "ACTIVE")
    assert first["gids"] == [{"index": 1, "address": "10.0.0.1", "version": 2, "netdev": None}]
    assert second["gids"]["type"] == "Unreadable"
