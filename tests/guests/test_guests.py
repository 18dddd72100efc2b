"""The installed command against a real RDMA stack. One pair is booted, and each test puts back what it changed."""

import json
import re
import subprocess
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from inspector.facts import store
from tests.guests import image
from tests.guests.guests import Guests
from tests.guests.panel import Cable
from tests.support.command import eventually, found, only

pytestmark = [pytest.mark.lab, pytest.mark.guests]
BOTH = ["guest-0", "guest-1"]
PYVERBS = "/usr/lib/python3/dist-packages/pyverbs"


def booted(count):
    if lacking := image.missing():
        pytest.skip(f"the guests need these packages: {' '.join(lacking)}")
    return Guests(count)


@pytest.fixture(scope="module")
def pair():
    with booted(2) as guests:
        yield guests


@pytest.fixture
def undo(pair):
    with ExitStack() as stack:
        for name in pair.names:
            stack.callback(pair.root, name, "ip neighbour flush all")
        stack.callback(pair.cable, *map(Cable, pair.ring))
        yield stack


def links(guests, *arguments, **inventory):
    result = guests.inspect("links", "--json", *arguments, **inventory)
    return result.returncode, json.loads(result.stdout)


def column(report, key):
    return [link[key] for link in report["links"]]


def swap(pair, **options):
    first, second = pair.ring
    pair.cable(Cable((first[0], second[1]), **options), Cable((second[0], first[1]), **options))
    for name in pair.names:
        pair.root(name, "ip neighbour flush all")


def devices_by_ibv_devinfo(text):
    def field(name, block):
        return re.search(rf"\b{name}:\s+(\S+)", block)[1]

    return {
        block.split()[0]: (
            *(field(name, block) for name in ("node_guid", "sys_image_guid", "link_layer")),
            field("state", block).removeprefix("PORT_"),
            *(int(field(name, block)) for name in ("port", "port_lid", "sm_lid")),
            [
                (int(index), str(ip_address(address.removeprefix("::ffff:"))), int(version))
                for index, address, version in re.findall(r"GID\[ *(\d+)\]:\s+(\S+), RoCE v(\d)", block)
            ],
        )
        for block in text.split("hca_id:")[1:]
    }


def assert_facts_equal_the_tools(guests, host):
    script = "ibv_devinfo -v; echo @; ip -j address; echo @; ip -j route; echo @; ip -j -6 route; echo @; rdma -j link"
    devinfo, *others = guests.root(host.name, script).split("@\n")
    interfaces, routes, routes6, rdma = map(json.loads, others)
    assert devices_by_ibv_devinfo(devinfo) == {
        device.name: (
            *(device.node_guid, device.system_guid, port.link_layer, port.state, port.number, port.lid, port.sm_lid),
            [(gid.index, gid.address, gid.version) for gid in port.gids],
        )
        for device in host.devices
        for port in device.ports
    }
    assert {one["ifname"]: one["netdev"] for one in rdma} == {
        device.name: device.ports[0].netdev for device in host.devices
    }
    assert [
        (interface.name, interface.mac, interface.mtu, interface.up, interface.running, interface.addresses)
        for interface in host.network.interfaces
    ] == [
        (
            *(
                interface["ifname"],
                interface["address"],
                interface["mtu"],
                "UP" in interface["flags"],
                "LOWER_UP" in interface["flags"],
            ),
            [f"{address['local']}/{address['prefixlen']}" for address in interface["addr_info"]],
        )
        for interface in interfaces
    ]
    assert sorted(
        (route.destination.removesuffix("/128"), route.interface, route.metric) for route in host.network.routes
    ) == sorted((route["dst"], route["dev"], route.get("metric", 0)) for route in routes + routes6)


def test_sound_links_pass_and_the_facts_equal_those_of_the_usual_tools(pair, tmp_path):
    for name in pair.names:  # the job's interpreter does not see the distribution's pyverbs
        pair.root(
            name, "mkdir -p /run/job/bin; cd /run/job; echo home=/usr/bin >pyvenv.cfg; ln -s /usr/bin/python3 bin"
        )
    status, report = links(pair, "--save", tmp_path / "run.json", python="/run/job/bin/python3")
    assert (status, found(report), report["unknown"], report["bootstrap"]) == (0, {}, [], "ok")
    for link in report["links"]:
        assert (link["cabling"], link["path_mtu"], link["write"], link["bytes_compared"]) == (
            "traced",
            9000,
            "ok",
            True,
        )
        assert min(link["gbps"]) > 0 and link["latency_us"] > 0
    assert len(report["links"]) == 2
    for host in store.load(tmp_path / "run.json").snapshot.hosts:
        assert_facts_equal_the_tools(pair, host)
    assert eventually(lambda: not pair.left_running())


def test_swapped_cables_connect_and_carry_nothing(pair, undo):
    swap(pair)
    status, report = links(pair)
    finding = only(report, "cable-mismatch")
    assert (status, found(report), column(report, "write")) == (1, {"cable-mismatch": BOTH}, ["failed"] * 2)
    assert finding["fix"].startswith("Swap the two cables at guest-0: those in cable0 and cable1.")
    assert "connected, but the write failed: retries exceeded" in finding["evidence"][-1]


