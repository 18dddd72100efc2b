"""What stopped the job outside NCCL: a plan that an engine refused, a rendezvous, Gloo, or a rank's own error."""

from collections.abc import Iterator
from math import gcd

from inspector.checks.finding import Finding
from inspector.checks.logs import advice
from inspector.checks.logs.wording import found, found_by, quoted, unless_predicted
from inspector.logs import events as e
from inspector.logs.job import Job, Line
from inspector.logs.signatures import Signature
from inspector.logs.warnings import FAULTS

GLOO_FIX = "Name the management interface on each host, before `ray start` if there is one:\n  GLOO_SOCKET_IFNAME=NAME"


def standing(job: Job, signature: Signature) -> list[Line]:
    """The lines after which the job got no further. NCCL starts only once a wait for GPUs or ranks is over."""
    starts = [seen for kind in (e.Version, e.Member) for _, _, seen in job.of(kind)] if signature.waits else []
    return [
        (process, seen)
        for process, seen in job.noted(signature.id)
        if not job.survived(process, seen)
        and not any(one.file == seen.file and one.first > seen.last for one in starts)
    ]


def advised(job: Job, causes: list[Signature], predicted: list[Finding]) -> Iterator[Finding]:
    """The first only: one refusal is often reported in several ways."""
    shown = [
        (signature, lines)
        for signature in causes
        if (lines := standing(job, signature)) and not job.noted(*signature.yields_to)
    ]
    if not shown:
        return
    signature, lines = min(shown, key=lambda item: item[1][0][1].first)
    finding = found_by(job, signature, lines)
    process, first = lines[0]
    for split, seen in process.log.of(e.IndivisibleHeads).items():
        if seen.first == first.first:
            count, size = split.heads, split.tensor_parallel
            tensor = gcd(count, size)
            finding.message = f"The model's {count} attention heads cannot be split over {size} ranks."
            fix = f"On the same GPUs:\n  --tensor-parallel-size {tensor} --pipeline-parallel-size {size // tensor}"
            finding.fix = f"{fix}\nThe model's other dimensions must fit too. {advice.CHECK_PLAN}"
    yield from unless_predicted(finding, predicted)


def refusals(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    return advised(job, advice.refusals(), predicted)


def waits(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    return advised(job, advice.waits(), predicted)


def gloo(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    fallback, refused = job.noted("gloo-fallback"), job.noted("gloo-loopback")
    failed = job.noted("gloo-failed", "gloo-unreachable")
    if refused or (fallback and failed):
        message = "Gloo gave its peers a loopback address, so the job failed before NCCL could matter."
        finding = found(job, "gloo-loopback", fallback, message, GLOO_FIX)
        finding.evidence += quoted(refused or failed, 2)
    elif job.noted("gloo-unreachable"):
        finding = found(job, "gloo-interface", failed, "Gloo could not reach its peers over TCP.", GLOO_FIX)
    elif failed:
        message = "Gloo could not connect its ranks. Most often a host's name resolves to a loopback address."
        finding = found(job, "gloo-loopback", [], message, GLOO_FIX)
        finding.evidence = quoted(failed)
    else:
        if fallback and job.spans_hosts and not job.finished:
            message = "Gloo listens on loopback, where no host finds it."
            yield found(job, "gloo-loopback", fallback, message, GLOO_FIX, "warning")
        return
    yield from unless_predicted(finding, predicted)


def effects(job: Job) -> list[Line]:
    """What the other ranks log when one dies."""
    notes = job.noted("exception", "peer-gone", "no-root", "not-joined")
    return [*job.noted(*FAULTS, "unaccepted", *advice.consequences()), *job.timeouts, *notes]


def crash(job: Job, _: list[Finding]) -> Iterator[Finding]:
    """A rank that failed by itself, before anything in its file went wrong with communication."""
    followed = [line for line in effects(job) if not job.survived(*line)]
    first: dict[str, int] = {}
    for _process, seen in followed:
        first[seen.file] = min(seen.first, first.get(seen.file, seen.first))
    lines = [line for line in job.noted("crash", "killed") if line[1].first < first.get(line[1].file, 1 << 62)]
    if followed and lines and not job.tested:
        who = lines[0][0].label or "a process"
        yield found(
            job,
            "watchdog-timeout" if job.timeouts else "step-failed",
            lines,
            f"The job failed outside NCCL, on {who}, and the other ranks then lost it or waited for it.",
            "Mend that error; the network is not at fault."
            + " Exit code -9 is usually the out-of-memory killer, which `dmesg` shows." * bool(job.noted("killed")),
        )
