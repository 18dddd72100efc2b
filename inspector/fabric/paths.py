"""Can two GIDs exchange data? A queue pair that reaches RTR proves less than that."""

from enum import Enum
from typing import Literal

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint, addresses_of, is_broadcast
from inspector.fabric.routes import Ip, look_up
from inspector.snapshot.addresses import ip_address
from inspector.snapshot.facts import Gid, Interface, Network, Unreadable

Status = Literal["connects", "depends", "fails"]


class Verdict(Enum):
    DIRECT = "connects", "the two ports share a link"
    NO_CABLE = "fails", "the two hosts share no link"
    WRONG_PORT = "fails", "the hosts share a link, but not between these two ports"
    LINK_LAYER = "fails", "one port is InfiniBand and the other RoCE"
    EMPTY_GID = "fails", "the GID index names an empty slot"
    ADDRESS_FAMILY = "fails", "one GID is IPv4 and the other is not"
    ROCE_VERSION = "fails", "one GID is RoCE v1 and the other v2, so the queue pair comes up and carries nothing"
    DUPLICATE_ADDRESS = "fails", "the address is in use more than once"
    BROADCAST_ADDRESS = "fails", "the address is its subnet's broadcast address"
    NO_ROUTE = "fails", "the port has no route to the other address"
    NOT_FORWARDED = "fails", "the route leads through a host that does not forward, so nothing arrives"
    ARP_REFUSED = "fails", "rp_filter or an arp setting stops the right port from answering ARP"
    SAME_LID = "fails", "the two ports have the same LID, so they are in different InfiniBand subnets"
    NO_PARTITION = "fails", "a port's table of partitions has nothing where NCCL looks"
    OTHER_PARTITION = "fails", "the two ports would send in different partitions"
    LIMITED_MEMBERS = "fails", "both ports are limited members of their partition"
    LIMITED_MEMBER = "depends", "a port is a limited member of its partition, so it cannot reach itself or its like"
    PARTITION_UNKNOWN = "depends", "a port's table of partitions could not be read"
    SUBNET_UNKNOWN = "depends", "the ports may be in different InfiniBand subnets that look alike"
    VLAN_UNKNOWN = "depends", "only one of the ports is on a VLAN, which works only if a switch adds the tag"
    ARP_FLUX = "depends", "several ports of the peer answer ARP for the address, and the first answer wins"
    RELAYED = "depends", "the route leads through another host's kernel, which may not carry RoCE"
    ROUTED = "depends", "the route leads through a router, which the hosts' facts cannot vouch for"
    CABLING_UNKNOWN = "depends", "the addresses do not tell which port is cabled to which"
    UNREADABLE = "depends", "a host's devices, GIDs or routes could not be read"
    UNMODELLED = "depends", "a setting, plugin or patched library makes choices that cannot be predicted"

    def __init__(self, status: Status, meaning: str) -> None:
        self.status, self.meaning = status, meaning

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


def worst(*verdicts: Verdict) -> Verdict:
    return min(verdicts, key=lambda verdict: ("fails", "depends", "connects").index(verdict.status))


def on_one_link(fabric: Fabric, source: Endpoint, target: Endpoint) -> Verdict:
    linked = fabric.linked(source, target)
    if linked is False:
        return Verdict.WRONG_PORT if fabric.between(source.host, target.host) else Verdict.NO_CABLE
    return Verdict.DIRECT if linked else Verdict.CABLING_UNKNOWN


def in_one_subnet(fabric: Fabric, source: Endpoint, target: Endpoint) -> Verdict:
    verdict = on_one_link(fabric, source, target)
    if verdict is not Verdict.CABLING_UNKNOWN:
        return verdict
    return Verdict.SAME_LID if source.lid and source.lid == target.lid else Verdict.SUBNET_UNKNOWN


