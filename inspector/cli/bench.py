"""inspect bench"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from inspector.cli import options as o
from inspector.errors import InputError

if TYPE_CHECKING:
    from inspector.snapshot.run import Run

LEAST_MEMORY, MOST_SECONDS, MOST_CPU_RANKS, MOST_RANKS = 128 << 10, 3600, 16, 1024


def parse_size(option: str, text: str) -> int:
    """The units are powers of 1024, as in nccl-tests."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    if not match or not (size := int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))):
        raise InputError(f"{option}: {text!r} is not a size; write one such as 4096, 64K, 512M or 2G")
    return size


def measured(run: "Run", path: Path | None) -> "Run":
    if not (run.bench and run.live):
        raise InputError(f"{path} holds no measurements; they are saved by `inspect bench --save`")
    return run


def check_ranks(run: "Run", each: int | None, over_gloo: bool) -> None:
    hosts = run.snapshot.hosts
    if each and over_gloo and each > MOST_CPU_RANKS:
        raise InputError(f"--ranks-per-host: at most {MOST_CPU_RANKS} over Gloo, since each rank loads torch")
    if short := next((host for host in hosts if not over_gloo and 0 < len(host.gpus) < (each or 0)), None):
        raise InputError(f"--ranks-per-host {each}: NCCL needs a GPU for each, and {short.name} has {len(short.gpus)}")
    if len(hosts) == 1 and (hosts[0].gpus or (over_gloo and hosts[0].known)) and (each or len(hosts[0].gpus)) < 2:
        raise InputError(f"a benchmark needs two ranks or more, and {hosts[0].name} would have one; list another host")


def bench(
    file: o.Source = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    runner: o.Runner = None,
    backend: o.Backend = None,
    seconds: Annotated[float, Option(metavar="N", help="The most time to measure for, once the ranks are up.")] = 60,
    memory: Annotated[str, Option(metavar="SIZE", help="The most that one rank's buffers may take.")] = "512M",
    ranks_per_host: Annotated[int | None, Option(metavar="N", min=1, help="By default one for each GPU.")] = None,
    message: Annotated[str | None, Option(metavar="SIZE", help="Say what binds an all-reduce of this size.")] = None,
    compare: Annotated[Path | None, Option(metavar="FILE", help="A saved benchmark to compare with.")] = None,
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
    """Measure latency, bandwidth and stragglers; say which binds.

    \b
    Examples:
      inspect bench hosts.yaml --save good.json
      inspect bench hosts.yaml --compare good.json
      inspect bench good.json --message 16K
    """
    from inspector.checks.bench import backend_of
    from inspector.checks.case import Case
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.live.bench import Budget
    from inspector.live.visit import visit
    from inspector.report import bench as report
    from inspector.snapshot import store
    from inspector.snapshot.run import Run
    from inspector.tasks import source

    budget = Budget(seconds, parse_size("--memory", memory), ranks_per_host)
    size = None if message is None else parse_size("--message", message)
    if not 1 <= seconds <= MOST_SECONDS:
        raise InputError(f"--seconds must be between 1 and {MOST_SECONDS}")
    if (ranks_per_host or 0) > MOST_RANKS:
        raise InputError(f"--ranks-per-host must be at most {MOST_RANKS}")
    if budget.memory < LEAST_MEMORY:
        raise InputError(f"--memory must be at least {LEAST_MEMORY >> 10}K")
    opened, saved = (
        source.open_source(file, hosts, env, exclude),
        measured(store.load(compare), compare) if compare else None,
    )
    if isinstance(opened, Run) and (env or runner or backend or ranks_per_host):
        raise InputError("--env, --runner, --backend and --ranks-per-host change what is run, so they need hosts.yaml")
    over = backend_of(measured(opened, file)) if isinstance(opened, Run) else backend.value if backend else "nccl"
    if saved and backend_of(saved) != over:
        raise InputError(f"{compare} was measured over {backend_of(saved)}, and cannot be compared with {over}")
    output = Output(as_json, markdown, html, junit, redact, save, inputs=(file, compare))
    if isinstance(opened, Run):
        run = opened
    else:
        with (
            console.visiting(timeout, accept_new_host_keys, force) as options,
            visit(opened, o.with_runner(options, runner, backend)) as cluster,
        ):
            run = cluster.probe(send_traffic=True)
            check_ranks(run, ranks_per_host, over == "gloo")
            run = cluster.run_bench(run, budget)
    output.keep(run, saved)
    output.finish(report.build(Case(run), size, saved))
