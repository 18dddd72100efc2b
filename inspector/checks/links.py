"""Ports and their cables. These are warnings here; `routing` makes an error of one that stops a connection."""

from collections.abc import Iterator
from itertools import pairwise

from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, unique
from inspector.fabric.affinity import beside, bridges
from inspector.fabric.ports import Endpoint, Plug
from inspector.fabric.routes import MAIN_TABLE, Ip, look_up
from inspector.fabric.swaps import misplaced, swaps
from inspector.nccl.node import Node
from inspector.nccl.ports import admitted

PERSIST = "Put the same in the host's netplan file, or it is lost at the next boot."
NETPLAN = "`inspect links --netplan` prints addresses that suit the cabling."


def netdev(end: Endpoint) -> str:
    return end.port.netdev or end.name


def selected(case: Case) -> list[Endpoint]:
    """Where the device list matches nothing, mending it will bring in every port."""
    return [end for node in case.now.known for end in [lane.endpoint for lane in node.lanes] or node.offered]


def state(end: Endpoint) -> str:
    why = "switched off" if end.interfaces and not end.interfaces[0].up else end.port.physical_state
    addresses = f"; its address is {listed(end.addresses)}" if end.addresses else ""
    return f"{end} is {end.port.state}{f' ({why})' if why else ''}{addresses}"


def port_down(ends: list[Endpoint], message: str, error: bool) -> Finding:
    switched_off = [end for end in ends if end.interfaces and not end.interfaces[0].up]
    fix = "Reseat the cable at both ends. A DGX Spark whose cable was moved may need a reboot to reach full speed."
    if not any(len(bridges(end.device.pci_path)) < 2 for end in ends):  # a Spark has no PCIe switch
        fix = "Reseat the cable at both ends, and look at the switch port."
    if switched_off:
        fix = "Bring the ports up:\n" + "\n".join(
            paste.command("sudo", "ip", "link", "set", netdev(e), "up", on=[e.host]) for e in switched_off
        )
    elif any(end.port.state == "INIT" and not end.roce for end in ends):
        fix = "An InfiniBand port in INIT has a link and no subnet manager: start opensm, or the switch's own."
    return Finding(
        code="port-down",
        severity="error" if error else "warning",
        hosts=unique(end.host for end in ends),
        message=message,
        evidence=capped(map(state, sorted(ends, key=lambda end: not end.addresses))),
        fix=fix,
    )


def lost_to_gpus(node: Node) -> Iterator[Endpoint]:
    """InfiniBand needs no address, and a rail whose switch is off is down on every host alike."""
    for gpu in node.host.gpus if node.lanes else ():
        near = [end for end in node.endpoints if beside(gpu, end)]
        if not any(end.active for end in near):
            yield from (end for end in near if not end.roce and admitted(node, end))


def down(case: Case) -> Iterator[Finding]:
    """A port with no cable is normal, unless an address shows that it was meant to be used."""
    meant = [end for node in case.now.known for end in node.endpoints if end.addresses and not end.active]
    moved = recabled(case) if meant else set()
    if meant := [end for end in meant if end.plug not in moved]:
        yield port_down(meant, f"Ports that have an address are down on {listed(e.host for e in meant)}.", False)
    elif own := [end for node in case.now.known for end in lost_to_gpus(node) if end.plug not in moved]:
        message = f"A GPU's own NIC is down on {listed(end.host for end in own)}, so GPUs share a farther one."
        yield port_down(own, message, False)


def address_for(case: Case, end: Endpoint) -> str | None:
    """A free address in the subnet of a peer that has no partner on this host."""
    taken = {address.network for own in case.fabric.endpoints[end.host] for address in own.addresses}
    peers = [peer for peer in case.fabric.segment(end).endpoints if peer.host != end.host]
    peers = peers or [d.fellow for d in case.defects if d.end is end and d.fellow not in case.fabric.behind_routers]
    for peer in sorted(peers, key=lambda peer: peer.pci_slot != end.pci_slot):
        for address in peer.addresses:
            if address.network not in taken and address.version == 4:
                free = next((ip for ip in address.network.hosts() if ip not in case.fabric.owners), None)
                return f"{free}/{address.network.prefixlen}" if free else None
    return None