def answers_arp(host: Network, interface: Interface, asker: Ip, wanted: Ip) -> bool:
    """The kernel's arp_process: the source check, then arp_ignore, then arp_filter."""
    back = look_up(host, wanted, asker)
    returns_here = back is not None and back.interface == interface.name
    if (interface.rp_filter == 1 or interface.arp_filter) and not returns_here:
        return False
    if (interface.rp_filter and back is None) or interface.arp_ignore == 8:
        return False
    owned = [address for address in addresses_of(interface) if address.ip == wanted]
    if interface.arp_ignore == 2:
        return any(asker in address.network for address in owned)
    return bool(owned) or interface.arp_ignore != 1


def resolves(fabric: Fabric, source: Endpoint, gid: Gid, target: Endpoint, remote: Gid) -> Verdict:
    """One direction, as the kernel resolves it: a route bound to the GID's netdev, then the neighbour."""
    here, there = ip_address(gid.address), ip_address(remote.address)
    own, peer = fabric.hosts[source.host].network, fabric.hosts[target.host].network
    if gid.version == 1 and there.version == 6 and there.is_link_local:
        return on_one_link(fabric, source, target)  # the MAC address is taken out of the GID
    sending, receiving = source.interface(gid.netdev), target.interface(remote.netdev)
    if not (own and peer and sending and receiving):
        return Verdict.UNREADABLE
    if there.version == 4 and any(host == source.host for host, _ in fabric.owners.get(there, [])):
        return Verdict.DUPLICATE_ADDRESS

    if any(one.ip == there and is_broadcast(one) for one in target.addresses):
        return Verdict.BROADCAST_ADDRESS

    route = look_up(own, here, there, sending.name)
    if route is None and there.version == 6:  # IPv4 assumes that the address is on-link instead
        return Verdict.NO_ROUTE
    if route and route.gateway and ip_address(route.gateway) != there:
        relays = fabric.owners.get(ip_address(route.gateway))
        if gid.version == 1:
            return Verdict.NO_ROUTE  # RoCE v1 has no IP header
        if not relays:
            return Verdict.ROUTED
        return Verdict.RELAYED if any(interface.forwarding for _, interface in relays) else Verdict.NOT_FORWARDED

    verdict = on_one_link(fabric, source, target)
    if verdict is Verdict.NO_CABLE and route is None and target.host in fabric.routed:
        return Verdict.NO_ROUTE
    if verdict is not Verdict.DIRECT:
        return verdict
    if sending.vlan != receiving.vlan and (route is None or (sending.vlan and receiving.vlan)):
        return Verdict.NO_ROUTE
    if sending.vlan != receiving.vlan:
        verdict = Verdict.VLAN_UNKNOWN
    on_link = fabric.segment(source).hosts
    if any(host != target.host and host in on_link for host, _ in fabric.owners.get(there, [])):
        return Verdict.DUPLICATE_ADDRESS
    if there.version == 6:
        return verdict
    listeners = [one for end in on_link[target.host] for one in end.interfaces if one.vlan == receiving.vlan]
    answering = {one.name for one in listeners if answers_arp(peer, one, here, there)}
    if receiving.name not in answering:
        return Verdict.ARP_REFUSED
    return Verdict.ARP_FLUX if len(answering) > 1 else verdict


def path(fabric: Fabric, first: Endpoint, gid: Gid | None, second: Endpoint, remote: Gid | None) -> Verdict:
    if first.roce != second.roce:
        return Verdict.LINK_LAYER
    if not first.roce:
        return in_one_subnet(fabric, first, second)
    if any(isinstance(end.port.gids, Unreadable) for end in (first, second)):
        return Verdict.UNREADABLE
    if gid is None or remote is None:
        return Verdict.EMPTY_GID
    if ip_address(gid.address).version != ip_address(remote.address).version:
        return Verdict.ADDRESS_FAMILY
    both = worst(resolves(fabric, first, gid, second, remote), resolves(fabric, second, remote, first, gid))
    return worst(both, Verdict.ROCE_VERSION) if gid.version != remote.version else both
