"""inspect demo"""

from inspector.cli import options as o
from inspector.cli.cluster import cluster


def demo(
    env: o.Env = None,
    no_run: o.NoRun = False,
    operations: o.Operations = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    verbose: o.Verbose = False,
    save: o.Save = None,
) -> None:
    """Show `inspect cluster` on a recorded ring of four.

    The exit status is 0 whatever the verdict, since the ring is broken on purpose.

    \b
    Examples:
      inspect demo --html demo.html
      inspect demo --env NCCL_IB_SUBNET_AWARE_ROUTING=1 --env NCCL_ALGO=Ring
    """
    from contextlib import suppress
    from importlib.resources import as_file, files

    from typer import Exit

    with as_file(files("inspector") / "demo.json.gz") as path, suppress(Exit):
        cluster(
            path,
            env=env,
            no_run=no_run,
            operations=operations,
            as_json=as_json,
            markdown=markdown,
            html=html,
            junit=junit,
            redact=redact,
            verbose=verbose,
            save=save,
        )
