"""RDMA ports, and the sockets that they share."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from ipaddress import IPv4Interface, IPv6Interface
from typing import NamedTuple

from inspector.fabric.routes import Ip
from inspector.snapshot.addresses import ip_address, ip_interface
from inspector.snapshot.facts import Device, Gid, Host, Interface, Port

Address = IPv4Interface | IPv6Interface
NO_LID = 0xFFFF


@cache
def leading_number(text: str | None) -> float | None:
    match = re.match(r"\d+(\.\d+)?", text or "")
    return float(match[0]) or None if match else None


class Plug(NamedTuple):
    """Where one cable goes in. On a DGX Spark two RDMA devices, in two PCI domains, share each."""

    host: str
    card: str
    socket: str


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One port of one RDMA device."""

    host: str
    device: Device
    port: Port
    plug: Plug
    interfaces: tuple[Interface, ...]  # its netdev, then any VLANs on it
    addresses: tuple[Address, ...]  # without IPv6 link-local ones

    @property
    def name(self) -> str:
        return self.device.name if len(self.device.ports) == 1 else f"{self.device.name}:{self.port.number}"

    @property
    def active(self) -> bool:
        return self.port.state == "ACTIVE"

    @property
    def roce(self) -> bool:
        return self.port.link_layer == "Ethernet"

    @property
    def gids(self) -> list[Gid]:
        return self.port.gids if isinstance(self.port.gids, list) else []

    @property
    def lid(self) -> int | None:
        """None where it has none of its own, as on RoCE and some virtual functions."""
        return self.port.lid if self.port.lid and self.port.lid != NO_LID else None

    @cached_property
    def pci_address(self) -> str:
        return (self.device.pci_path or "").rpartition("/")[2]

    @cached_property
    def pci_slot(self) -> str:
        """Functions of one slot share its PCIe link."""
        return (self.device.physical_function or self.pci_address).rpartition(".")[0]

    @property
    def speed(self) -> float:
        """In Gb/s, and 0 if it is not known."""
        return leading_number(self.port.rate) or 0

    def interface(self, name: str | None) -> Interface | None:
        for interface in self.interfaces:
            if interface.name == name:
                return interface
        return None

    def __str__(self) -> str:
        return f"{self.host} {self.name}"


@cache
def routable(text: str) -> Address | None:
    address = ip_interface(text)
    return None if address.version == 6 and address.is_link_local else address


def addresses_of(interface: Interface) -> list[Address]:
    return [address for address in map(routable, interface.addresses) if address is not None]


def is_broadcast(address: Address) -> bool:
    """As the fourth of a /30 is. The kernel accepts it, and the peer then takes it for no host's."""
    return address.version == 4 and address.network.prefixlen < 31 and address.ip == address.network.broadcast_address


@cache
def ip_of(text: str) -> Ip:
    return ip_address(text.partition("/")[0])


def plug_of(host: str, device: Device, port: Port) -> Plug:
    function = device.physical_function or (device.pci_path or "").rpartition("/")[2]
    if not function:
        return Plug(host, device.name, str(port.number))
    slot, _, number = function.rpartition(".")
    has_guid = device.system_guid and device.system_guid.strip("0:")
    # The card's GUID is the same in both PCI domains; the slot is not. A virtual function may have its own name.
    socket = port.plug_name if port.plug_name and not device.physical_function else f"p{number}"
    return Plug(host, str(device.system_guid) if has_guid else slot, f"{socket}/{port.number}")


def endpoints_of(host: Host) -> list[Endpoint]:
    interfaces = {interface.name: interface for interface in host.network.interfaces} if host.network else {}
    found = []
    for device in host.devices:
        for port in device.ports:
            if port.link_layer in ("Ethernet", "InfiniBand"):
                gids = port.gids if isinstance(port.gids, list) else []
                names = dict.fromkeys([port.netdev, *(gid.netdev for gid in gids)])
                own = tuple(interfaces[name] for name in names if name in interfaces)
                addresses = tuple(address for interface in own for address in addresses_of(interface))
                found.append(Endpoint(host.name, device, port, plug_of(host.name, device, port), own, addresses))
    return sorted(found, key=lambda endpoint: endpoint.pci_address)
