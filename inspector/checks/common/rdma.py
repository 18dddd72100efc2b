"""What a host or its container lacks of what RDMA needs."""

from typing import NamedTuple

from inspector.checks.common.containers import RDMA_FLAGS, add_flags
from inspector.checks.common.ports import is_spark
from inspector.checks.fixes import Command, Fix
from inspector.facts.snapshot import Host, HostFacts, Unreadable, Verbs

COMPOSE_KEYS = "`devices: [/dev/infiniband]`, `cap_add: [IPC_LOCK]` and `ulimits: {memlock: -1}`"
INSTALL_IN_IMAGE = Command("RUN apt-get update && apt-get install -y libibverbs1 ibverbs-providers")
INSTALL_ON_HOST = ("Install the library and its providers:", Command("sudo apt install libibverbs1 ibverbs-providers"))


class Lack(NamedTuple):
    code: str
    cause: str
    fix: Fix


def lack_in_container(facts: HostFacts) -> Lack | None:
    """Return what a container lacks of a host that has RDMA."""
    if isinstance(facts.verbs, Unreadable) or (facts.verbs and facts.verbs.devices):
        return None
    if not (isinstance(facts.device_nodes, list) and facts.device_nodes):
        fix = add_flags(RDMA_FLAGS, COMPOSE_KEYS)
        if facts.verbs is None:
            fix += ("The image also lacks libibverbs. Add this to the image:", INSTALL_IN_IMAGE)
        return Lack("no-rdma-device", "the container lacks the host's /dev/infiniband", fix)
    fix = ("Add this to the image:", INSTALL_IN_IMAGE)
    if facts.verbs is None:
        return Lack("no-verbs-library", "the image has no libibverbs.so.1", fix)
    mounted = "If it has them, the devices may be mounted with -v, which does not let it open them."
    fix += add_flags(RDMA_FLAGS, COMPOSE_KEYS, before=mounted)
    return Lack("no-verbs-library", "the image's libibverbs opens none of the RDMA devices", fix)


def lack_of(host: Host, facts: HostFacts) -> Lack | None:
    """Return the first thing that keeps NCCL from opening an RDMA device on the host, if anything does."""
    fix: Fix
    if facts.container and facts.container.host_devices and facts.container.host_device_nodes:
        return lack_in_container(facts)
    if facts.devices == []:
        load_driver = Command("sudo modprobe mlx5_ib")
        if is_spark(host):
            fix = ("On a DGX Spark the ConnectX leaves the PCI bus while no cable is in: plug one in.",)
        else:
            fix = ("See that `lspci` lists the NIC, and load its driver:", load_driver)
        return Lack("no-rdma-device", "/sys/class/infiniband lists no device", fix)
    if facts.verbs is None:
        return Lack("no-verbs-library", "libibverbs.so.1 does not load", INSTALL_ON_HOST)
    if not isinstance(facts.verbs, Verbs) or facts.verbs.devices:
        return None
    if isinstance(facts.device_nodes, list) and any(name.startswith("uverbs") for name in facts.device_nodes):
        fix = (*INSTALL_ON_HOST, "If they are there, check that this user may open /dev/infiniband/uverbs*.")
        return Lack("no-verbs-library", "libibverbs opens none of the RDMA devices", fix)
    fix = (
        "Give a container the devices:",
        Command(RDMA_FLAGS),
        "On a host, load their driver:",
        Command("sudo modprobe ib_uverbs"),
    )
    return Lack("no-rdma-device", "/dev/infiniband has no uverbs device", fix)