def test_a_pulled_cable_and_uneven_mtus(pair, undo):
    undo.callback(pair.carrier, pair.ring[1], True)
    undo.callback(pair.root, "guest-1", "ip link set cable0 mtu 9000")
    pair.carrier(pair.ring[1], False)
    pair.root("guest-1", "ip link set cable0 mtu 1500")
    pair.cable(Cable(pair.ring[0], mtu=1500))  # virtio takes frames above its MTU, and a card does not
    status, report = links(pair, "--no-speed")
    assert (status, found(report)) == (1, {"port-down": BOTH, "mtu-mismatch": BOTH})
    assert "guest-0 rxe1 is DOWN" in only(report, "port-down")["evidence"][0]
    assert column(report, "path_mtu") == [1500] and only(report, "mtu-mismatch")["basis"] == "observed"


def move_gid(pair, undo):
    """With a second address in the old slot for a moment, the link's own comes back one slot on."""
    own, other = "10.0.0.2/24 dev cable0", "10.9.9.9/24 dev cable0"
    undo.callback(pair.root, "guest-1", f"ip address del {own}; sleep 1; ip address add {own}")
    steps = (f"del {own}", f"add {other}", f"add {own}", f"del {other}")
    pair.root("guest-1", "; ".join(f"ip address {step}; sleep 1" for step in steps))


def test_a_moved_gid_under_a_pinned_index_and_a_switch_with_a_small_mtu(pair, undo, tmp_path):
    move_gid(pair, undo)
    pair.cable(Cable(pair.ring[0]), Cable(pair.ring[1], mtu=2345))
    status, report = links(pair, "--no-speed", "--save", tmp_path / "run.json", env={"NCCL_IB_GID_INDEX": 1})
    assert (status, found(report)) == (1, {"gid-index": ["guest-1"], "mtu-mismatch": BOTH})
    assert (column(report, "write"), column(report, "path_mtu")) == (["failed"] * 2, [9000, 2345])
    assert "should use index 2" in only(report, "gid-index")["evidence"][0]
    assert {finding["basis"] for finding in report["findings"]} == {"observed"}
    assert_facts_equal_the_tools(pair, store.load(tmp_path / "run.json").snapshot.hosts[1])


def hide(pair, undo, path):
    undo.callback(pair.root, "guest-1", f"umount {path}")
    pair.root("guest-1", f"mount --bind {'/run/sshd' if path == PYVERBS else '/dev/null'} {path}")


@pytest.mark.slow
def test_perftest_writes_where_pyverbs_is_missing_and_finds_a_moved_gid(pair, undo):
    move_gid(pair, undo)
    hide(pair, undo, PYVERBS)
    status, report = links(pair, "--no-speed")
    assert (status, column(report, "write_tool"), column(report, "bytes_compared")) == (
        0,
        ["perftest"] * 2,
        [False] * 2,
    )
    assert (found(report, "info"), report["links"][0]["ends"][1]["gid_index"]) == ({"gid-index": ["guest-1"]}, 2)


@pytest.mark.slow
def test_with_neither_tool_the_packages_are_named(pair, undo):
    hide(pair, undo, PYVERBS)
    hide(pair, undo, "/usr/bin/ib_write_bw")
    status, report = links(pair)
    assert (status, column(report, "write"), report["unknown"][0]["hosts"]) == (3, ["not-done"] * 2, BOTH)
    assert re.search("python3-pyverbs.*guest-1.*perftest.*guest-1", report["unknown"][0]["reason"])


@pytest.mark.slow
def test_swapped_cables_are_named_where_multicast_is_dropped(pair, undo):
    swap(pair, multicast=False)
    hide(pair, undo, PYVERBS)
    status, report = links(pair)
    assert (status, found(report), found(report, "info")) == (1, {"cable-mismatch": BOTH}, {"discovery-filtered": BOTH})


@pytest.mark.slow
def test_a_throttled_cable_is_slow_beside_its_sibling(pair, undo):
    """The CPU sets the sibling's speed, so this needs a machine that is not saturated."""
    pair.cable(Cable(pair.ring[0]), Cable(pair.ring[1], bytes_per_second=1.5e6))
    _, report = links(pair)
    assert column(report, "slow") == [False, True], report["links"]
    assert "rxe1" in only(report, "slow-link")["evidence"][0]


@pytest.mark.slow
def test_a_killed_controller_leaves_no_perftest(pair):
    with subprocess.Popen(
        pair.command("links"), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("Measuring speed" in line for line in process.stderr)
        pair.root("guest-1", "until grep -qs ib_write /proc/[0-9]*/comm; do sleep 0.1; done")
        assert pair.left_running()
        process.kill()
    assert eventually(lambda: not pair.left_running())


@pytest.mark.slow
def test_a_triangle_passes():
    with booted(3) as triangle:
        status, report = links(triangle)
    assert (status, report["topology"]["kind"], column(report, "write")) == (0, "mesh", ["ok"] * 3)
