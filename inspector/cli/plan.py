"""inspect plan"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.core import TyperCommand

from inspector.cli import options as o
from inspector.errors import InputError

LAUNCH = "inspector.launch"
Files = Annotated[
    list[Path] | None,
    Argument(metavar="[FILE] [-- COMMAND]", help="hosts.yaml or a saved run; a recipe.", show_default=False),
]


def size(text: str) -> Any:
    return Option(metavar="N", help=text)


class WithLaunch(TyperCommand):
    """Click drops the `--`, and with it the place where the launch command starts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[LAUNCH] = tuple(args[end + 1 :])
        starts = (word for before, word in zip(["", *args], args[:end], strict=False) if before != "--engine")
        if any(Path(word).name in ("serve", "torchrun", "-m") for word in starts):
            raise InputError("put -- before the launch command, as in: inspect plan hosts.yaml -- vllm serve MODEL")
        return super().parse_args(ctx, args[:end])


def plan(
    context: Context,
    files: Files = None,
    hosts: o.Hosts = None,
    exclude: o.Exclude = None,
    env: o.Env = None,
    recipe: Annotated[Path | None, Option(metavar="FILE", help="A sparkrun or spark-vllm-docker recipe.")] = None,
    engine: Annotated[str | None, Option(metavar="NAME", help="vllm, sglang, megatron, deepseek or torchrun.")] = None,
    tp: Annotated[int | None, size("Tensor parallel size. These sizes replace those of a command.")] = None,
    pp: Annotated[int | None, size("Pipeline parallel size.")] = None,
    dp: Annotated[int | None, size("Data parallel size: whole replicas.")] = None,
    ep: Annotated[int | None, size("Expert parallel size.")] = None,
    attn_dp: Annotated[int | None, size("SGLang's attention DP.")] = None,
    model: Annotated[str | None, Option(metavar="PATH", help="A config.json, its folder, or a cached name.")] = None,
    gpus_per_host: Annotated[int | None, size("Go by this number, and ask no host.")] = None,
    nodes: Annotated[int | None, size("How many hosts there are; by default the command's own count.")] = None,
    no_run: Annotated[bool, Option("--no-run", help="Go by the addresses; do not trace the cables.")] = False,
    as_json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
    junit: o.Junit = None,
    redact: o.Redact = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every rank.")] = False,
    timeout: o.Timeout = 30,
    accept_new_host_keys: o.AcceptKeys = False,
) -> None:
    """Check that a launch fits the GPUs, the model and the cables. It is never run.

    \b
    Examples:
      inspect plan hosts.yaml -- vllm serve Qwen/Qwen3-32B -tp 2 -pp 2 --nnodes 4
      inspect plan hosts.yaml --recipe recipes/minimax-m2.yaml
      inspect plan --gpus-per-host 8 --model config.json --engine sglang --tp 8 --ep 4
    """
    from inspector.cli import console
    from inspector.cli.output import Output
    from inspector.report import plan as report
    from inspector.tasks import planning

    sizes = {"tp": tp, "pp": pp, "dp": dp, "ep": ep, "attn_dp": attn_dp}
    planning.check_sizes(sizes | {"gpus_per_host": gpus_per_host, "nodes": nodes})
    file, recipe = planning.sort_files(files or [], recipe)
    output = Output(as_json, markdown, html, junit, redact, verbose=verbose, inputs=(file, recipe))
    given = planning.given_job(context.meta.get(LAUNCH, ()), recipe, engine, model, sizes)
    request = planning.Request(given, env or [], gpus_per_host, nodes, not no_run, exclude)
    with console.visiting(timeout, accept_new_host_keys, False) as options:
        fit, case = planning.examine(request, file, hosts, options)
    if case:
        output.keep(case.run)
    output.finish(report.build(fit, case))
