"""inspect links"""

import sys
from typing import Annotated

from typer import Option

from inspector.cli import options as o
from inspector.errors import InputError

MTUS = range(1280, 9979)  # from IPv6's least to a ConnectX's most


def links(
    file: o.Source = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    no_speed: Annotated[bool, Option("--no-speed", help="Leave out the bandwidth and latency tests.")] = False,
    netplan: Annotated[bool, Option("--netplan", help="Only trace the cables, and print netplan files.")] = False,
    host: Annotated[str | None, Option("--host", metavar="NAME", help="With --netplan: only this host's file.")] = None,
    mtu: Annotated[int | None, Option("--mtu", metavar="BYTES", help="With --netplan: every port's MTU.")] = None,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every link of a large fabric.")] = False,
    save: o.Save = None,
    force: Annotated[bool, Option("--force", help="Test with RDMA even where a GPU is in use.")] = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Trace the cables, and test each link's MTU, RDMA write and speed.

    \b
    Examples:
      inspect links hosts.yaml
      inspect links --hosts spark-a,spark-b --no-speed
      inspect links hosts.yaml --netplan --mtu 9000 --save cables.json
      inspect links cables.json --netplan --mtu 9000 --host spark-a
    """
    from inspector.checks.link_verdict import judge
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.live.visit import visit
    from inspector.report import links as view
    from inspector.report.netplan import make
    from inspector.report.page import Page
    from inspector.snapshot.run import Run
    from inspector.tasks import source

    if not netplan and (host is not None or mtu is not None):
        raise InputError(f"{'--mtu' if host is None else '--host'} goes with --netplan")
    if mtu is not None and mtu not in MTUS:
        raise InputError(f"--mtu must be from {MTUS[0]} to {MTUS[-1]}; 1500, 4200 and 9000 are usual")
    opened = source.open_source(file, hosts, env, exclude)
    if len(source.names_of(opened)) < 2:
        raise InputError("a link has two ends: list two hosts or more")
    source.check_host(opened, host)
    output = Output(as_json, markdown, html, junit, redact, save, verbose, inputs=(file,))
    if isinstance(opened, Run):
        run = opened
    else:
        with console.visiting(timeout, accept_new_host_keys, force) as options, visit(opened, options) as cluster:
            run = cluster.probe(send_traffic=True)
            if not netplan:
                cluster.test_links(run.snapshot, speed=not no_speed)
    output.keep(run)
    judgement = judge(run, speed=not no_speed)
    report = output.shared(view.build(judgement, run.label, make(judgement, mtu, host) if netplan else None))
    if netplan and not (as_json or markdown):
        output.print("---\n".join((report.netplan or {}).values()))
        view.show_plan_notes(report, Page(sys.stderr))
    else:
        output.show(report)
    output.leave(report)
