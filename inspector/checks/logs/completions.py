"""Why a transfer failed on a queue pair that had come up."""

from collections.abc import Iterator

from inspector.checks import observed
from inspector.checks.finding import Finding
from inspector.checks.logs.advice import ACS_FIX, ACS_MESSAGE, GID_FIX
from inspector.checks.logs.wiring import PICKS_GID_SINCE, Wiring, link_local, pinned
from inspector.checks.logs.wording import found, quoted
from inspector.logs import events as e
from inspector.logs.job import Job, Line, Process
from inspector.logs.warnings import FLUSHED, REFUSED, UNANSWERED, Completion

# The message and the fix.
CAUSES = {
    "refused": (ACS_MESSAGE, ACS_FIX),
    "one-host": ("Two NICs of one host cannot reach each other.", "Set on every host:\n  NCCL_NET_DISABLE_INTRA=1"),
    "link-local": ("The peer never answered, and the GID in use is link-local, which no router carries.", GID_FIX),
    "silent": (
        "Queue pairs came up, but the peer did not answer (retry count exceeded).",
        "First see whether the peer had crashed. If not: where it fails at once, compare the GID type at both ends "
        "and the routes between the rails; for large messages only, the MTU; under load only, whether NCCL_IB_TC "
        "puts the traffic in the lossless class.",
    ),
    "flushed": ("Transfers were flushed after an error that these logs lack.", "Add the logs of the other ranks."),
    "other": observed.FAULTS["completion"][1:],
}


def cause_of(job: Job, process: Process, completion: Completion) -> str:
    if completion.status != UNANSWERED:
        return {REFUSED: "refused", FLUSHED: "flushed"}.get(completion.status or 0, "other")
    if process.host and Wiring(job).owner.get(completion.remote or "") == process.host:
        return "one-host"
    version = job.version_of(process)
    unaided = over_roce(process) and version and version < PICKS_GID_SINCE and not pinned(process)
    return "link-local" if link_local(completion.local) or unaided else "silent"


def over_roce(process: Process) -> bool:
    return any("RoCE" in one.link_layers for one in process.log.of(e.Devices))


def first(job: Job) -> tuple[str, list[Line]]:
    """The cause, and its lines. A flush follows another error, and in NCCL 2.30 the status is on a line of its own."""
    parsed = job.completions
    firsts = [item for item in parsed if item[0].status not in (None, FLUSHED)] or parsed
    # The peer of a rank with a local error reports a timeout.
    firsts = [item for item in firsts if item[0].status not in (10, 11, UNANSWERED)] or firsts
    return cause_of(job, firsts[0][1][0], firsts[0][0]) if firsts else "", [line for _, line in firsts]


def check(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    cause, lines = first(job)
    if lines:
        codes = observed.FAULTS["completion"][0]
        finding = found(job, codes[0], lines, *CAUSES[cause])
        finding.evidence += quoted(job.warned("port-flap"), 2)
        if not observed.confirm(predicted, codes, finding.evidence):
            yield finding
