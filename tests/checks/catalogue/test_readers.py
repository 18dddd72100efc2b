"""The facts behind the lossless class and the hot-plugged Spark, from constructed replies and files."""

import struct
import sys

import pytest

from inspector.agent import dcb, rdma


def attribute(kind, data):
    return struct.pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)


def reply(paused, *entries):
    """As dcbnl_ieee_fill writes it. An entry is a selector, a priority and a protocol."""
    table = b"".join(attribute(1, struct.pack("BBH", *entry)) for entry in entries)
    ieee = attribute(1, bytes(59)) + attribute(2, bytes([8, paused]).ljust(136, b"\0")) + attribute(3, table)
    return bytes(20) + attribute(1, b"rail0\0") + attribute(13 | 0x8000, ieee)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (reply(0b1000, *((5, dscp >> 3, dscp) for dscp in range(64))), list(range(24, 32))),
        (reply(0b1000, (5, 3, 40), (5, 0, 24)), [*range(25, 32), 40]),
        (reply(0, (5, 3, 26)), None),
        (reply(0b1000, (3, 3, 4791)), None),
        (bytes(20), None),
    ],
    ids=["the default map", "a changed map", "no PFC", "by UDP port", "empty"],
)
def test_the_lossless_values(data, expected):
    assert dcb.lossless(data) == expected


def test_a_reply_that_is_cut_short_is_unreadable_and_not_absent(monkeypatch):
    monkeypatch.setattr(dcb, "ask", lambda _: reply(0b1000, (5, 3, 26))[:-2])
    assert dcb.read("rail0")["type"] == "Unreadable"


@pytest.mark.skipif(sys.platform != "linux", reason="netlink is Linux's")
def test_the_kernel_says_that_loopback_has_no_such_class():
    assert dcb.read("lo") is None


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("Global tclass=106\ntclass=8,src_ip=10.0.0.1/24\n", "Global tclass=", 106),
        ("tclass=8,src_ip=10.0.0.1/24\n", "Global tclass=", None),
        ("I:7200000001\nE:ID_PCI_CLASS_FROM_DATABASE=Network controller\n", "I:", 7200000001),
        ("", "I:", None),
    ],
)
def test_a_number_after_its_label(tmp_path, text, label, expected):
    (tmp_path / "file").write_text(text)
    assert rdma.labelled(str(tmp_path / "file"), label) == expected
