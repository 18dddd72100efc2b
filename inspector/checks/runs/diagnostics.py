"""What NCCL's built-in checks said during the live run. They never fail a job, so they only warn here."""

from collections.abc import Iterator
from dataclasses import replace

from inspector.checks.common.signatures import hazards, meaning_of
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, observed, on_hosts
from inspector.checks.registry import ANY_CODE, check
from inspector.versions import DIAGNOSTICS_SINCE, numbers
from inspector.wording import listed


@check(ANY_CODE, not_in=("verify",))
def flagged_by_nccl(context: Context) -> Iterator[Diagnostic]:
    if not context.logs:  # so that the signatures need not be loaded
        return
    for signature in hazards():
        lines = [line.text for log in context.logs for line in log.noted(signature.id)]
        if lines and signature.level == "DIAG":
            yield replace(meaning_of(signature).error((), observed(lines)), severity="warning", yields_to="same-code")


@check("nccl-version-required", not_in=("verify",))
def too_old_for_diagnostics(context: Context) -> Iterator[Diagnostic]:
    if not (context.run.live and context.run.live.diagnostics):
        return
    if hosts := [host for host, version in context.prediction.versions.items() if numbers(version) < DIAGNOSTICS_SINCE]:
        yield Diagnostic(
            code="nccl-version-required",
            severity="info",
            places=on_hosts(hosts),
            message=f"NCCL's own diagnostics were not run: the library on {listed(hosts)} is older than 2.31.",
            fix=("Load NCCL 2.31 or later for them, or leave --diagnostics out.",),
        )
