"""The finding for work that was left undone so as not to disturb a job."""

from collections.abc import Mapping

from inspector.checks.diagnostic import Diagnostic, facts, on_hosts
from inspector.wording import by_host, listed


def gpu_busy(reasons: Mapping[str, str], left_undone: str, *ways_round: str) -> Diagnostic:
    """`reasons` are by host, and `ways_round` are the command's own."""
    return Diagnostic(
        code="gpu-busy",
        severity="warning",
        basis="observed",
        places=on_hosts(reasons),
        message=f"{left_undone}, because that could disturb a job on {listed(reasons)}.",
        evidence=facts(by_host(reasons)),
        fix=(f"{', '.join(['Stop the job and run again', *ways_round])}, or run anyway with --force.",),
    )
