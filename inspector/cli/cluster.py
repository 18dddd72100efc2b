"""inspect cluster"""

from pathlib import Path
from typing import Annotated

from typer import Option

from inspector.cli import options as o
from inspector.errors import InputError


def cluster(
    file: o.Source = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    no_run: o.NoRun = False,
    operations: o.Operations = None,
    runner: o.Runner = None,
    backend: o.Backend = None,
    diagnostics: Annotated[bool, Option("--diagnostics", help="Also run NCCL's own checks (2.31 or later).")] = False,
    since: Annotated[Path | None, Option(metavar="FILE", help="Say what changed since this saved run.")] = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    verbose: o.Verbose = False,
    save: o.Save = None,
    force: o.Force = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Probe the hosts, predict every connection, run NCCL and report.

    \b
    Examples:
      inspect cluster hosts.yaml --save good.json
      inspect cluster hosts.yaml --since good.json --html report.html
      inspect cluster --hosts spark-a,spark-b --no-run
      inspect cluster hosts.yaml --runner torch
      inspect cluster good.json --env NCCL_IB_MERGE_NICS=0
    """
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.snapshot.run import Run
    from inspector.tasks import runs, source

    insisted = source.parse_operations(operations)
    opened = source.open_source(file, hosts, env, exclude)
    if diagnostics and (no_run or isinstance(opened, Run) or backend is o.BackendName.GLOO):
        raise InputError("--diagnostics is part of NCCL's live run, so it needs hosts, and neither --no-run nor Gloo")
    if isinstance(opened, Run) and (runner or backend):
        raise InputError("--runner and --backend choose how to run on the hosts, so they need hosts.yaml")
    earlier = source.earlier_run(since, opened) if since else None
    output = Output(as_json, markdown, html, junit, redact, save, verbose, inputs=(file, since))
    with console.visiting(timeout, accept_new_host_keys, force) as options:
        run = runs.of_cluster(opened, o.with_runner(options, runner, backend), not no_run, insisted, diagnostics)
    output.keep(run, earlier)

    from inspector.checks.case import Case  # by now loaded, while the hosts were read
    from inspector.report.build import build

    output.finish(build(Case(run), verbose, earlier))
