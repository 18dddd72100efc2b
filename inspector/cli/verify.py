"""inspect verify"""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inspector.cli import options as o
from inspector.errors import InputError

Pattern = Annotated[
    str | None,
    Argument(
        metavar="[PATTERN]", help="With --running: a regular expression for the job's command line.", show_default=False
    ),
]
Require = Annotated[str | None, Option(metavar="RANGE", help="The versions that will do, such as '>=2.30.7'.")]
Live = Annotated[bool, Option("--run", help="Confirm with each rank's start-up line from a live init.")]
Running = Annotated[bool, Option("--running", help="Read the processes of a job that is up.")]


def verify(
    file: o.Source = None,
    pattern: Pattern = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    require: Require = None,
    live: Live = False,
    running: Running = False,
    runner: o.Runner = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    save: o.Save = None,
    force: o.Force = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Show which libnccl every rank loads, and why.

    \b
    Examples:
      inspect verify hosts.yaml --require '>=2.30.7' --run
      inspect verify hosts.yaml --running 'vllm serve'
    """
    from inspector.checks.case import Case
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.report import verify as report
    from inspector.tasks import runs, source

    if running and hosts is not None and file and pattern is None:
        file, pattern = None, str(file)
    elif running and file and pattern and not os.path.exists(file) and os.path.exists(pattern):
        file, pattern = Path(pattern), str(file)  # --running PATTERN hosts.yaml
    if pattern is not None and not running:
        raise InputError(f"{pattern!r} is one argument too many; a pattern goes with --running")
    if live and running:
        raise InputError("--run starts ranks of its own and --running reads a job's; give only one")
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise InputError(f"--running: {pattern!r} is not a regular expression: {error}") from None
    opened = source.open_source(file, hosts, env, exclude)
    output = Output(as_json, markdown, html, junit, redact, save, inputs=(file,))
    with console.visiting(timeout, accept_new_host_keys, force) as options:
        run = runs.of_libraries(
            opened, o.with_runner(options, runner), require, live, (pattern or "") if running else None
        )
    output.keep(run)
    output.finish(report.build(Case(run), running or runs.has_processes(run)))
