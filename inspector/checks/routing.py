"""Why connections fail. Each change that the nearest working settings cannot do without is one cause."""

from collections.abc import Iterator
from dataclasses import dataclass

from inspector.checks import addresses, links, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, listed, per_host, unique
from inspector.checks.library import loaded
from inspector.checks.loading import target, upgrades
from inspector.checks.remedies import blamed, examples, instructions, troubled
from inspector.checks.settings import present
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.nccl.agreement import disagreements
from inspector.nccl.changes import Change, differs
from inspector.nccl.model import Prediction
from inspector.nccl.search import Solution
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING


@dataclass
class Cause:
    case: Case
    change: Change
    solved: Prediction
    without: Prediction  # with every other cause mended

    @property
    def hosts(self) -> list[str]:
        return list(self.change.hosts)

    @property
    def certain(self) -> bool:
        """Leaving it makes something fail, and not merely doubtful."""
        before, after = (
            sum(one.carries(name) in ("fails", "tcp") for name in self.case.required)
            + sum(hop.status == "fails" for hop in (one.distinct("send_recv_neighbours") if one.over_rdma else []))
            for one in (self.without, self.solved)
        )
        return before > after or not self.without.over_rdma

    def finding(self, code: str, message: str, hosts: list[str] | None = None, fix: str = "") -> Finding:
        nodes, edits = self.case.now.nodes, self.change.edits
        names = unique(
            name for host in edits for name, value in edits[host].items() if differs(nodes[host], name, value)
        )
        status = "fails" if self.certain else "depends"
        mended = [
            fault
            for fault in troubled(self.without.all_uses(self.case.required), status)
            if self.change.kind in ("order", "algorithm", "lazy", "rails")
            or self.solved.hop(fault[0].hop.sender, fault[0].hop.receiver).status != status
        ]
        return Finding(
            code=code,
            severity="error" if self.certain else "warning",
            hosts=hosts or self.hosts,
            message=message,
            evidence=[*present(self.case, self.hosts, *names), *examples(mended)],
            fix=fix or instructions(self.case, {host: edits[host] for host in self.hosts}),
        )

    def working_around(self, found: Finding) -> Finding:
        """The change only avoids ports whose addresses are at fault, and those are the cause."""
        workaround = self.finding("", "")
        found.evidence += [line for line in workaround.evidence if " would " in line and found.code != "address-plan"]
        found.fix += f"\nOr do without those addresses. {workaround.fix}"
        return found

    def unaddressed(self, bare: list[Endpoint]) -> Finding:
        found = links.port_unaddressed(self.case, bare, "and NCCL uses them all the same", self.certain)
        return self.working_around(found)

    def upgrade(self) -> Finding:
        case = self.case
        versions = listed(case.now.versions[host] for host in self.hosts)
        routing = instructions(case, {node.name: {ROUTING: "1"} for node in case.now.known})
        upgrade = upgrades((case.fabric.hosts[host] for host in self.hosts), target(case.hosts, ">=2.30.7"))
        found = self.finding(
            "subnet-routing-unsupported",
            f"This cabling needs subnet-aware routing, which NCCL {versions} on {listed(self.hosts)} does not have.",
            fix=f"Load NCCL 2.30.7 or later, the same version on every host.\n{upgrade}\n{routing}".strip(),
        )
        found.evidence[:0] = loaded(case, self.hosts)
        return found

    def routing(self) -> Finding | None:
        # Where the library is too old, turning it on is part of that fix.
        hosts = [host for host in self.hosts if self.case.now.nodes[host].can_route]
        message = f"This cabling needs subnet-aware routing, and it is off on {listed(hosts)}."
        return self.finding("subnet-routing-off", message, hosts) if hosts else None

    def prefix(self) -> Finding | None:
        if any(name == PREFIX_LENGTH for name, _ in self.case.now.refused.values()):
            return None
        bits = listed(self.case.now.nodes[host].prefix_length for host in self.hosts)
        message = (
            f"NCCL compares {bits} bits of each address, whatever the netmask, and that does not tell the links apart."
        )
        return self.finding("subnet-prefix-length", message)

    def fusion(self) -> Finding:
        if self.change.reason:
            message = (
                "NCCL fuses each host's two ports into one device, and so pairs ports that are not cabled together."
            )
        else:
            message = (
                f"With NIC fusion off on {listed(self.hosts)}, a receiver names only one port, often the wrong one."
            )
        return self.finding("nic-fusion", message)

    def devices(self) -> Finding | None:
        nodes = self.without.nodes
        kept = {lane.endpoint for node in self.solved.known for lane in node.lanes}
        dropped = [lane.endpoint for node in self.without.known for lane in node.lanes if lane.endpoint not in kept]
        if empty := [host for host in self.hosts if not nodes[host].lanes]:
            effect = "falls back on TCP without a word" if self.without.transports == {"Socket"} else "cannot start"
            found = self.finding(
                "hca-selection", f"NCCL_IB_HCA matches no active port on {listed(empty)}, so NCCL {effect}.", empty
            )
            found.evidence += per_host(
                empty, lambda host: f"the active ports are {listed(e.name for e in nodes[host].offered)}"
            )
            return found
        verdicts = {verdict for _, _, verdict in troubled(self.without.uses("broadcast"))}
        if verdicts - {Verdict.NO_CABLE} == {Verdict.DUPLICATE_ADDRESS}:
            return None  # giving up the ports would only hide it
        if dropped and self.case.model.auxiliary.issuperset(dropped):
            message = f"NCCL is also given ports that look meant for storage or management on {listed(self.hosts)}."
            return self.finding("hca-selection", message)
        if bare := [end for end in links.bare(dropped) if self.case.fabric.segment(end).shared]:
            return self.unaddressed(bare)
        if cause := addresses.behind(self.case, set(dropped), self.certain):
            return self.working_around(cause)
        what = "ports that cannot reach the ones they would face" if dropped else "too few ports to reach every peer"
        found = self.finding("hca-selection", f"NCCL is given {what} on {listed(self.hosts)}.")
        found.evidence[1:1] = capped(
            per_host(self.hosts, lambda host: f"NCCL takes {listed(lane.endpoint.name for lane in nodes[host].lanes)}"),
            3,
        )
        alone = (end for end in dropped if end.addresses and not self.case.fabric.segment(end).shared)
        found.evidence += capped((f"no other host is in the subnet of {e} ({listed(e.addresses)})" for e in alone), 4)
        return found

    def gid(self) -> Finding:
        if self.change.narrows:
            return self.unaddressed(links.bare(self.case.fabric.active))
        moved = [
            (old, new)
            for before, after in zip(self.without.known, self.solved.known, strict=True)
            for old, new in zip(before.lanes, after.lanes, strict=True)
            if old.index != new.index
        ]
        hosts = unique(old.endpoint.host for old, _ in moved)
        pinned = any(self.case.now.nodes[host].settings.number("NCCL_IB_GID_INDEX", -1) >= 0 for host in hosts)
        subject = "The pinned GID index is wrong" if pinned else "NCCL picks the wrong GID"
        found = self.finding("gid-index", f"{subject} on {listed(hosts)}.", hosts)
        found.evidence[:0] = capped(
            (
                f"{old} should use index {new.index}" + (f" ({new.gid.address})" if new.gid else "")
                for old, new in moved
            ),
            4,
        )
        return found

    def rails(self) -> Finding:
        verb = "would" if self.certain else "may"
        return self.finding("cross-rail", f"NCCL {verb} join ports of different rails, which do not reach each other.")

    def order(self) -> Finding:
        order = self.solved.setup.order
        fix = f"Number the ranks along the cables, here and in the launcher:\n{paste.host_list(order)}"
        found = self.finding(
            "rank-order", "The ranks do not follow the cables, and NCCL's ring joins consecutive ranks.", fix=fix
        )
        found.evidence = examples(troubled(use for use in self.without.uses("broadcast")))
        return found

    def algorithm(self) -> Finding | None:
        now = self.case.now
        if now.refused or "NCCL_ALGO" in disagreements(now.known) or not all(now.choices("broadcast")):
            return None
        broken = [name for name in self.case.required if self.without.carries(name) != self.solved.carries(name)]
        patterns = unique(use.pattern for name in broken for use in self.without.uses(name) if use.status != "connects")
        names = listed("PAT" if pattern == "pat" else pattern.title() for pattern in patterns)
        message = f"NCCL {'picks' if self.certain else 'may pick'} {names} for some sizes of {listed(broken)}"
        return self.finding("no-cable", f"{message}, which joins hosts that have no link.")

    def lazy(self) -> Finding:
        message = "Lazy connection is off, so init connects Tree and PAT whatever NCCL_ALGO says, and they lack cables."
        return self.finding("eager-connect", message)

    def channels(self) -> Finding:
        return self.finding("setting-invalid", "With so few channels NCCL never gets to a port that reaches the peer.")