def port_unaddressed(case: Case, ends: list[Endpoint], effect: str, error: bool) -> Finding:
    known = {end: address for end in ends[:16] if (address := address_for(case, end))}
    commands = [
        paste.command("sudo", "ip", "address", "add", address, "dev", netdev(end), on=[end.host])
        for end, address in known.items()
    ]
    fix = f"Give both ends of each link an address, in a subnet of their own for each PCI half of a cable: {NETPLAN}"
    if not case.now.one_gpu_each:
        fix = "Give each an address on its rail. If a port is not meant for the job, leave it out of NCCL_IB_HCA."
    if len(set(known.values())) == len(ends):
        fix = "\n".join(["Give each an address in its peer's subnet:", *commands, PERSIST])
    return Finding(
        code="port-unaddressed",
        severity="error" if error else "warning",
        hosts=unique(end.host for end in ends),
        message=f"Ports on {listed(end.host for end in ends)} are up with no IP address, {effect}.",
        evidence=capped(f"{end} ({netdev(end)}) has only link-local GIDs" for end in ends),
        fix=fix,
    )


def bare(ends: list[Endpoint]) -> list[Endpoint]:
    return [end for end in ends if end.roce and end.interfaces and not end.addresses]


def unaddressed(case: Case) -> Iterator[Finding]:
    # On a host with many GPUs, a port that the device list leaves out is usually meant for something else.
    cabled = {end for end in case.fabric.active if case.now.one_gpu_each and case.fabric.segment(end).shared}
    wrong_mode = {one.end for one in case.defects if one.kind == "mode"}
    wanted, moved = {*selected(case), *cabled} - case.model.auxiliary - wrong_mode, recabled(case)
    if ends := bare([end for end in case.fabric.active if end in wanted and end.plug not in moved]):
        effect = "so NCCL can at best use RoCE v1 on them, and cannot tell where they lead"
        yield port_unaddressed(case, ends, effect, False)


def duplicates(case: Case) -> Iterator[Finding]:
    users = grouped((address.ip, end) for end in case.fabric.active for address in end.addresses)
    clashes: dict[Ip, dict[tuple[str, str], str]] = {}
    for ip, ends in users.items():
        if len(owners := case.fabric.owners[ip]) > 1:
            # Devices of one bond, and a host's own aliases, share an address by design.
            places = {(end.host, netdev(end)): str(end) for end in ends}
            hosts = {end.host for end in ends}
            places |= {(host, one.name): f"{host} {one.name}" for host, one in owners if host not in hosts}
            clashes |= {ip: places} if len(places) > 1 else {}
    if clashes:
        harmless = all(case.now.carries(name) == "connects" for name in case.required)
        yield Finding(
            code="duplicate-address",
            severity="warning" if harmless else "error",
            hosts=unique(host for places in clashes.values() for host, _ in places),
            message=f"More than one port has the address {listed(clashes)}.",
            evidence=capped(f"{ip} is on {listed(places.values())}" for ip, places in clashes.items()),
            fix="Give every port an address of its own, and every cable its own subnet.",
        )


def source_routed(case: Case, end: Endpoint) -> bool:
    """The recipe for rails in one subnet: a rule sends the port's traffic through it, and only it answers ARP."""
    network, own = case.fabric.hosts[end.host].network, end.addresses[0]
    route = look_up(network, own.ip, own.network[0]) if network else None
    answers = all(one.arp_ignore in (1, 2) or one.arp_filter for one in end.interfaces)
    return bool(route and route.table != MAIN_TABLE and end.interface(route.interface) and answers)


