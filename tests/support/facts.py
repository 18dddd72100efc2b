"""The snapshot that the probe would take of a lab scenario, made without a lab.

`tests/collect/test_probe.py` holds the two equal.
"""

import json
from functools import cache
from ipaddress import ip_interface
from pathlib import Path

from inspector.agent import topology_file
from inspector.checks.context import Context
from inspector.facts.link_tests import LinkTests, PathMtu
from inspector.facts.run import Run
from inspector.facts.snapshot import (
    Beacon,
    Cuda,
    Device,
    Gid,
    Gpu,
    Host,
    HostFacts,
    Interface,
    Library,
    Memory,
    Network,
    Pkey,
    Plugin,
    Port,
    Route,
    Snapshot,
    TopologyFile,
    Unreadable,
    Verbs,
)
from inspector.inputs.inventory import Variable
from inspector.report.build import build
from tests import lab
from tests.lab.lab import inventory
from tests.lab.scenario import gids
from tests.lab.sysfs import card, cpu_topology, pci_chain

GIB = 1 << 30
UNSUPPORTED = Unreadable("Not Supported")
DECLINING_PLUGIN = Plugin("libnccl-net.so", "/opt/plugin/libnccl-net.so", [9, 10, 11, 12], "Declining")


@cache
def parameters(version):
    """Names read from NVIDIA's wheels, each with the releases that have it."""
    known = json.loads(Path(__file__).with_name("parameters.json").read_text())
    return sorted(name for versions, names in known.items() if version in versions.split() for name in names.split())


def pci_path(address, switch=None):
    return "/".join(["/sys/devices", *pci_chain(address, switch)])


def device_facts(host, index, device):
    up, nic, guid = device.link is not None, host.profile["nic"], f"0200:0003:00{host.number + 1:02x}:00"
    roce = not device.infiniband
    table = [
        Gid(slot, str(entry[0].ipv4_mapped or entry[0]), *([int(entry[1][-1]), device.netdev] if roce else [None]))
        for slot, entry in enumerate(lab.gid_table(device, 16))
        if entry
    ]
    port = Port(
        1,
        "ACTIVE" if up else "DOWN",
        "Ethernet" if roce else "InfiniBand",
        table,
        "LinkUp" if up else "Disabled",
        device.rate if up else "40 Gb/sec (4X QDR)",
        device.netdev,
        f"p{device.pci[-1]}",
        *([] if roce else [device.lid, device.sm_lid, [Pkey(0, 0xFFFF)]]),
    )
    return Device(
        device.name,
        [port],
        pci_path(device.pci, device.switch),
        pci_speed=nic["link_speed"],
        pci_width=nic["link_width"],
        numa_node=device.numa_node,
        node_guid=f"{guid}{index + 1:02x}",
        system_guid=f"{guid}{card(host, device) + 1:02x}",
        firmware="28.45.4028",
        trained_speed=nic["link_speed"],
        trained_width=nic["link_width"],
    )


def gpu_facts(gpu):
    return Gpu(
        gpu["name"],
        gpu["pci"],
        UNSUPPORTED,
        gpu["sm"],
        not gpu.get("discrete"),
        True,
        UNSUPPORTED,
        [],
        pci_path(gpu["pci"], gpu["switch"]),
        gpu["numa_node"],
        gpu.get("nvlinks", 0),
        dma_buf=False,
        nvswitch=bool(gpu.get("nvlinks")),
    )


def network_facts(host):
    sysctl = {
        key: host.sysctl.get(f"net.ipv4.conf.all.{key}", 0) for key in ("arp_ignore", "rp_filter", "accept_local")
    }
    interfaces = [
        Interface("lo", 65536, ["127.0.0.1/8", "::1/128"], **sysctl),
        Interface(host.profile["management"], 1500, [host.management_address], **sysctl),
    ]
    for device in host.devices:
        up = device.link is not None
        addresses = [
            *(str(ip_interface(text)) for text in device.addresses),
            *([f"{gids(device)[0]}/64"] if up else []),
        ]
        interfaces.append(Interface(device.netdev, device.mtu, addresses, running=up, mac=device.mac, **sysctl))
    routes = [
        Route(str(address.network), interface.name, metric=0 if address.version == 4 else 256)
        for interface in interfaces[1:]
        for address in map(ip_interface, interface.addresses)
    ]
    for command in filter(lambda command: command.startswith("ip route"), host.commands):
        _, _, _, _, _, gateway, _, metric = command.split()  # ip route add default via GATEWAY metric N
        through = next(route for route in routes if ip_interface(gateway).ip in ip_interface(route.destination).network)
        routes.append(Route("0.0.0.0/0", through.interface, gateway, int(metric)))
    return Network(interfaces, routes)


