"""What is replaced in text, and what must stay."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.analysis.logs import events, rank_log
from inspector.facts.redact import Redactor
from inspector.facts.redact.addresses import Addresses, is_anonymous


def redactor(*hosts):
    made = Redactor()
    made.meet(hosts)
    return made


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("OOB enP7s7:192.168.7.12<0>", "OOB enP7s7:241.0.0.12<0>"),
        ("localGid::ffff:10.4.5.6 remoteGids::ffff:10.4.5.7", "localGid::ffff:21.0.0.6 remoteGids::ffff:21.0.0.7"),
        ("localGid fe80::966d:aeff:fe12:3456 remoteGidsfe80::9", "localGid fe80::a:1 remoteGidsfe80::a:2"),
        ("0000:0000:0000:0000:0000:ffff:0a04:0506", "::ffff:21.0.0.6"),
        ("Using ib0:2001:db8:77::5%ib0<0>", "Using ib0:3fff::5%ib0<0>"),
        ("[fd00:12::7]:29500 and fd00:12::7: refused", "[3fff::7]:29500 and 3fff::7: refused"),
        ("10.77.0.0/16 holds 10.77.200.9.", "21.0.0.0/16 holds 21.0.128.9."),
        ("169.254.33.7 on docker0 172.17.0.2", "169.254.192.7 on docker0 172.17.192.2"),
        ("94:6D:AE:12:34:56 on enx946dae123456", "aa:00:00:00:00:01 on enxaa0000000001"),
        ("946d:ae03:0012:3456, guid=0x946dae0300123456", "aa00:0000:0000:0001, guid=0xaa00000000000001"),
        ("GPU-8f1c22aa,GPU-8f1c22aa-1234", "GPU-00000001,GPU-00000001-0002"),
        ("/home/mk/venv, /Users/mk and ~mk/x", "/home/USER/venv, /Users/USER and ~USER/x"),
        ("ssh nvidia@rex07 /site-packages/nvidia/nccl", "ssh USER@host-1 /site-packages/nvidia/nccl"),
        ("logs/nccl_rex07.12.log:3: rex08, not rex070", "logs/nccl_host-1.12.log:3: host-2, not rex070"),
        ("rex[07-09] and rex[07-10]", "host-[1-3] and host-[1-3],other-1"),
        ("to rex08.hpc.acme.com:29500", "to host-2:29500"),
        ("gw.hpc.acme.com", "other-1"),
        ("x07:41:41 [0] NCCL INFO", "other-1:41:41 [0] NCCL INFO"),
        ("NCCL_COMM_ID=rack9-head:23456", "NCCL_COMM_ID=other-1:23456"),
        ("10.9.8.[1-8] and rex[07,08-09]", "21.0.0.[1-8] and host-[1-3]"),
        ("REX07 is rex07.acme.se", "host-1 is host-1"),
        ("trying to connect to (db7, 29500).", "trying to connect to (other-1, 29500)."),
        ("Gloo: remote=[vault3]:29500", "Gloo: remote=[other-1]:29500"),
        ("  host      : vault3", "  host      : other-1"),
        ("srun: error: vault3: task 0", "srun: error: other-1: task 0"),
        ("Rank 0 Pid  41 on   vault3 device 0", "Rank 0 Pid  41 on   other-1 device 0"),
        ("--add-host=db7:10.1.1.1 ip-10-1-1-2", "--add-host=other-1:21.0.0.1 other-2"),
        ("tcp://bastion:2222", "tcp://other-1:2222"),
        ("jump host bastion9: the name is unknown", "jump host other-1: the name is unknown"),
    ],
)
def test_what_identifies_is_replaced(text, expected):
    made = redactor("rex07", "rex08", "rex09")
    user = made("/home/mk" if "mk" in text else "/home/nvidia").rpartition("/")[2]
    assert user.startswith("user-") and made(text) == expected.replace("USER", user)


@pytest.mark.parametrize(
    "text",
    [
        "127.0.1.1 ::1 0.0.0.0/0 ::/0 fe80::/64 ff02::1 255.255.255.0 00:00:00:00:00:00",
        "c10d::ProcessGroupNCCL c10::(anonymous) std::bad_alloc at 12:30:45 in 0000:01:00.0",
        "libnccl.so.2.30.7.1 2.30.7+cuda13.3 999.1.1.1 1.2.3.999",
        "index 4 on node roceP2p1s0f0",
        "nranks:1024 v1.2.3.4 nvidia_cublas_cu12-12.8.4.1.dist-info",
        "nvcr.io/nvidia/pytorch:25.10-py3 vllm@sha256:0123",
        "transport/net_ib.cc:1234 /sys/devices/pci0000:00/0000:00:00.0",
        "a ring has a head: it is a RoCE v2 GID on the ring, in a /30; run ssh -a or sh -b",
        "/sys/devices/pci0000:c1/0000:c1:00.0 on an NVIDIA GB10 with spark-vllm-docker",
    ],
)
def test_what_names_nobody_stays(text):
    assert redactor("a", "b", "head", "ring", "c1", "gb10", "spark")(text) == text


def test_a_plain_word_is_replaced_where_it_is_a_host():
    text = "a:7:7 [0] NCCL INFO a, b and head: a mlx5_0 has a cable to b; tcp://head:29500, head.log, head.local"
    assert redactor("a", "b", "head")(text) == (
        "host-1:7:7 [0] NCCL INFO host-1, host-2 and host-3: host-1 mlx5_0 has a cable to host-2; "
        "tcp://host-3:29500, host-3.log, host-3"
    )


def test_names_that_look_like_hex_or_differ_in_case_alone():
    assert redactor("a100", "Rex1", "rex1")("a100:41:41 [0] Rex1 rex1") == "host-1:41:41 [0] host-2 host-3"


def test_a_gid_in_nccls_own_hex_agrees_with_its_address():
    line = "h9:1:1 [0] NCCL INFO NET/IB: NCCL Dev 4 IbDev 0 Port 1 qpn 2 mtu 5 GID 6 (0/265A8C0FFFF0000) fifoRkey=0x1"
    made = redactor()
    (gid,) = rank_log.read([made(line)]).of(events.LocalGid)
    assert gid.address == made("192.168.101.2") != "192.168.101.2"


def test_no_new_name_is_an_old_one():
    assert redactor("host-2", "host-1", "node-1")("host-1 host-2 node-1") == "machine-2 machine-1 machine-3"


def near(kind, base):
    """Addresses that share prefixes of every length."""
    bits = kind(0).max_prefixlen
    offsets = st.integers(0, bits - (8 if bits == 32 else 16)).flatmap(lambda size: st.integers(0, (1 << size) - 1))
    return offsets.map(lambda offset: kind(int(ip_address(base)) ^ offset))


@given(
    st.lists(near(IPv4Address, "10.20.30.40") | near(IPv4Address, "172.17.3.4"), min_size=2, max_size=6, unique=True)
    | st.lists(near(IPv6Address, "fd00:1:2::3"), min_size=2, max_size=4, unique=True)
)
def test_prefixes_and_order_survive(known):
    made, telling = Addresses(known), ip_network("172.17.0.0/16")
    for first in known:
        assert is_anonymous(first) or first in telling or made.of(first) not in known
        for second in known:
            old, new = int(first) ^ int(second), int(made.of(first)) ^ int(made.of(second))
            if old.bit_length() <= first.max_prefixlen - 8 and (first in telling) == (second in telling):
                assert new.bit_length() == old.bit_length() and (first < second) == (made.of(first) < made.of(second))
            else:
                assert new.bit_length() > first.max_prefixlen - 16
