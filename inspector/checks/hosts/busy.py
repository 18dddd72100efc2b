"""Hosts on which NCCL was not run, because a job is using them."""

from collections.abc import Iterator

from inspector.checks.common.busy import gpu_busy
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic
from inspector.checks.registry import check


@check("gpu-busy")
def busy_gpus(context: Context) -> Iterator[Diagnostic]:
    obstacles = context.run.live.obstacles if context.run.live else []
    if reasons := {obstacle.host: obstacle.reason for obstacle in obstacles if obstacle.kind == "busy"}:
        yield gpu_busy(reasons, "NCCL was not run", "settle for the prediction with --no-run")
