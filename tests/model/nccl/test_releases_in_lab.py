"""The rules that differ between releases: what NVIDIA's wheels do, and that the probe and the model say the same."""

import pytest

from tests.lab import Lab, load
from tests.lab.job import Job
from tests.support.command import in_lab

pytestmark = pytest.mark.lab


def env(**values):
    return {"env": {f"NCCL_{name}": value for name, value in values.items()}}


def dead_interface(name):
    """Each host has an addressed interface whose other end is down."""

    def commands(number):
        return [
            f"ip link add {name} type veth peer name far-end",
            f"ip address add 10.9.0.{number + 1}/24 dev {name}",
            f"ip link set {name} up",
        ]

    return {"hosts": {f"host-{number}": {"commands": commands(number)} for number in (0, 1)}}


COMM_ID = env(COMM_ID="192.0.2.1:29000")
UNNAMED = env(SOCKET_IFNAME=None)
OTHER_HOME = {"files": {"~/.nccl.conf": "NCCL_IB_DISABLE=1\n"}, "env": {"HOME": "/tmp/no-such-home"}}
ONE_DEVICE_LESS = {"hosts": {"host-1": env(IB_HCA="rocep1s0f1")}}
ONE_SUBNET = {
    "hosts": {
        "host-0": {"addresses": {"roceP2p1s0f1": "10.0.0.3/24"}},
        "host-1": {"addresses": {"roceP2p1s0f1": "10.0.0.4/24"}},
    }
}
CASES = {
    "ib0 has no carrier": ([dead_interface("ib0"), UNNAMED], {"2.27.7": "fails", "2.28.9": "connects"}),
    "NCCL_COMM_ID is set": ([COMM_ID], {"2.29.7": "fails", "2.28.9": "connects", "2.30.7": "connects"}),
    "NCCL_COMM_ID is set and ib0 has no carrier": (
        [dead_interface("ib0"), UNNAMED, COMM_ID],
        {"2.27.7": "fails", "2.28.9": "connects"},
    ),
    "NCCL_COMM_ID is on an interface without carrier": (
        [dead_interface("eth9"), env(COMM_ID="10.9.0.1:29000")],
        {"2.32.7": "fails"},
    ),
    "NCCL_COMM_ID is set and no interface has the name": ([COMM_ID, env(SOCKET_IFNAME="absent")], {"2.30.7": "fails"}),
    "a device has an empty port": (
        [env(IB_HCA="rocep1s0f1::0")],
        {"2.29.7": "tcp", "2.27.7": "tcp", "2.30.7": "connects"},
    ),
    "devices have rails and planes": (
        [env(IB_HCA="rocep1s0f1:1:0:0,roceP2p1s0f1:1:0:1")],
        {"2.30.7": "connects", "2.32.7": "connects"},
    ),
    "the device is the 33rd entry": ([env(IB_HCA="absent," * 32 + "rocep1s0f1")], {"2.27.7": "tcp", "2.32.7": "tcp"}),
    "the interface is the 17th entry": ([env(SOCKET_IFNAME="absent," * 16 + "enP7s7")], {"2.32.7": "fails"}),
    "HOME is not the account's": ([OTHER_HOME], {"2.29.7": "tcp", "2.30.7": "connects", "2.32.7": "connects"}),
    "nccl.conf has DOS line ends": (
        [{"files": {"/etc/nccl.conf": "NCCL_IB_HCA=rocep1s0f1\r\n"}}],
        {"2.29.7": "tcp", "2.30.7": "connects", "2.32.7": "connects"},
    ),
    "device counts differ": ([ONE_SUBNET, ONE_DEVICE_LESS], {"2.30.7": "connects", "2.32.7": "connects"}),
    "device counts differ and must not": (
        [ONE_SUBNET, ONE_DEVICE_LESS, env(IGNORE_NET_MISMATCH="0")],
        {"2.30.7": "fails", "2.29.7": "connects", "2.32.7": "fails"},
    ),
    "a setting is newer than the release": ([env(NETDEVS_POLICY="ALL")], {"2.27.7": "connects"}),
    "a list allows all but none": ([env(ALGO="^", PROTO="^")], {"2.27.7": "connects"}),
}
QUICK = ("ib0 has no carrier", "NCCL_COMM_ID is set", "HOME is not the account's")


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param(name, version, marks=[] if name in QUICK and place == 0 else [pytest.mark.slow])
        for name, (_, outcomes) in CASES.items()
        for place, version in enumerate(outcomes)
    ],
)
def test_the_wheel_does_as_predicted(name, version):
    overlays, outcomes = CASES[name]
    with Lab(load("pair", {"nccl": version}, env(SOCKET_RETRY_CNT="1"), *overlays)) as lab:
        _, report = in_lab(lab, "cluster", "--no-run")
        with Job(lab) as job:
            if job.run("init") != "ok" or job.run("allreduce:1024") != "ok":
                observed = "fails"
            else:
                observed = "tcp" if "Socket" in job.networks() else "connects"
            warnings = job.warnings()
    assert observed == outcomes[version], warnings
    assert report["operations"]["all_reduce"] == observed
