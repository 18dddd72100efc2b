"""Seeded models of server: how many GPUs and NICs it has, and where they are in its PCI tree."""

from dataclasses import dataclass

from .fabrics import Dice

H100 = {"name": "NVIDIA H100 80GB HBM3", "sm": 90, "nvlinks": 18}
A100 = {"name": "NVIDIA A100-SXM4-80GB", "sm": 80, "nvlinks": 12}
L40S = {"name": "NVIDIA L40S", "sm": 89, "nvlinks": 0}
GEN4, GEN5 = "16.0 GT/s PCIe", "32.0 GT/s PCIe"
RATES = {100: "100 Gb/sec (4X EDR)", 200: "200 Gb/sec (4X HDR)", 400: "400 Gb/sec (4X NDR)"}
STORAGE_BUS = 0xF1
AMD = 'vendor="AuthenticAMD" familyid="23" modelid="49"'
INTEL = 'vendor="GenuineIntel" familyid="6" modelid="143"'


@dataclass(frozen=True)
class Board:
    """`groups` has the number of GPUs and of NICs behind each PCIe switch."""

    groups: tuple[tuple[int, int], ...]
    gpu: dict
    gigabits: int
    sockets: int = 2
    switches: bool = True  # False where /sys shows each device on a root port of its own
    ports_per_nic: int = 1
    cpu: str = INTEL  # as a topology file gives it
    virtual: bool = False  # only a topology file tells the groups


# The shapes are those of the topology files that the clouds publish. The PCI addresses are the lab's own.
CLOUDS = {
    "Azure NDv4": Board(((2, 2),) * 4, A100, 200, sockets=4, switches=False, cpu=AMD, virtual=True),
    "Azure NDv5": Board(((1, 1),) * 8, H100, 400, switches=False, virtual=True),
    "AWS p4d": Board(((2, 1),) * 4, A100, 100, switches=False, virtual=True),
    "half an Azure NDv4": Board(((2, 2),) * 2, A100, 200, switches=False, cpu=AMD, virtual=True),
    "a quarter of an Azure NDv5": Board(((1, 1),) * 2, H100, 400, switches=False, virtual=True),
}


def _split(total: int, size: int) -> list[int]:
    return [min(size, total - start) for start in range(0, total, size)]


def board(dice: Dice) -> tuple[str, Board]:
    """A server with 1 to 8 GPUs, and a few words that describe it."""
    if dice.chance(0.17):
        name = dice.weighted(dict(zip(CLOUDS, (1, 1, 1, 3, 3), strict=True)))
        return name, CLOUDS[name]
    gpus = dice.weighted({1: 4, 2: 16, 3: 4, 4: 11, 5: 1, 6: 1, 7: 1, 8: 3})
    gpu = dice.pick((H100, H100, H100, A100, L40S, L40S)) if gpus > 1 else L40S
    gigabits, sockets = dice.pick((100, 200, 400, 400)), dice.pick((1, 2, 2))
    layout = dice.weighted({"a NIC each": 10, "two NICs for two": 3, "a NIC for two": 3, "root ports": 4})
    if layout == "root ports":
        groups = tuple((count, 1) for count in _split(gpus, dice.pick((gpus, (gpus + 1) // 2))))
    elif layout == "a NIC each":
        groups = ((1, 1),) * gpus
    else:
        groups = tuple((count, 2 if layout == "two NICs for two" else 1) for count in _split(gpus, 2))
    ports = 2 if sum(nics for _, nics in groups) <= 2 and dice.chance(0.35) else 1
    made = Board(groups, gpu, gigabits, sockets, switches=layout != "root ports", ports_per_nic=ports)
    return f"{gpus} {gpu['name']}, {layout}", made


def _buses(made: Board) -> list[tuple[int, list[int], list[int]]]:
    """For each group, the bus of its switch, those of its GPUs and those of its NICs."""
    found, bus = [], 0x10
    for gpus, nics in made.groups:
        own = [bus + 4 + 3 * place for place in range(gpus + nics)]
        found.append((bus, own[:gpus], own[gpus:]))
        bus = own[-1] + 8
    return found


def _socket(made: Board, group: int) -> int:
    return group * made.sockets // len(made.groups)


def profile(made: Board, infiniband: bool, storage: bool) -> dict:
    """The board as profiles.yaml would have it. Rail N is port N, and a storage NIC comes after them."""
    gpus, devices = [], []
    for group, (switch, gpu_buses, nic_buses) in enumerate(_buses(made)):
        place = {
            "switch": f"{switch:02x}" if made.switches else None,
            "numa_node": 0 if made.virtual else _socket(made, group),
        }
        gpus += [{"pci": f"0000:{bus:02x}:00.0", **place} for bus in gpu_buses]
        for address in (f"0000:{bus:02x}:00.{port}" for bus in nic_buses for port in range(made.ports_per_nic)):
            rail = len(devices)
            names = {"name": f"mlx5_{rail}", "netdev": f"rail{rail}"}
            devices.append({**names, "pci": address, "port": rail, "infiniband": infiniband, **place})
    if storage:
        names = {"name": f"mlx5_{len(devices)}", "netdev": "storage0"}
        devices.append({**names, "pci": f"0000:{STORAGE_BUS:02x}:00.0", "port": len(devices), "rate": RATES[100]})
    link = {"link_speed": GEN5 if made.gpu is H100 else GEN4, "link_width": 16}
    return {
        "cpu_arch": "x86_64",
        "numa_node": 0,
        "management": "eno1",
        "gpu": {**made.gpu, **link, "discrete": True},
        "gpus": gpus,
        "nic": {**link, "rate": RATES[made.gigabits], "gid_table_size": 32, "mtu": 4200},
        "devices": devices,
        "modules": ["nvidia_peermem"],
        "sysctl": {
            f"net.ipv4.conf.all.{key}": n for key, n in (("arp_ignore", 1), ("arp_announce", 2), ("rp_filter", 2))
        },
    }


def topology_file(made: Board) -> str:
    """The text of a topology file that puts each group behind a switch."""
    link = f'link_speed="{GEN5 if made.gpu is H100 else GEN4}" link_width="16"'
    switches: dict[int, list[str]] = {}
    for group, (_, gpu_buses, nic_buses) in enumerate(_buses(made)):
        devices = [(bus, "0x030200") for bus in gpu_buses] + [(bus, "0x020700") for bus in nic_buses]
        switches.setdefault(_socket(made, group), []).extend(
            [
                f'    <pci busid="ffff:ff:{group + 1:02x}.0" class="0x060400" {link}>',
                *(f'      <pci busid="0000:{bus:02x}:00.0" class="{kind}" {link}/>' for bus, kind in devices),
                "    </pci>",
            ]
        )
    lines = ['<system version="1">']
    for socket, inside in switches.items():
        lines += [f'  <cpu numaid="{socket}" affinity="ffffffff" arch="x86_64" {made.cpu}>', *inside, "  </cpu>"]
    return "\n".join([*lines, "</system>", ""])
