"""Puts a run's facts, prediction and findings together."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from inspector.checks import diagnostics, gloo, job
from inspector.checks.case import Case
from inspector.checks.finding import grouped, unique
from inspector.checks.verdict import judge
from inspector.drift.changes import compare
from inspector.nccl.block import Block
from inspector.nccl.model import Use
from inspector.nccl.node import Lane
from inspector.report import environment, evidence
from inspector.report.model import (
    BlockReport,
    Communicator,
    Connection,
    End,
    HostSettings,
    Link,
    Port,
    Rank,
    Report,
    Routing,
    Topology,
)
from inspector.snapshot.run import STEPS, Run
from inspector.versions import numbers


def links(case: Case) -> Iterator[Link]:
    for segment in case.fabric.segments:
        if segment.shared:
            subnets = list(map(str, unique(address.network for end in segment.endpoints for address in end.addresses)))
            ports = {host: [end.name for end in ends] for host, ends in segment.hosts.items()}
            yield Link(ports, subnets, segment.measured, not segment.endpoints[0].roce, segment.certain)


def ports(case: Case) -> Iterator[Port]:
    defects = {one.end.plug: one.kind for one in case.defects if one.end}
    for plug, ends in grouped((end.plug, end) for own in case.fabric.endpoints.values() for end in own).items():
        devices = {end.name: list(map(str, end.addresses)) for end in ends}
        yield Port(plug.host, devices, any(end.active for end in ends), defects.get(plug))
    yield from (Port(one.host, {one.fellow.name: []}, False, one.kind) for one in case.defects if not one.end)


def topology(case: Case) -> Topology:
    fabric = case.fabric
    routed = [name for name in fabric.hosts if name in fabric.routed]
    unread = [name for name in fabric.hosts if not fabric.readable(name)]
    return Topology(case.shape.kind, list(case.shape.order), list(links(case)), list(ports(case)), routed, unread)


def predicted_ranks(case: Case) -> Iterator[Rank]:
    connecting = tuple(name for name in case.required if case.now.operations[name] != "fails")
    overrides = case.now.overrides(connecting) if connecting else {}
    for name, node in case.now.nodes.items():
        library, listener, own = node.host.library, case.now.listeners.get(name), node.transport == "IB"
        devices = [lane.endpoint.device.name for lane in node.lanes if own]
        fused = {str(nic.number): nic.name for nic in node.nics if own and len(nic.lanes) > 1}
        for rank in case.rank_numbers[name]:
            yield Rank(
                rank,
                name,
                nccl_version=library.version if library else None,
                nccl_path=library.path if library else None,
                network=node.transport if node.transport in ("IB", "Socket") else None,
                devices=devices,
                fused=fused,
                bootstrap=listener.interface if listener else None,
                overrides=sorted(overrides.get(name, ())),
                steps=dict.fromkeys(STEPS, "skipped"),
            )


def observed_ranks(case: Case) -> Iterator[Rank]:
    for rank, log in zip(case.ranks, case.logs, strict=True):
        library = case.fabric.hosts[rank.host].library
        yield Rank(
            rank.rank,
            rank.host,
            nccl_version=log.version or (library.version if library and rank.library in (None, library.path) else None),
            nccl_path=rank.library or (library.path if library else None),
            network=log.network,
            devices=list(log.devices.values()),
            fused={str(number): name for number, name in log.fused.items()},
            bootstrap=log.bootstrap[0] if log.bootstrap else None,
            overrides=sorted(log.overrides),
            steps=rank.steps,
            lines=evidence.lines(log),
        )


def gloo_ranks(case: Case) -> Iterator[Rank]:
    for rank in gloo.ranks(case):
        library = case.fabric.hosts[rank.host].library
        version, path = (library.version, library.path) if library else (None, None)
        yield Rank(rank.rank, rank.host, version, path, "Gloo", steps=rank.steps)


def connections(uses: Iterable[Use], failing: bool = False) -> list[Connection]:
    def end(lane: Lane) -> End:
        return End(lane.endpoint.host, lane.endpoint.name, lane.index, lane.gid.address if lane.gid else None)

    found: dict[object, Connection] = {}
    for use in uses:
        for pair in use.hop.queue_pairs:
            if failing and not use.status == pair.verdict.status == "fails":
                continue
            new = Connection(end(pair.sender), end(pair.receiver), [], pair.verdict.label, pair.verdict.status)
            used_by = found.setdefault(pair, new).used_by
            used_by[:] = unique([*used_by, use.pattern])
    return list(found.values())


def settings(case: Case) -> list[HostSettings]:
    return evidence.settings((node.name, evidence.values(node.settings)) for node in case.now.known)


def build(case: Case, verbose: bool = False, since: Run | None = None) -> Report:
    judgement, nodes = judge(case), case.now.known
    live = case.run.live if case.run.live and case.run.live.ranks else None
    ranks = list(observed_ranks(case) if case.ranks else gloo_ranks(case) if live else predicted_ranks(case))
    complete = all(map(case.fabric.readable, case.fabric.hosts))
    mends = judgement.verdict == "not-ready" and not case.defects and environment.mends(case)
    refuted = judgement.verdict == "ready"
    failing = () if refuted else tuple(name for name in case.required if case.now.operations[name] == "fails")
    return Report(
        verdict=judgement.verdict,
        live_run="done" if case.ranks else "gloo-only" if live else "not-done" if case.run.live else "not-asked",
        runner=live.runner if live else None,
        backend=live.backend if live else None,
        label=case.run.label,
        job=job.summary(case, judgement.findings),
        findings=judgement.findings,
        unknown=judgement.gaps,
        differences=judgement.differences,
        hosts=[host.name for host in case.hosts],
        topology=topology(case),
        routing=Routing(
            (not case.defects and case.block.needs_routing)
            or (False if complete and case.shape.kind and case.shape.closed else None),
            [node.name for node in nodes if node.host.library and node.can_route],
            [node.name for node in nodes if node.host.library and node.routes],
        ),
        operations=case.now.operations,
        nccl_versions=sorted({rank.nccl_version for rank in ranks if rank.nccl_version}, key=numbers),
        networks=sorted({rank.network for rank in ranks if rank.network}),
        communicators=[Communicator(len(ranks))],
        ranks=ranks,
        settings=settings(case),
        since=compare(Case(since), case, judgement.findings) if since else None,
        diagnostics=diagnostics.lines(case),
        connections=connections(case.now.all_uses()) if verbose else [],
        failing_connections=connections(case.now.all_uses(failing), True) if failing else [],
        environment=environment.as_data(case.block) if mends else None,
    )


def of_block(block: Block, after: Case) -> BlockReport:
    """`after` is the hosts with the block in place."""
    report = build(after)
    refuted = any(one.severity == "error" and one.basis == "observed" for one in report.findings)
    if usable := after.may_work and not refuted:
        report.environment = environment.as_data(block)
    return BlockReport(**asdict(report), usable=usable)
