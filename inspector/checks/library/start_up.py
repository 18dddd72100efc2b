"""The version that each rank printed in the live init of `inspect verify --run`."""

from collections.abc import Iterator

from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, Place, Unknown, observed, unknowns
from inspector.checks.registry import check
from inspector.wording import listed, unique


@check("nccl-shadowed", only_in=("verify",))
def started_with_another_version(context: Context) -> Iterator[Diagnostic]:
    expected = context.prediction.versions
    wrong = [
        (rank, log.version)
        for rank, log in zip(context.ranks, context.logs, strict=True)
        if log.version not in (None, expected.get(rank.host))
    ]
    if wrong:
        yield Diagnostic(
            code="nccl-shadowed",
            severity="error",
            basis="observed",
            places=tuple(Place(rank.host, rank=rank.rank) for rank, _ in wrong),
            message=f"The ranks on {listed(rank.host for rank, _ in wrong)} started with another NCCL than the job's.",
            evidence=observed(
                f"rank {rank.rank}: NCCL version {version}, where {expected.get(rank.host)} was meant"
                for rank, version in wrong
            ),
            fix=("Make torch load the job's copy; the rows above show what each way of loading finds.",),
        )


@check(only_in=("verify",))
def no_version_line(context: Context) -> Iterator[Unknown]:
    obstacles = context.run.live.obstacles if context.run.live else []
    yield from unknowns(
        (f"NCCL was not run: {obstacle.reason}", obstacle.host) for obstacle in obstacles if obstacle.kind == "missing"
    )
    if hosts := unique(rank.host for rank, log in zip(context.ranks, context.logs, strict=True) if not log.version):
        yield Unknown(hosts, "a rank printed no version line; --save FILE keeps its log")
