"""--bisect through the installed command, on simulated hosts."""

import json

import pytest

from tests.lab import Lab, load

pytestmark = pytest.mark.lab


def bisect(lab, *options):
    result = lab.inspect("hang", lab.hosts_yaml, "--bisect", "--json", *options, timeout=240)
    data = json.loads(result.stdout)
    errors = [
        (finding["code"], finding["hosts"], finding["ranks"])
        for finding in data["findings"]
        if finding["severity"] == "error"
    ]
    return result.returncode, [phase["result"] for phase in data["phases"]], errors, data


def test_pairs_out_of_a_ring_pass_and_the_last_phase_names_the_cause():
    with Lab("ring3") as lab:
        status, phases, errors, data = bisect(lab)
    assert (status, phases) == (1, ["ok", "ok", "failed"])
    assert [code for code, _, _ in errors] == ["subnet-routing-off"]
    assert [len(phase["trials"]) for phase in data["phases"]] == [3, 3, 1]


def test_a_link_that_carries_nothing_is_named():
    with Lab("ring3-sar") as lab:
        for device in lab.scenario.host("host-1").devices:
            if device.link in [far.link for far in lab.scenario.host("host-2").devices]:
                lab.on("host-1", ["ip", "link", "set", device.netdev, "arp", "off"], root=True).check_returncode()
        status, phases, errors, _ = bisect(lab)
    assert (status, phases) == (1, ["ok", "failed", "skipped"])
    assert errors == [("queue-pair-timeout", ["host-1", "host-2"], [1, 2])]


def test_a_host_that_fails_alone_ends_the_first_phase():
    with Lab(load("pair", {"hosts": {"host-1": {"env": {"DOUBLE_CORRUPT": "all_reduce"}}}})) as lab:
        result = lab.inspect("hang", lab.hosts_yaml, "--bisect")
    assert result.returncode == 1
    assert result.stdout.startswith("NOT READY: Phase 1 fails on host-1 GPU 0")
    assert "Phase 2: each linked pair (not run)" in result.stdout
    assert "Phase 1 of 3, each rank alone: host-0 GPU 0 (NVIDIA GB10" in result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_a_busy_gpu_is_left_alone_unless_forced():
    with Lab(load("pair", {"hosts": {"host-1": {"gpu_busy": True}}})) as lab:
        status, phases, _, data = bisect(lab)
        assert (status, phases) == (3, ["skipped"] * 3)
        assert [finding["hosts"] for finding in data["findings"] if finding["code"] == "gpu-busy"] == [["host-1"]]
        assert bisect(lab, "--force")[:3] == (0, ["ok"] * 3, [])
        assert not any(lab.processes(host) for host in ("host-0", "host-1"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ring4-sar-ring", "pair-two-cables", "switch4", "ring3-uneven-sar-merge0"])
def test_sound_links_pass_the_second_phase(name):
    with Lab(name) as lab:
        assert bisect(lab)[1][:2] == ["ok", "ok"]


@pytest.mark.slow
def test_a_host_that_fails_with_every_peer_is_named_alone():
    with Lab(load("ring3-sar", {"hosts": {"host-1": {"env": {"NCCL_IB_GID_INDEX": "9"}}}})) as lab:
        status, phases, errors, _ = bisect(lab)
    assert (status, phases, errors) == (1, ["ok", "failed", "skipped"], [("gid-index", ["host-1"], [1])])
