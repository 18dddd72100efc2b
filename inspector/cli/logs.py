"""inspect logs"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inspector.cli import options as o
from inspector.errors import InputError

Paths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[PATH]...",
        help="Files, folders or .gz files; by default, or as -, standard input.",
        show_default=False,
    ),
]
Cluster = Annotated[
    Path | None, Option("--cluster", metavar="FILE", help="hosts.yaml or a saved run, to add the hosts' facts.")
]


def logs(
    paths: Paths = None,
    cluster: Cluster = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Find the first cause in the logs of a job.

    \b
    Examples:
      inspect logs slurm-1234.out
      inspect logs logs/ --cluster hosts.yaml
      docker compose logs | inspect logs
    """
    from inspector.checks.logs.diagnosis import diagnose
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.logs.scan import scan
    from inspector.report import logs as report
    from inspector.tasks import runs, source

    if not paths and os.isatty(0):
        raise InputError("name log files or folders, or pipe a log in")
    output = Output(as_json, markdown, html, junit, redact, inputs=(cluster, *(paths or ())))
    opened = source.open_source(cluster, None, None) if cluster else None
    job, snapshot = scan(paths or [Path("-")]), None
    if opened is not None:
        with console.visiting(timeout, accept_new_host_keys, False) as options:
            run = runs.of_facts(opened, options)
        output.keep(run)
        snapshot = run.snapshot
    output.finish(report.build(diagnose(job, snapshot)))
