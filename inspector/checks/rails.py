"""A port that is unlike the rest of its rail. Settings might steer around it, but the port is the cause."""

from collections.abc import Iterable, Iterator

from inspector.checks import links, partitions, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, unique
from inspector.fabric.ports import Endpoint
from inspector.fabric.rails import Defect

FIRST_TABLE = 100
PASS_IT = "In a container, pass it the device."
SMINFO = "`sminfo -C DEVICE` shows which manager a port sees."


def finding(code: str, own: list[Defect], error: bool, message: str, evidence: Iterable[str], fix: str) -> Finding:
    """`{}` in the message stands for the hosts."""
    hosts = unique(one.host for one in own)
    return Finding(
        code=code,
        severity="error" if error else "warning",
        hosts=hosts,
        message=message.format(listed(hosts)),
        evidence=capped(evidence),
        fix=fix,
    )


def absent(own: list[Defect], error: bool) -> Finding:
    evidence = (f"{d.host} has nothing at {d.fellow.pci_address}, the place of {d.fellow}" for d in own)
    fix = f"Look for the card in `lspci` and for mlx5 errors in `dmesg`, then power-cycle the host. {PASS_IT}"
    return finding("no-rdma-device", own, error, "A NIC that the other hosts have is missing on {}.", evidence, fix)


def closed(own: list[Defect], error: bool) -> Finding:
    message = "A NIC that the other hosts use cannot be opened on {}."
    evidence = (f"{one.end} is up, and libibverbs does not open it" for one in own)
    fix = f"Check that its /dev/infiniband/uverbs* is there and that this user may open it. {PASS_IT}"
    return finding("no-rdma-device", own, error, message, evidence, fix)


def where(end: Endpoint) -> str:
    return f"has {listed(end.addresses)}" if end.roce else f"has the subnet manager at LID {end.port.sm_lid}"


def astray(own: list[Defect], error: bool) -> Finding:
    message = "Ports on {} are in another subnet than the rest of their rail."
    evidence = (f"{d.end} {where(d.end)}, and {d.fellow} {where(d.fellow)}" for d in own if d.end)
    if any(one.fellow.roce for one in own):
        subnets = listed(address.network for one in own for address in one.fellow.addresses)
        fix = f"Give each port an address in its rail's subnet: {subnets}."
        return finding("address-plan", own, error, message, evidence, fix)
    return finding("cable-mismatch", own, error, message, evidence, f"Plug each port into its rail's switch. {SMINFO}")


def twins(own: list[Defect]) -> Finding:
    message = "Ports of one rail on {} have the same LID, so they are in different InfiniBand subnets."
    evidence = (f"{listed(sorted(map(str, (d.end, d.fellow))))} both have LID {d.fellow.lid}" for d in own)
    fix = f"Take all hosts from one subnet, or check the links between their switches. {SMINFO}"
    return finding("cable-mismatch", own, True, message, evidence, fix)


def mode_command(end: Endpoint) -> str:
    """A ConnectX has a PCI function for each port, or before ConnectX-4 one for both."""
    function = end.device.physical_function or end.pci_address
    number = end.port.number + function.endswith(".1")
    setting = f"LINK_TYPE_P{number}={1 if end.roce else 2}"
    return paste.command("sudo", "mlxconfig", "-d", function or end.device.name, "set", setting, on=[end.host])


def wrong_mode(own: list[Defect], error: bool) -> Finding:
    message = "Ports on {} are set to another link mode than the rest of their rail."
    pairs = [(one.end, one.fellow) for one in own if one.end]
    evidence = (f"{a} is {a.port.link_layer} ({a.port.state}), and {b} {b.port.link_layer}" for a, b in pairs)
    fix = "\n".join(["Set the mode in the card, and reboot:", *capped(mode_command(end) for end, _ in pairs)])
    return finding("link-mode", own, error, message, evidence, fix)


def source_rule(case: Case, end: Endpoint) -> Iterator[str]:
    network, address = case.fabric.hosts[end.host].network, end.addresses[0]
    routes, ip = network.routes if network else [], ["sudo", "ip"] + ["-6"] * (address.version == 6)
    table = next((one.table for one in routes if one.gateway and end.interface(one.interface)), 254)
    if table > 252:  # it has no table of its own yet
        table = max([FIRST_TABLE, *(one.table for one in routes if one.table < 253)])
        table += 1 + case.fabric.endpoints[end.host].index(end)
        words = "route", "add", "default", "via", "GATEWAY", "dev", links.netdev(end), "table", table
        yield paste.command(*ip, *words, on=[end.host])
    yield paste.command(*ip, "rule", "add", "from", address.ip, "table", table, on=[end.host])


def unrouted(case: Case, own: list[Defect], error: bool) -> Finding:
    message = "The rails are routed, and ports on {} have no route to the rest of theirs."
    pairs = [(one.end, one.fellow) for one in own if one.end]
    evidence = (f"{a} ({listed(a.addresses)}) has no route to {b} ({listed(b.addresses)})" for a, b in pairs)
    commands = capped(line for end, _ in pairs[:8] for line in source_rule(case, end))
    lines = ["Send each port's traffic to its own switch, by a rule on its address:", *commands, links.PERSIST]
    return finding("rail-route", own, error, message, evidence, "\n".join(lines))


def check(case: Case) -> Iterator[Finding]:
    error = bool(case.defects) and any(case.now.carries(name) in ("fails", "tcp") for name in case.required)
    for kind, own in grouped((one.kind, one) for one in case.defects).items():
        ends = [one.end for one in own if one.end]
        if kind == "down":
            message = f"Ports are down on {listed(one.host for one in own)}, and up on the rest of their rail."
            yield links.port_down(ends, message, error)
        elif kind == "bare":
            yield links.port_unaddressed(case, ends, "unlike the rest of their rail", error)
        elif kind == "partition":
            yield partitions.outside(case, ends, error)
        elif kind == "twin":
            yield twins(own)
        elif worded := {"absent": absent, "closed": closed, "mode": wrong_mode}.get(kind):
            yield worded(own, error)
        elif not links.miscabled(case):
            yield astray(own, error) if kind == "astray" else unrouted(case, own, error)
