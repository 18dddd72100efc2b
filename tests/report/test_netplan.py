"""The address plan. netplan's own parser reads it in test_in_lab.py."""

from ipaddress import ip_interface, ip_network

import pytest
import yaml
from typer.testing import CliRunner

from inspector.cli import app
from inspector.facts.snapshot import Route, Unreached
from tests import lab
from tests.support import facts
from tests.support.command import saved
from tests.support.measurements import DEVICE_OF, raised, sound, unaddressed


def printed(folder, snapshot, *arguments):
    result = CliRunner().invoke(app, ["links", str(saved(folder, snapshot)), "--netplan", *arguments])
    return result, [file["network"]["ethernets"] for file in yaml.safe_load_all(result.stdout)]


def addresses(files):
    return [ip_interface(port["addresses"][0]) for file in files for port in file.values()]


@pytest.mark.parametrize(
    ("name", "overlay", "subnets"),
    [
        ("ring4-sar-ring", unaddressed(4), 8),
        ("ring4-slash30", {}, 8),
        ("ring4-subnet-per-cable", {}, 8),
        ("switch4-one-subnet", {}, 2),
        ("pair-lopsided", {}, 2),
        ("pair-two-cables-crossed-sar-merge0", {"links": [["host-0:0", "host-1:0"], ["host-0:1", "host-1:1"]]}, 4),
    ],
)
def test_the_plan_mends_the_addresses(name, overlay, subnets, tmp_path):
    result, files = printed(tmp_path, sound(name, overlay))
    planned = addresses(files)
    assert result.exit_code == 0 and len({one.ip for one in planned}) == len(planned)
    assert len({one.ip.packed[:3] for one in planned}) == len({one.network for one in planned}) == subnets
    hosts = {
        f"host-{number}": {"addresses": {DEVICE_OF[netdev]: port["addresses"][0] for netdev, port in file.items()}}
        for number, file in enumerate(files)
    }
    assert raised(facts.report(lab.load(name, overlay, {"hosts": hosts}), traced=True)) == {}


def test_sound_addresses_are_kept(tmp_path):
    _, files = printed(tmp_path, sound("pair"), "--host", "host-1")
    assert list(map(str, addresses(files))) == ["10.0.0.2/24", "10.0.1.2/24"]


@pytest.mark.parametrize(
    "routes", [["10.200.0.128/25", "0.0.0.0/1"], ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]]
)
def test_the_plan_is_clear_of_any_hosts_routes(routes, tmp_path):
    snapshot = sound("pair", unaddressed(2))
    snapshot.hosts[1].network.routes += [Route(route, "enP7s7", "192.0.2.254", table=52) for route in routes]
    planned = addresses(printed(tmp_path, snapshot)[1])
    taken = [net for net in map(ip_network, routes) if net.prefixlen > 1]
    assert len(planned) == 4 and not any(one.network.overlaps(net) for one in planned for net in taken)


def test_there_is_one_mtu_and_it_fits_the_path(tmp_path):
    def mtus(*arguments):
        return {port["mtu"] for file in printed(tmp_path, snapshot, *arguments)[1] for port in file.values()}

    snapshot = sound("switch4", {"mtu": 9000, "hosts": {"host-3": {"mtu": 1500}}})
    assert (mtus(), mtus("--mtu", "4200")) == ({9000}, {4200})
    snapshot.hosts[0].link_tests.mtus[0].largest = 2200
    assert mtus() == {2200}


def test_no_plan_is_guessed(tmp_path):
    lost = sound("ring3")
    lost.hosts[2].facts, lost.hosts[2].link_tests = Unreached("refused", "fix"), None
    for snapshot in (lost, sound("ring3", unaddressed(3), traced=False)):
        result, _ = printed(tmp_path, snapshot)
        assert (result.exit_code, result.stdout) == (3, "") and "No address plan was made" in result.stderr


def test_an_open_ring_gets_a_plan_and_an_error(tmp_path):
    result, files = printed(tmp_path, sound("ring4-sar-ring-cable-out", unaddressed(4)))
    assert (result.exit_code, len(addresses(files))) == (1, 12) and "port-down" in result.stderr


def test_a_broadcast_address_is_not_kept(tmp_path):
    hosts = {f"host-{number}": {"addresses": {"rocep1s0f1": f"10.0.0.{number + 2}/30"}} for number in range(2)}
    _, files = printed(tmp_path, sound("pair", {"hosts": hosts}))
    assert sorted(map(str, addresses(files))) == ["10.0.1.1/24", "10.0.1.2/24", "10.200.0.1/24", "10.200.0.2/24"]
