"""Findings whose evidence is lines of a log."""

from collections.abc import Iterable, Iterator, Sequence

from inspector.checks.finding import Finding, Severity, capped, grouped
from inspector.checks.observed import Witness, confirm, error
from inspector.logs.job import Job, Line, Process
from inspector.logs.signatures import Signature

RERUN = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,BOOTSTRAP,ENV,NET"


def quoted(lines: Iterable[Line], most: int = 4) -> list[str]:
    """The first line of each process."""
    return capped((process.cite(own[0]) for process, own in grouped(lines).items()), most)


def witnesses(job: Job, processes: Iterable[Process]) -> list[Witness]:
    return [Witness(job.host_of(one), one.log, one.cite) for one in processes]


def found(job: Job, code: str, lines: Sequence[Line], message: str, fix: str, severity: Severity = "error") -> Finding:
    """The processes that wrote the lines are those at fault."""
    finding = error(code, [job.host_of(process) for process, _ in lines], message, quoted(lines), fix)
    finding.severity, finding.ranks = severity, sorted({rank for process, _ in lines for rank in process.ranks})
    return finding


def found_by(job: Job, signature: Signature, lines: Sequence[Line]) -> Finding:
    """Return the finding that a signature words, with its lines as the evidence."""
    finding = found(job, signature.code, lines, signature.message, signature.fix, signature.severity)
    if signature.blames_peer:
        finding.hosts, finding.ranks = [], []
    return finding


def unless_predicted(finding: Finding, predicted: list[Finding]) -> Iterator[Finding]:
    if not confirm(predicted, (finding.code,), finding.evidence):
        yield finding
