"""inspect env"""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import replace

from inspector.checks.context import Context
from inspector.commands import graphs, jobs, what_if
from inspector.commands.access import Access
from inspector.commands.saving import Saver
from inspector.commands.source import Source, check_host, parse_operations
from inspector.commands.trials import Trials, tried_by_init
from inspector.errors import InputError
from inspector.facts.run import Run
from inspector.model.nccl.block import Engine
from inspector.report import build, environment, formats
from inspector.report.model import BlockReport


class EnvResult(NamedTuple):
    report: BlockReport
    text: str = ""  # the block in the format or template that was asked for; empty unless the block is usable
    needs_host: bool = False  # some settings differ by host, and the format has them only as comments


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
            block, after = tried_by_init(Trials(session, run, engine), block, after)
        init_failed = after.run.live and (after.run.live.has_failure or after.run.live.lost)
        if session and verify and after.may_work and not init_failed:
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