def overlaps(case: Case) -> Iterator[Finding]:
    lines = []
    for host, _ in case.known:
        own = [end for end in case.fabric.endpoints[host.name] if end.active and end.roce]
        ports = {interface.name: end for end in own for interface in end.interfaces}
        subnets = [(address.network, name) for name, end in ports.items() for address in end.addresses]
        subnets = [(network, name) for network, name in subnets if name == netdev(ports[name])]
        every = [*subnets, *case.fabric.other_subnets(host.name)]
        spans = [(net.version, int(net.network_address), int(net.broadcast_address), name) for net, name in every]
        if all(a[0] != b[0] or a[2] < b[1] for a, b in pairwise(sorted(spans))):
            continue
        for (network, name), (version, low, high, _) in zip(subnets, spans, strict=False):
            sharing = [
                other for family, first, last, other in spans if family == version and first <= high and low <= last
            ]
            if len(set(sharing)) > 1 and name == sharing[0]:
                if len(host.gpus) > 1 and all(one in ports and source_routed(case, ports[one]) for one in sharing):
                    continue
                lines.append((host.name, f"{host.name}: {listed(sharing)} share {network}"))
    if lines:
        yield Finding(
            code="subnet-overlap",
            severity="warning",
            hosts=unique(host for host, _ in lines),
            message="Several interfaces of one host are in one subnet, so neither NCCL nor ARP can tell them apart.",
            evidence=capped(line for _, line in lines),
            fix="Give each cable, and each PCI half of a cable, a subnet that nothing else on the host uses."
            if case.now.one_gpu_each
            else "Give each rail a subnet of its own. Or give each port a routing table with a rule on its address, "
            "and set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2.",
        )


def miscabled(case: Case) -> list[tuple[Endpoint, Endpoint]]:
    return misplaced(case.fabric)


def socket_name(case: Case, plug: Plug) -> str:
    return paste.one_line(netdev(next(end for end in case.fabric.endpoints[plug.host] if end.plug == plug)))


def recabling(case: Case, moves: list[tuple[Plug, Plug]]) -> Iterator[str]:
    filled = {end.plug for end in case.fabric.active}
    for move in moves:
        first, second = sorted(move, key=lambda plug: plug not in filled)
        one, other = socket_name(case, first), socket_name(case, second)
        here, there = paste.one_line(first.host), paste.one_line(second.host)
        if second not in filled:
            yield f"Move the cable at {here} from {one} to {other}{f' of {there}' * (there != here)}."
            filled ^= {first, second}
        elif here == there:
            yield f"Swap the two cables at {here}: those in {one} and {other}."
        else:
            yield f"Swap the cable in {one} of {here} with that in {other} of {there}."


def cables(case: Case) -> Iterator[Finding]:
    def far_end(end: Endpoint) -> str:
        peers = [peer for peer in case.fabric.segment(end).endpoints if peer.host != end.host]
        return listed([peer for peer in peers if peer.pci_slot == end.pci_slot] or peers, 3)

    if pairs := miscabled(case):
        moves = swaps(case.fabric)
        ends = unique(end for pair in pairs for end in pair)
        hosts = unique(plug.host for move in moves for plug in move)
        either_end = len(case.hosts) == 2 and all(end.active for end in ends)
        fine = all(case.now.carries(name) == "connects" for name in case.required)
        # On a switch the second port is the odd one out; a port with no cable leads nowhere.
        told = [(b, a) if b.active and len(case.fabric.segment(a).hosts) > 2 else (a, b) for a, b in pairs]
        yield Finding(
            code="cable-mismatch",
            severity="warning" if fine else "error",
            basis="observed",
            hosts=hosts if hosts and not either_end else unique(end.host for end in ends),
            message="The cables do not run where the addresses say.",
            evidence=capped(f"{a} shares a subnet with {b}, but its cable leads to {far_end(a)}" for a, b in told),
            fix="\n".join([*recabling(case, moves), f"Or leave the cables: {NETPLAN}" if moves else NETPLAN]),
        )


def recabled(case: Case) -> set[Plug]:
    """A cable in the wrong socket leaves one port down and another without an address, and that is one cause."""
    return {plug for move in swaps(case.fabric) for plug in move}


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric and not case.foreign:
        for subject in (duplicates, cables, down, unaddressed, overlaps):
            yield from subject(case)
