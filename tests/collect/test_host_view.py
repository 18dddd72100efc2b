"""The facts of the hardware that a container cannot read are taken from its host."""

import pytest
import yaml

from inspector.agent import host_view
from tests.lab import Lab, load
from tests.lab.containers import Podman
from tests.support.command import in_lab, only

PLUG_IN_AFTER_AN_HOUR = (
    "mkdir -p /run/udev/data; mount -t tmpfs none /run/udev/data; "  # the hosts share /run
    "for device in /sys/class/infiniband/*/device; do "
    "echo I:3600000000 >/run/udev/data/+pci:$(basename $(realpath $device)); done"
)


@pytest.mark.lab
def test_a_cable_that_was_plugged_in_after_boot_is_seen_from_a_container():
    with Lab(load("pair", {"hosts": {"host-1": {"commands": [PLUG_IN_AFTER_AN_HOUR]}}})) as lab:
        podman, hosts = Podman(lab), ["host-0", "host-1"]
        for host in hosts:
            podman.image(host, "job")
        lab.hosts_yaml.write_text(yaml.safe_dump({"hosts": hosts, "container": {"image": "job"}}))
        _, report = in_lab(lab, "cluster", "--no-run")
    assert only(report, "slow-link")["evidence"] == ["host-1: the NIC appeared 60 minutes after boot"]


def device(name, port, **known):
    port = {"number": 1, "gids": [], **dict.fromkeys(host_view.OF_A_PORT), **port}
    return {"name": name, "pci_path": None, "ports": [port], **dict.fromkeys(host_view.OF_A_DEVICE), **known}


def test_only_what_the_container_could_not_read_and_nccl_does_not_read_is_taken(monkeypatch):
    hardware = {"appeared": 9, "iommu": "DMA", "trained_speed": "8.0 GT/s PCIe", "trained_width": 4}
    lossless = {"traffic_class": 106, "lossless_dscp": [26]}
    on_host = [device("a", lossless | {"gids": ["gid"]}, firmware="1", **hardware), device("hidden", {})]
    monkeypatch.setattr(host_view.rdma, "read", lambda: on_host)
    monkeypatch.setattr(host_view.pci, "redirecting", lambda paths: {"0000:00:01.0": True})
    inside = device("a", {"lossless_dscp": {"type": "Unreadable", "reason": "refused"}}, firmware="2")
    facts = {"devices": [inside, device("renamed", {})], "cuda": None, "redirecting": {}}
    host_view.complete(facts)
    assert facts["devices"] == [device("a", lossless, firmware="2", **hardware), device("renamed", {})]
    assert facts["redirecting"] == {"0000:00:01.0": True}
