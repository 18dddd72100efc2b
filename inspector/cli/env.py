"""inspect env"""

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from inspector.cli import options as o
from inspector.errors import InputError

FORMATS = "shell dotenv docker compose mpirun slurm nccl.conf sparkrun spark-vllm-docker markdown json"
Format = Enum("Format", {name: name for name in FORMATS.split()})  # type: ignore[misc]
Engine = Enum("Engine", {name: name for name in ("vllm", "sglang", "torchrun", "mpi")})  # type: ignore[misc]


def env(
    file: o.Source = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    form: Annotated[Format | None, Option("--format", metavar="NAME", help=f"One of: {FORMATS}.")] = None,
    template: Annotated[Path | None, Option(metavar="FILE", help="Your own Jinja2 template.")] = None,
    engine: Annotated[Engine | None, Option(help="Add what this launcher needs.")] = None,
    host: Annotated[str | None, Option(metavar="NAME", help="Print one host's block.")] = None,
    verify: Annotated[bool, Option("--verify", help="Run NCCL with the block before printing it.")] = False,
    no_run: Annotated[bool, Option("--no-run", help="Go by the addresses; do not trace the cables.")] = False,
    operations: o.Operations = None,
    runner: o.Runner = None,
    backend: o.Backend = None,
    as_json: Annotated[bool, Option("--json", help="The same as --format json.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print a report with the block in it.")] = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    force: o.Force = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Print the environment block that this cabling needs.

    \b
    Examples:
      inspect env hosts.yaml --engine vllm --format compose --verify
      eval "$(inspect env run.json --host spark-a)"
    """

    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.report import formats, terminal
    from inspector.report.build import of_block
    from inspector.report.page import Page
    from inspector.tasks import runs, source

    name = form.value if form else "json" if as_json else "shell"
    if (as_json and name != "json") or [bool(template), markdown, bool(form or as_json)].count(True) > 1:
        raise InputError("--format, --json, --markdown and --template each choose the output; give only one")
    own = formats.check_template(template) if template else ""
    insisted, opened = source.parse_operations(operations), source.open_source(file, hosts, env, exclude)
    source.check_host(opened, host)
    if (runner or backend) and not verify:
        raise InputError("--runner and --backend choose how --verify runs, so they need it")

    output = Output(name == "json", markdown, html, junit, redact, inputs=(file, template))

    with console.visiting(timeout, accept_new_host_keys, force) as options:
        options, launcher = o.with_runner(options, runner, backend), engine.value if engine else None
        run, block, after = runs.with_block(opened, options, launcher, insisted, not no_run, verify)
    output.keep(run, after.run)
    report = output.shared(of_block(block, after))
    if markdown or (name == "json" and not report.usable):
        output.show(report)
    elif report.usable:  # standard output holds a block that may be used, or nothing, so that `eval` is safe
        text = (
            formats.render_own(block, after, template, own, host)
            if template
            else formats.render(block, after, name, host)
        )
        output.print(text, redacted=False)
    if not markdown:
        terminal.show_block_notes(page := Page(sys.stderr), report, with_block=False)
        if (
            report.usable
            and not (host or template)
            and name in formats.SINGLE_HOST_FORMATS
            and any(block.hosts.values())
        ):
            page.paragraph("Some settings differ by host, and this format has them only as comments: use --host.")
    output.leave(report)
