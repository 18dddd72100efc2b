"""What NCCL's built-in checks said during the live run. They never fail a job, so they only warn here."""

from collections.abc import Iterator

from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, listed, unique
from inspector.checks.logs import advice
from inspector.live.plan import DIAGNOSTICS_SINCE
from inspector.versions import numbers

MARK = "NCCL DIAG "


def lines(case: Case) -> list[str]:
    return unique(line.partition(MARK)[2].rstrip() for rank in case.ranks for line in rank.log if MARK in line)


def reported(case: Case) -> Iterator[Finding]:
    for signature in advice.hazards():
        seen = [line.text for log in case.logs for line in log.noted(signature.id)]
        if seen and signature.level == "DIAG":
            yield Finding(
                code=signature.code,
                severity="warning",
                basis="observed",
                hosts=[],
                message=signature.message,
                evidence=capped(seen),
                fix=signature.fix,
            )


def check(case: Case) -> Iterator[Finding]:
    if case.logs:  # without a run, the signatures need not be loaded
        yield from reported(case)
    old = [host for host, version in case.now.versions.items() if numbers(version) < DIAGNOSTICS_SINCE]
    if case.run.live and case.run.live.diagnostics and old:
        yield Finding(
            code="nccl-version-required",
            severity="info",
            hosts=old,
            message=f"NCCL's own diagnostics were not run: the library on {listed(old)} is older than 2.31.",
            fix="Load NCCL 2.31 or later for them, or leave --diagnostics out.",
        )
