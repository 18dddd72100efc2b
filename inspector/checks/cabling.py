"""What still fails under the best settings, so that a cable, an address or a driver must change."""

from collections.abc import Iterator

from inspector.checks import addresses, links
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, minority, per_host, unique
from inspector.checks.remedies import blamed, examples, troubled, with_peers
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.fabric.topology import ring_pairs

NO_RELAY = "NCCL never relays through a third host"
SUBNET_PER_LINK = (
    "Give both ends of each cable addresses in one subnet, and each cable and PCI half a subnet of its own."
)
REMAINDERS = {
    Verdict.LINK_LAYER: ("hca-selection", "Select ports of one link layer with NCCL_IB_HCA on every host."),
    **dict.fromkeys(
        (Verdict.EMPTY_GID, Verdict.ROCE_VERSION),
        ("gid-index", "Give every port an address of the same kind, and leave NCCL_IB_GID_INDEX unset."),
    ),
    Verdict.SAME_LID: ("cable-mismatch", "Two ports have one LID: take all hosts from one InfiniBand subnet."),
    Verdict.OTHER_PARTITION: (
        "ib-partition",
        "Have the subnet manager give every port the job's partition at one index.",
    ),
    Verdict.DUPLICATE_ADDRESS: ("duplicate-address", SUBNET_PER_LINK),
    Verdict.ARP_REFUSED: ("subnet-overlap", SUBNET_PER_LINK),
}


def islands(case: Case) -> Finding | None:
    """Groups of hosts, each under InfiniBand subnet managers of its own."""
    fabric = case.fabric
    managers = {
        name: frozenset(end.port.sm_lid for end in ends if end.active and not end.roce)
        for name, ends in fabric.endpoints.items()
    }
    managers = {name: lids for name, lids in managers.items() if lids}
    if case.shape.kind != "partitioned" or len(set(managers.values())) < 2:
        return None
    return Finding(
        code="no-cable",
        severity="error",
        hosts=minority(managers),
        message="The hosts are in different InfiniBand subnets, which do not reach each other.",
        evidence=capped(per_host(list(managers), lambda host: f"subnet manager at LID {listed(managers[host])}")),
        fix="Take all hosts from one subnet. If they should be one, check the links between their switches; "
        "`sminfo -C DEVICE` shows which manager a port sees.",
    )


def open_ring(case: Case) -> Iterator[Finding]:
    fabric = case.fabric
    breaks = [pair for pair in ring_pairs(case.shape.order) if fabric.adjacent(*pair) is False]
    ends = unique(host for pair in breaks for host in pair)
    if lacking := [host for host in ends if not fabric.endpoints[host]]:
        ends = lacking
    cut_off = [host for host in ends if not any(end.active for end in fabric.endpoints[host])]
    down = [end for host in cut_off or ends for end in fabric.endpoints[host] if not end.active]
    stray = [end for host in ends for end in fabric.endpoints[host] if end.active and not fabric.segment(end).shared]
    gap = f"the ring is open between {'; '.join(unique(listed(sorted(pair)) for pair in breaks[:3]))}"
    split = f"No order of these hosts closes a ring: {gap}, and {NO_RELAY}."
    fix = "List every host of the ring, or one cabled pair. If the cable is there, put its ends in one subnet."
    if len(case.hosts) in (2, len(cut_off)):
        gap = "no link joins the hosts"
    if len(case.hosts) == 2:
        split = f"No ports of {listed(case.fabric.hosts)} were found to share a cable or a subnet."
        fix = f"If a cable joins the two, put its ends in one subnet: {links.NETPLAN} Otherwise list two that have one."
    if lacking:
        return  # no-rdma-device says it
    if down and (cut_off or not stray):
        yield links.port_down(down, f"Ports are down on {listed(end.host for end in down)}, so {gap}.", True)
        return
    if not (case.now.one_gpu_each and not fabric.large) and (apart := islands(case)):
        yield apart
        return
    yield Finding(
        code="no-cable",
        severity="error",
        hosts=unique(end.host for end in stray) or ends,
        message=split,
        evidence=capped(
            f"{end} ({listed(end.addresses) or 'no address'}) has no peer among these hosts" for end in stray
        )
        or per_host(
            ends, lambda host: f"linked to {listed(o for o in fabric.hosts if o != host and fabric.between(host, o))}"
        ),
        fix=fix,
    )


