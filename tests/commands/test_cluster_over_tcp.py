"""Clusters that are told to use TCP, against the real NCCL."""

import json

import pytest

from tests.lab import Lab, load
from tests.support.command import found, in_lab

pytestmark = pytest.mark.lab
OVER_LOOPBACK = {"NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}


def list_hosts(lab, *addresses):
    hosts = [
        {"name": f"rank-{number}", "address": address, "env": {"NCCL_HOSTID": f"rank-{number}"}}
        for number, address in enumerate(addresses)
    ]
    lab.hosts_yaml.write_text(json.dumps({"hosts": hosts, "env": OVER_LOOPBACK}))


def test_hosts_without_rdma_run_all_to_all_too():
    with Lab(load("pair", {"rdma": False, "env": {"NCCL_IB_DISABLE": "1"}})) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, {rank["steps"]["all_to_all"] for rank in report["ranks"]}) == (0, {"ok"})


def test_loopback_serves_hosts_that_are_one_machine_and_no_others():
    with Lab(load("pair", {"rdma": False})) as lab:
        list_hosts(lab, "host-0", lab.scenario.host("host-0").address)
        shared_status, shared = in_lab(lab, "cluster")
        list_hosts(lab, "host-0", "host-1")
        apart_status, apart = in_lab(lab, "cluster")
    assert (shared_status, [finding["code"] for finding in shared["findings"]]) == (0, ["socket-fallback"])
    assert (apart_status, list(found(apart))) == (1, ["bootstrap-interface"])
    assert "gloo-loopback" in [finding["code"] for finding in apart["findings"]]
