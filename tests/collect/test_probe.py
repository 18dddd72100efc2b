"""What the agent reads, over a real sshd."""

import glob
import os

import pytest
import yaml

from inspector.facts import store
from inspector.facts.snapshot import Unreadable
from inspector.model.nccl.settings import Settings
from tests.lab import Lab, library, load
from tests.support import facts
from tests.support.command import found, in_lab, only

pytestmark = pytest.mark.lab


def probe(lab, *arguments):
    status, report = in_lab(lab, "cluster", "--save", "run.json", *arguments)
    return status, report, store.load(lab.directory / "run.json").snapshot


def edit_inventory(lab, **keys):
    lab.hosts_yaml.write_text(yaml.safe_dump(yaml.safe_load(lab.hosts_yaml.read_text()) | keys))


@pytest.mark.parametrize("scenario", ["ring4-routed", "switch4-gid-gap-pinned", "pair-ipv6-unrouted"])
def test_the_constructed_facts_of_other_tests_equal_the_probed_ones(scenario):
    def routes(host):
        return sorted(
            (r.destination, r.interface, r.gateway or "", r.metric)
            for r in host.network.routes
            if "fe80" not in r.destination
        )

    def interfaces(host):
        cabled = [interface for interface in host.network.interfaces if interface.name.startswith(("enp", "enP2"))]
        return [(one.name, one.mtu, one.running, one.addresses, one.arp_ignore, one.rp_filter) for one in cabled]

    with Lab(scenario) as lab:
        _, _, snapshot = probe(lab, "--force", "--timeout", "20")
    for probed, made in zip(snapshot.hosts, facts.snapshot(scenario, traced=True).hosts, strict=True):
        assert sorted(probed.devices, key=lambda device: device.pci_path) == made.devices
        assert (interfaces(probed), routes(probed)) == (interfaces(made), routes(made))
        assert set(probed.beacons) == set(made.beacons)
        assert (probed.library.version, probed.library.parameters) == (made.library.version, made.library.parameters)
        assert (probed.known.verbs, probed.known.device_nodes) == (made.known.verbs, made.known.device_nodes)
        (gpu,) = probed.gpus
        assert (gpu.name, gpu.pci_path, gpu.processes) == ("NVIDIA GB10", made.gpus[0].pci_path, [])
        assert isinstance(gpu.free_memory, Unreadable) and "Not Supported" in gpu.free_memory.reason


def test_each_setting_comes_from_its_strongest_source_and_no_secret_is_kept():
    names = [f"NCCL_IB_{name}" for name in ("TC", "SL", "TIMEOUT", "PKEY", "FIFO_TC", "AR_THRESHOLD")]

    def lines(count, value, prefix=""):
        return "".join(f"{prefix}{name}={value}\n" for name in names[:count])

    files = {
        "/etc/nccl.conf": lines(6, 6),
        "~/.nccl.conf": lines(5, 5),
        "~/.bashrc": lines(4, 4, "export ") + "export HF_TOKEN=hush\n",
    }
    with Lab(load("pair", {"files": files})) as lab:
        (lab.directory / ".env").write_text(lines(3, 3) + "API_KEY=hush\n")
        edit_inventory(lab, env_file=".env", env=dict.fromkeys(names[:2], 2))
        _, _, snapshot = probe(lab, "--no-run", "--env", f"{names[0]}=1")
        assert "hush" not in (lab.directory / "run.json").read_text()
    variables = Settings.of(snapshot.hosts[0]).variables
    assert [variables[name].value for name in names] == list("123456")
    origins = ["--env", "hosts.yaml:", ".env:3", "the environment", "/.nccl.conf", "/etc/nccl.conf"]
    assert all(origin in variables[name].origin for name, origin in zip(names, origins, strict=True))


@pytest.mark.parametrize("client", ["paramiko", "openssh"])
def test_noisy_logins_and_other_shells_do_no_harm(client):
    hosts = {"host-0": {"shell": "tcsh"}, "host-1": {"shell": "fish"}}
    with Lab(load("ring3-sar", {"noisy": True, "hosts": hosts})) as lab:
        edit_inventory(lab, ssh={"client": client})
        assert in_lab(lab, "cluster")[0] == 0


def test_values_reach_the_host_only_as_data():
    nasty = "$(touch ~/a) `touch ~/b`'; touch ~/c; \" !x"
    with Lab("pair") as lab:
        hosts = ["host-0", {"name": "host-1", "python": nasty}]
        edit_inventory(lab, hosts=hosts, env={"NCCL_IB_HCA": nasty}, nccl={"library": nasty})
        _, report, snapshot = probe(lab)
        assert not [path for host in ("host-0", "host-1") for path in lab.home(host).glob("[abc]")]
    assert snapshot.hosts[0].env["NCCL_IB_HCA"].value == nasty
    assert (
        nasty in only(report, "host-unreachable")["message"] and nasty in only(report, "nccl-unloadable")["evidence"][0]
    )


def test_the_named_library_is_the_one_that_is_judged_and_run():
    with Lab(load("ring3-sar", {"nccl": "2.28.9"})) as lab:
        edit_inventory(lab, nccl={"library": str(library("2.30.7")), "require": ">=2.30.7"})
        status, report = in_lab(lab, "cluster")
    assert (status, report["nccl_versions"], report["live_run"]) == (0, ["2.30.7"], "done")


@pytest.mark.parametrize(
    ("state", "code"), [({"rdma": False}, "no-rdma-device"), ({"uverbs": False}, "no-rdma-device")]
)
def test_hosts_without_usable_devices_are_not_ready(state, code):
    with Lab(load("pair", state)) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, found(report), report["networks"]) == (1, {code: ["host-0", "host-1"]}, ["Socket"])


def test_one_machine_under_two_names_is_refused():
    with Lab("pair") as lab:
        result = lab.inspect("cluster", "--hosts", "host-0,lab@192.0.2.1")
    assert result.returncode == 2 and "same machine" in result.stderr


def test_the_oldest_python_at_hand_runs_the_agent():
    pythons = glob.glob(os.path.expanduser("~/.pyenv/versions/3.9*/bin/python3")) + glob.glob("/usr/bin/python3.9")
    with Lab(load("pair", {"python": pythons[0] if pythons else True})) as lab:
        assert in_lab(lab, "cluster")[0] == 0