def topology_facts(host):
    """The file that the host's own NCCL_TOPO_FILE names, or else the one at the default path."""
    path = host.env.get("NCCL_TOPO_FILE", topology_file.DEFAULT_PATH)
    text = (host.files | {topology_file.DEFAULT_PATH: host.topology_file or cpu_topology(host)}).get(path)
    if text is None:
        return TopologyFile(path, unused="No such file or directory")
    try:
        elements = topology_file.elements(text)
    except topology_file.Malformed as error:
        return TopologyFile(path, malformed=str(error))
    placed = topology_file.placed_devices(elements)
    present = [device.pci for device in host.devices] + [gpu["pci"] for gpu in host.gpus]
    absent = [bus_id for bus_id in placed if bus_id not in present]
    return TopologyFile(path, digest=topology_file.digest(elements), devices=placed, absent=absent)


def host_facts(host):
    devices = [device_facts(host, index, device) for index, device in enumerate(host.devices)]
    return HostFacts(
        hostname=host.name,
        devices=devices,
        network=network_facts(host),
        verbs=Verbs([device.name for device in devices]),
        cuda=Cuda(13000, UNSUPPORTED, list(map(gpu_facts, host.gpus))),
        library=Library("/opt/nccl/lib/libnccl.so.2", host.nccl, list(parameters(host.nccl))),
        memory=Memory(110 * GIB),
        device_nodes=["rdma_cm", *(f"uverbs{index}" for index in range(len(devices)))],
        peer_memory=True if host.profile.get("modules") else None,
        plugins=[DECLINING_PLUGIN] if host.declining_plugin else [],
        topology_file=topology_facts(host),
    )


def beacons(scenario, host):
    return [
        Beacon(device.netdev, other.name, far.netdev)
        for device in host.devices
        for other in scenario.ranks
        for far in other.devices
        if other is not host and device.link is not None and device.link == far.link
    ]


def unanswered_probes(scenario, host):
    """The MTU probes to the peers of a subnet, for each port that is alone on its link."""
    alone = [index for index, ends in enumerate(scenario.settings["links"]) if len(ends) == 1]
    return [
        PathMtu(device.netdev, other.name, far.netdev, 0, answers_arp=False)
        for device in host.devices
        if device.link in alone
        for other in scenario.ranks
        for far in other.devices
        if other is not host and far.link is not None and not subnets(device).isdisjoint(subnets(far))
    ]


def subnets(device):
    return {ip_interface(text).network for text in device.addresses}


def snapshot(source, *overlays, traced=False):
    """`traced` adds what cable discovery would hear, as in every run without --no-run."""
    scenario = source if isinstance(source, lab.Scenario) else lab.load(source, *overlays)
    written, hosts = inventory(scenario), []
    for host, entry in zip(scenario.ranks, written["hosts"], strict=True):
        env = written.get("env", {}) | (entry["env"] if isinstance(entry, dict) else {})
        variables = {name: Variable(value, "hosts.yaml") for name, value in env.items()}
        hosts.append(Host(host.name, host_facts(host), variables, beacons=beacons(scenario, host) if traced else []))
        if traced and (probes := unanswered_probes(scenario, host)):
            hosts[-1].link_tests = LinkTests(mtus=probes)
    return Snapshot(hosts)


def report(source, *overlays, traced=False, operations=()):
    taken = source if isinstance(source, Snapshot) else snapshot(source, *overlays, traced=traced)
    return build(Context(Run(taken, operations=list(operations))))


def codes(result, severity="error"):
    return [finding.code for finding in result.findings if finding.severity == severity]


def finding(result, code):
    """The one finding with that code that is more than a note."""
    (found,) = [finding for finding in result.findings if finding.code == code and finding.severity != "info"]
    return found
