"""The run that each report is made from: a saved one as it is, or a new one from a visit to the hosts."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from inspector.errors import InputError
from inspector.live.visit import Options, visit
from inspector.snapshot.run import Operation, Run
from inspector.tasks import jobs
from inspector.tasks.source import Opened
from inspector.versions import Requirement

if TYPE_CHECKING:
    from inspector.checks.case import Case
    from inspector.nccl.block import Block, Engine


def of_cluster(
    opened: Opened, options: Options, live: bool, insisted: Sequence[Operation], diagnostics: bool = False
) -> Run:
    if isinstance(opened, Run):
        run = opened
        run.live = run.live if live else None
    else:
        with visit(opened, options) as cluster:
            run = jobs.attach(cluster.probe(send_traffic=live), opened, cluster)
            if live:
                run.live = cluster.run_nccl(run.snapshot, insisted, gloo_group=True, diagnostics=diagnostics)
    run.operations = list(insisted) or run.operations
    return run


class Solved(NamedTuple):
    run: Run
    block: "Block"
    after: "Case"  # the hosts with the block in place


def with_block(
    opened: Opened, options: Options, engine: "Engine | None", insisted: Sequence[Operation], trace: bool, verify: bool
) -> Solved:
    from inspector.checks.case import Case
    from inspector.report import environment

    if verify and (not trace or isinstance(opened, Run)):
        raise InputError("--verify runs NCCL on the hosts, so it goes with neither a saved run nor --no-run")
    with ExitStack() as stack:
        if isinstance(opened, Run):
            run, cluster = opened, None
        else:
            cluster = stack.enter_context(visit(opened, options))
            run = jobs.attach(cluster.probe(send_traffic=trace), opened, cluster)
        run.operations = list(insisted) or run.operations
        case = Case(run)
        block = case.block_for(engine)
        after = environment.with_block(case, block)
        if cluster and verify and after.may_work:
            unset = [line.name for line in block.unset]
            after.run.live = cluster.run_nccl(after.run.snapshot, insisted, unset, gloo_group=True)
            after = Case(after.run)
    return Solved(run, block, after)


def of_libraries(opened: Opened, options: Options, require: str | None, live: bool, running: str | None) -> Run:
    """`running` reads the processes that match it, in place of the ways of loading."""
    try:
        require = Requirement.parse(require).text if require is not None else None
    except ValueError as error:
        raise InputError(f"--require: {error}") from None
    if isinstance(opened, Run):
        run = opened
        if (live and not run.live) or running:
            raise InputError(f"{'a pattern' if running else '--run'} needs hosts.yaml, and this is a saved run")
    else:
        with visit(opened, options) as cluster:
            run = cluster.probe(send_traffic=False, thorough=running is None, running=running)
            run.live = cluster.init_nccl(run.snapshot) if live else None
    for host in run.snapshot.hosts:
        host.require = require or host.require
    return run


def has_processes(run: Run) -> bool:
    return any(host.known and host.known.running for host in run.snapshot.hosts)


def of_facts(opened: Opened, options: Options) -> Run:
    """It sends no traffic, since a job may be running."""
    if isinstance(opened, Run):
        return opened
    with visit(opened, options) as cluster:
        return cluster.probe(send_traffic=False)