def no_gids(ends: list[Endpoint]) -> Finding:
    hosts = unique(end.host for end in ends)
    return Finding(
        code="gid-index",
        severity="error",
        hosts=hosts,
        message=f"RoCE ports on {listed(hosts)} have no GID, as in a pod that has the device and none of its netdevs.",
        evidence=capped(f"the GID table of {end} is empty" for end in ends),
        fix="Use host networking, or attach a netdev of each NIC to the pod, with an address, as Multus does.",
    )


def remainder(case: Case) -> Iterator[Finding]:
    best = case.solutions.nearest.prediction
    faults = [fault for fault in troubled(best.all_uses(case.required)) if fault[1] is not None]
    cabled = [
        fault for fault in faults if case.fabric.adjacent(fault[0].hop.sender, fault[0].hop.receiver) is not False
    ]
    ends = unique(lane.endpoint for _, pair, _ in cabled if pair for lane in (pair.sender, pair.receiver))
    if empty := [end for end in with_peers(best, ends) if end.roce and end.port.gids == []]:
        yield no_gids(empty)
        return
    if bare := links.bare(with_peers(best, ends)):
        yield links.port_unaddressed(case, bare, "so NCCL cannot match them with their peers", True)
        return
    # Subnet-aware routing passes a port by that is in the wrong subnet, and then fails on another.
    between = {link for use, _, _ in cabled for link in case.fabric.between(*use.hop.hosts)}
    if cause := addresses.behind(case, {*ends, *(end for link in between for end in link.endpoints)}, True):
        yield cause
        return
    overlapping = any(links.overlaps(case))
    default = ("subnet-overlap" if overlapping else "address-plan", SUBNET_PER_LINK)
    for (code, fix), own in grouped((REMAINDERS.get(fault[2], default), fault) for fault in cabled).items():
        yield Finding(
            code=code,
            severity="error",
            hosts=blamed(best, (use.hop.hosts for use, _, _ in own)),
            message="With these addresses no NCCL settings join the hosts, although they share a link.",
            evidence=examples(own),
            fix=fix,
        )


def stuck_eager(case: Case) -> Iterator[Finding]:
    best = case.solutions.nearest.prediction
    missing = [fault for fault in troubled(best.init_uses) if fault[2] is Verdict.NO_CABLE]
    if missing:
        yield Finding(
            code="eager-connect",
            severity="error",
            hosts=[node.name for node in best.known if not node.lazy],
            message="This driver or NCCL cannot connect lazily, so init connects Tree and PAT, and they lack cables.",
            evidence=examples(missing),
            fix="Use NCCL 2.22 or later, on a driver for CUDA 12 or later with virtual memory management.",
        )


def all_to_all(case: Case) -> Finding:
    insisted = "all_to_all" in case.required
    missing = [
        fault
        for fault in troubled(case.now.uses("all_to_all"))
        if case.fabric.adjacent(fault[0].hop.sender, fault[0].hop.receiver) is False
    ]
    return Finding(
        code="no-cable",
        severity="error" if insisted else "info",
        hosts=blamed(case.now, (use.hop.hosts for use, _, _ in missing)) if insisted else [],
        message=f"This cabling cannot carry all-to-all under any settings: {NO_RELAY}.",
        evidence=examples(((use, None, Verdict.NO_CABLE) for use, _, _ in missing), 2) if insisted else [],
        fix="Use an engine mode that is built on all-gather, or a switch.",
    )


def check(case: Case) -> Iterator[Finding]:
    if not case.uses_fabric or case.foreign or any(node.transport == "plugin" for node in case.now.known):
        return
    if case.defects:  # `rails` says it
        return
    if not case.shape.closed:
        yield from () if links.recabled(case) else open_ring(case)  # moving those plugs may close it
    elif not links.miscabled(case):
        yield from remainder(case)
        yield from stuck_eager(case)
    if case.limited:
        yield all_to_all(case)