def causes(case: Case, solution: Solution) -> Iterator[Cause]:
    for change in solution.changes:
        without = solution.replacing(change)
        sound = case.now.whole_hosts and all(
            hop.status != "fails" and not hop.risky for hop in without.prediction.distinct("all_to_all")
        )
        if without.reach < solution.reach and not (change.narrows and sound):  # a mere doubt is worth no ports
            yield Cause(case, change, solution.prediction, without.prediction)


def odd_hosts(case: Case) -> list[str]:
    """On rails, the few hosts that are in every hop that may fail."""
    if case.now.one_gpu_each and not case.now.folded:
        return []
    pairs = [use.hop.hosts for use in case.now.all_uses(case.required) if use.hop.risky]
    by_class = case.now.folded or not pairs
    found = blamed(case.now, pairs) if by_class else sorted(set.intersection(*map(set, pairs)))
    return found if 2 * len(found) < len(case.hosts) else []


def odd_host(case: Case, hosts: list[str], fix: str) -> Finding:
    uses = [use for use in case.now.all_uses(case.required) if use.hop.risky]
    certain = any(use.status == "fails" for use in uses)
    return Finding(
        code="odd-host",
        severity="error" if certain else "warning",
        hosts=hosts,
        message=f"Connections with {listed(hosts)} {'would' if certain else 'may'} fail, and the others' would not.",
        evidence=examples(troubled(uses, "fails" if certain else "depends")),
        fix=f"Compare its GPUs, ports, routes and ARP settings with the others', or leave it out with --exclude.\n"
        f"Or steer around it. {fix}",
    )


def check(case: Case) -> Iterator[Finding]:
    if not case.uses_fabric or case.defects or links.miscabled(case):  # settings that suit a fault would mislead
        return
    explanations = {
        "upgrade": Cause.upgrade,
        "routing": Cause.routing,
        "prefix": Cause.prefix,
        "fusion": Cause.fusion,
        "devices": Cause.devices,
        "gid": Cause.gid,
        "rails": Cause.rails,
        "order": Cause.order,
        "algorithm": Cause.algorithm,
        "lazy": Cause.lazy,
        "channels": Cause.channels,
    }
    found = {cause.change.kind: cause for cause in causes(case, case.solutions.nearest)}
    findings = [one for kind, explain in explanations.items() if kind in found and (one := explain(found[kind]))]
    odd = odd_hosts(case) if findings else []
    # A change to every host that makes up for one is a way round, and no cause.
    around = [one for one in findings if odd and not set(one.hosts) <= set(odd)]
    if around:
        yield odd_host(case, odd, "\n".join(one.fix for one in around))
    yield from (one for one in findings if one not in around)
