"""inspect hang"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inspector.cli import options as o
from inspector.errors import InputError

Paths = Annotated[
    list[Path] | None,
    Argument(metavar="[PATH]...", help="Dumps, logs and folders of them; or one hosts.yaml.", show_default=False),
]
Bisect = Annotated[bool, Option("--bisect", help="Run NCCL on each rank alone, each linked pair, then all.")]
WorldSize = Annotated[
    int | None, Option(metavar="N", min=1, max=1 << 17, help="The number of ranks, for files that do not give it.")
]


def hang(
    paths: Paths = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    bisect: Bisect = False,
    world_size: WorldSize = None,
    env: o.Env = None,
    runner: o.Runner = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    force: o.Force = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Name the first rank and collective that diverged.

    Reads flight-recorder dumps, watchdog lines and NCCL's COLL lines. Given hosts, it asks the job that is stuck on
    them, and only reads.

    \b
    Examples:
      inspect hang ~/.cache/torch job.log
      inspect hang hosts.yaml
      inspect hang hosts.yaml --bisect
    """
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.hang import files
    from inspector.live import bisect as ladder
    from inspector.live import ras
    from inspector.live.visit import visit
    from inspector.report import hang as reports
    from inspector.tasks import source

    if runner and not bisect:
        raise InputError("--runner chooses how --bisect runs, so it needs it")
    paths = paths or []
    output = Output(as_json, markdown, html, junit, redact, inputs=tuple(paths))
    inventory = next(filter(files.is_inventory, paths), None)
    if inventory is None and hosts is None:
        if bisect or env or force:
            raise InputError("--bisect, --env and --force need hosts: name a hosts.yaml, or use --hosts a,b,c")
        if not paths:
            raise InputError("name dumps or logs, a hosts.yaml, or the hosts themselves with --hosts a,b,c")
        report = reports.of_traces(files.read(paths, world_size))
    else:
        if len(paths) + (hosts is not None) > 1:
            raise InputError("give either dumps and logs, or one list of hosts")
        if world_size:
            raise InputError("--world-size is for dumps and logs; a running job gives its own")
        opened = source.open_source(inventory, hosts, env, exclude)
        if not isinstance(opened, list):
            raise InputError(f"{inventory} is a saved run, which holds no hang. Name dumps, logs or a hosts.yaml.")
        with (
            console.visiting(timeout, accept_new_host_keys, force) as options,
            visit(opened, o.with_runner(options, runner)) as cluster,
        ):
            run = cluster.probe(send_traffic=bisect)
            output.keep(run)
            if bisect:
                report = reports.of_ladder(ladder.climb(cluster, run, force, options.progress))
            else:
                report = reports.of_job(run, *ras.samples(cluster, run.snapshot, timeout, options.progress))
    output.finish(report)
