"""Addresses and routes that keep the two ends of a link apart. `routing` makes an error of one that stops NCCL."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from inspector.checks import links, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, listed, unique
from inspector.checks.measured import measured
from inspector.fabric import mismatches as of_fabric
from inspector.fabric.mismatches import Mismatch
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint, is_broadcast
from inspector.fabric.routes import Ip

MOST_MENDED = 8


@lru_cache(maxsize=1)  # several checks ask in turn
def mismatches(case: Case) -> list[Mismatch]:
    """A port that is unlike its rail, or a cable in the wrong place, says it better."""
    if case.defects or links.miscabled(case):
        return []
    # On a host with many GPUs, a port that the device list leaves out is usually meant for something else.
    ends = case.fabric.active if case.now.one_gpu_each else links.selected(case)
    plugs = {end.plug for end in ends if end not in case.model.auxiliary}
    return [one for one in of_fabric.mismatches(case.fabric) if {one.end.plug, one.fellow.plug} <= plugs]


def readdressing(case: Case, found: list[Mismatch]) -> str:
    lines, given = [], set[Ip]()
    for one in found:
        new = of_fabric.free_beside(case.fabric, one.end, one.fellow, given)
        if not new or len(one.end.interfaces) > 1 or len(found) > MOST_MENDED:
            return f"Put both ends of each link in one subnet: {links.NETPLAN}"
        given.add(new.ip)
        for verb, address in (("del", one.end.addresses[0]), ("add", new)):
            words = "sudo", "ip", "address", verb, address, "dev", links.netdev(one.end)
            lines.append(paste.command(*words, on=[one.end.host]))
    return "\n".join(["Put both ends of each link in one subnet:", *lines, links.PERSIST])


def in_other_subnets(case: Case, error: bool) -> Finding:
    found = mismatches(case)
    hosts = unique(end.host for one in found for end in (one.fellow, one.end)[not one.tied :])
    return Finding(
        code="address-plan",
        severity="error" if error else "warning",
        hosts=hosts,
        message=f"Ports on {listed(hosts)} are not in the subnet of the ports that they are cabled to.",
        evidence=capped(
            f"{one.end} has {listed(one.end.addresses)}, and faces {one.fellow} with {listed(one.fellow.addresses)}"
            for one in found
        ),
        fix=readdressing(case, found),
    )


def diverted(case: Case, ends: Collection[Endpoint], error: bool) -> Finding | None:
    """Links of these ports that are in one subnet, and that a route or a sysctl stops all the same."""
    if any(links.overlaps(case)):
        return None  # subnet-overlap says it
    stopped = [
        link
        for link in measured(case)
        if link.predicted in (Verdict.NO_ROUTE, Verdict.NOT_FORWARDED, Verdict.ARP_REFUSED)
        and all(end in ends and end.addresses for end in link.pair)
        and link.pair.first.addresses[0].network == link.pair.second.addresses[0].network
    ]
    if not stopped:
        return None
    ways = [way for link in stopped[:2] for way in (link.pair, link.pair[::-1])]
    commands = (
        paste.command("ip", "route", "get", far.addresses[0].ip, "from", own.addresses[0].ip, on=[own.host])
        for own, far in ways
    )
    hosts = unique(host for link in stopped for host in link.pair.hosts)
    return Finding(
        code="address-plan",
        severity="error" if error else "warning",
        hosts=hosts,
        message=f"A route, a VLAN or an ARP setting on {listed(hosts)} stops ports that share a link and a subnet.",
        evidence=capped(f"{link.pair}: {link.predicted.meaning}" for link in stopped),
        fix="\n".join(["Each of these must name the port itself, with no `via`:", *commands])
        + "\nRemove the route or rule that wins, such as a VPN's, or move the link to another subnet. "
        "If they do, compare the ports' VLANs, rp_filter and arp_ignore.",
    )


def behind(case: Case, ends: Collection[Endpoint], error: bool) -> Finding | None:
    """The fault of addressing, if any, for which these ports fail."""
    if any(one.end in ends or one.fellow in ends for one in mismatches(case)):
        return in_other_subnets(case, error)
    return next(broadcasts(case), None) or diverted(case, ends, error)


def broadcasts(case: Case) -> Iterator[Finding]:
    lanes = (lane for node in case.now.known for lane in node.lanes)
    wrong = [
        (lane.endpoint, address)
        for lane in lanes
        for address in lane.endpoint.addresses
        if lane.gid and lane.gid.address == str(address.ip) and is_broadcast(address)
    ]
    if wrong:
        yield Finding(
            code="address-plan",
            severity="error",
            hosts=unique(end.host for end, _ in wrong),
            message=f"Ports on {listed(end.host for end, _ in wrong)} have the broadcast address of their subnet.",
            evidence=capped(f"{end} has {address}, the last address of {address.network}" for end, address in wrong),
            fix=f"Give each an address between its subnet's first and last: {links.NETPLAN}",
        )


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric and not case.foreign:
        yield from broadcasts(case)
        if mismatches(case):
            yield in_other_subnets(case, False)
