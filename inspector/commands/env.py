"""inspect env"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, get_args

from msgspec.structs import replace

from inspector.checks.context import Context
from inspector.commands import graphs, jobs, what_if
from inspector.commands.access import Access
from inspector.commands.saving import Saver
from inspector.commands.source import Source, check_host, parse_operations
from inspector.errors import InputError
from inspector.facts.run import Run
from inspector.model.nccl.block import Block, Engine
from inspector.model.nccl.graphs import graph_for
from inspector.report import build, environment, formats
from inspector.report.model import BlockReport

if TYPE_CHECKING:
    from inspector.collect.session import Session

MOST_INITS = 4


class EnvResult(NamedTuple):
    report: BlockReport
    text: str = ""  # the block in the format or template that was asked for; empty unless the block is usable
    needs_host: bool = False  # some settings differ by host, and the format has them only as comments


def lacks_graph(after: Context) -> bool:
    """Return whether NCCL's init would tell more about these hosts and settings than their facts do."""
    prediction = after.prediction
    nodes = prediction.known
    if len(nodes) < len(after.hosts) or not prediction.bootstraps or prediction.refused or after.plugin_fabric:
        return False
    if prediction.transports.isdisjoint({"IB", "plugin"}) or all(graph_for(node.host, node.settings) for node in nodes):
        return False
    if len(nodes) == 1:
        return nodes[0].may_split
    is_open = "depends" in prediction.operations.values()
    return is_open or prediction.whole_hosts or any(node.plugin or node.reshaped for node in nodes)


def tried_by_init(
    session: "Session", run: Run, engine: Engine | None, block: Block, after: Context
) -> tuple[Block, Context]:
    """Return the block and the hosts with it, once NCCL's init has shown which NICs it takes with that block.

    Where those would not connect, the search starts again with that knowledge. Busy hosts are left alone.
    """
    failed: tuple[Block, Context] | None = None
    for _ in range(MOST_INITS):
        if not failed and not lacks_graph(after):
            break
        live = session.init_nccl(after.run.snapshot, block.unset_names)
        if not live.ranks and not live.lost:
            break
        graphs.keep(live, after.run.snapshot, run.snapshot)
        failed = (block, Context(replace(after.run, live=live))) if live.has_failure or live.lost else None
        context = Context(run)
        after = environment.with_block(context, block)
        if live.lost or after.may_work:
            break  # it passed, or else it failed for a reason that other NICs would not mend
        block = context.block_for(engine)
        after = environment.with_block(context, block)
        if not after.may_work:
            break
    return failed or (block, after)


def env(
    source: Source,
    access: Access,
    saver: Saver,
    *,
    engine: Engine | None = None,
    operations: str | None = None,
    trace: bool = True,
    verify: bool = False,
    host: str | None = None,
    format_name: str | None = None,
    template: Path | None = None,
) -> EnvResult:
    """Work out the block that the cabling needs, and judge the hosts as they would be with it."""
    if engine not in (None, *get_args(Engine)):
        raise InputError(f"{engine!r} is not an engine; choose from {', '.join(get_args(Engine))}")
    template_text = formats.check_template(template) if template else ""
    required = parse_operations(operations)
    opened = source.open()
    check_host(opened, host)
    if (access.runner or access.backend) and not verify:
        raise InputError("--runner and --backend choose how --verify runs, so they need it")
    access.validate()
    if verify and (not trace or isinstance(opened, Run)):
        raise InputError("--verify runs NCCL on the hosts, so it goes with neither a saved run nor --no-run")

    with ExitStack() as stack:
        if isinstance(opened, Run):
            run, session = opened, None
        else:
            session = stack.enter_context(access.visit(opened))
            run = jobs.attach(session.probe(send_traffic=trace), opened, session)
        run.operations = required or run.operations
        context = Context(run)
        block = context.block_for(engine)
        after = environment.with_block(context, block)
        if run.live or run.earlier_failures:
            saved = what_if.with_settings(run, after.run.snapshot)
            after = Context(replace(after.run, live=saved.live, earlier_failures=saved.earlier_failures), like=after)
        if session and trace and access.backend != "gloo":
            block, after = tried_by_init(session, run, engine, block, after)
        if session and verify and after.may_work and not after.run.live:
            after.run.live = session.run_nccl(after.run.snapshot, required, block.unset_names, gloo_group=True)
            graphs.keep(after.run.live, after.run.snapshot, run.snapshot)
            after = Context(after.run)
    saver.keep(run, after.run)

    report = saver.shareable(build.of_block(block, after))
    if report.usable and template:
        text = formats.render_template(block, after, template, template_text, host)
        return EnvResult(report, saver.shareable_text(text))
    if report.usable and format_name:
        text = formats.render(block, after, format_name, host)
        needs_host = not host and format_name in formats.SINGLE_HOST_FORMATS and any(block.hosts.values())
        return EnvResult(report, saver.shareable_text(text), needs_host)
    return EnvResult(report)
