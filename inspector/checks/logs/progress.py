"""How far the job got. `ready` needs lines that show success: the absence of errors is not enough."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from inspector.analysis.logs import events
from inspector.analysis.logs.job import Job, Line, Process
from inspector.analysis.logs.rank_log import Occurrence
from inspector.checks.common.signatures import consequence_ids
from inspector.checks.diagnostic import Unknown
from inspector.checks.logs.quoting import RERUN, first_quoted
from inspector.wording import listed, unique

Step = Literal["init", "connect", "send/recv"]
FIRST_COLLECTIVES = 10
MOST_RANKS_LISTED = 100_000
ENDS_IN: dict[Step, str] = {
    "init": "the log ends inside init. If the job stopped there, a rank has not joined or cannot be "
    "reached, which `inspect cluster` tests",
    "connect": "the log ends while connections are being made. A queue pair takes 95 s to fail, and until then "
    f"only shows under {RERUN}",
    "send/recv": f"the log ends with send/recv connections, whose fate only shows under {RERUN}",
}


class Begun(NamedTuple):
    position: int  # in the logs
    step: Step
    line: Occurrence


def steps_begun(process: Process) -> Iterator[Begun]:
    log = process.log
    yield from (Begun(line.first, "init", line) for line in log.of(events.Network).values())
    yield from (Begun(line.last, "init", line) for line in process.stage("started"))
    for channel, line in log.of(events.Channel).items():
        if not channel.point_to_point:
            yield Begun(line.first, "connect", line)
        # Nothing follows a send or a receive that connects, but under the NET subsystem one that fails shows at once.
        elif not log.of(events.LocalGid):
            yield Begun(line.first, "send/recv", line)


def unfinished(job: Job, process: Process) -> Begun | None:
    """Return what the process was doing when its log ends."""
    last = max(steps_begun(process), key=lambda begun: begun.position, default=None)
    if not last or job.tested or max(process.last_success, job.finished.get(last.line.file, 0)) >= last.position:
        return None
    if last.step == "init" and not process.log.of(events.Channel):
        # An excerpt may lack the end of init. These lines come only once all ranks have met.
        for line in (*process.log.of(events.Override).values(), *process.log.of(events.LocalGid).values()):
            if line.first > last.position:
                return Begun(line.first, "connect", line)
    return last


def any_unfinished(job: Job) -> bool:
    return any(unfinished(job, process) for process in job.named)


def reached(job: Job, process: Process) -> str:
    """Return how far a process got, as its row of the report says it."""
    if begun := unfinished(job, process):
        return f"in {begun.step}"
    if job.tested or process.stage("destroyed"):
        return "finished"
    if job.connected(process):
        return "connected"
    return "init done" if process.stage("complete") else "started"


def never_started(job: Job) -> bool:
    """Return whether a communicator of several ranks was tried, and none completed its init."""
    completed = any(member.kind == "complete" and member.size != 1 for _, member, _ in job.of(events.Member))
    connected = any(process.log.connected for process in job.processes)
    return not (completed or connected or job.finished or job.sizes == [1])


def stalled_early(job: Job) -> bool:
    in_first_collectives = any(timeout.sequence < FIRST_COLLECTIVES for _, timeout, _ in job.of(events.Watchdog))
    return in_first_collectives or any_unfinished(job)


def not_survived(job: Job, *signatures: str) -> list[Line]:
    """Return the lines with these signatures after which nothing shows that the process went on."""
    return [] if job.tested else [line for line in job.noted(*signatures) if not job.survived(*line)]


def sglang_not_joined(job: Job) -> list[Line]:
    """Return SGLang's first line if it never finished. It joins its ranks with NCCL, and then with its own queue."""
    return [] if job.noted("engine-joined", "serving") else job.noted("engine-began")


def vllm_queue_apart(job: Job) -> list[Line]:
    """Return the lines that put vLLM's queue on another network, unless its workers have heard from it."""
    return [] if job.noted("serving", "engine-tunes", "crash", "program-error") else job.noted("queue-apart")


def vllm_waiting(job: Job) -> list[Line]:
    return [line for line in job.noted("engine-waits") if not job.survived(*line)]


def unfinished_steps(job: Job) -> Iterator[Unknown]:
    pending = {process: begun for process in job.named if (begun := unfinished(job, process))}
    for step, reason in ENDS_IN.items():
        if lines := [(process, begun.line) for process, begun in pending.items() if begun.step == step]:
            yield Unknown(unique(job.host_of(process) for process, _ in lines), f"{reason}. See {first_quoted(lines)}")
    members = list(job.of(events.Member))
    completed = {member.id for _, member, _ in members if member.kind == "complete"}
    abandoned = [(process, line) for process, member, line in members if member.id and member.id not in completed]
    if abandoned and not pending:
        yield Unknown([], f"no rank completed the init of one communicator. See {first_quoted(abandoned)}")


def ranks_not_shown(job: Job) -> Iterator[Unknown]:
    if not job.sizes:
        yield Unknown([], f"no line shows a communicator; give whole logs, made with {RERUN}")
        return
    size = job.sizes[-1]
    shown = sum(rank < size for rank in job.ranks)
    if job.folded:
        yield Unknown(
            [], "Ray folded some ranks' lines away, so a silent rank may be well; rerun with RAY_DEDUP_LOGS=0"
        )
    elif shown < size:
        missing = listed(rank for rank in range(min(size, MOST_RANKS_LISTED)) if rank not in job.ranks)
        yield Unknown([], f"the logs show {shown} of {size} ranks; add those of rank {missing}")
    elif not any_unfinished(job):
        with_peers = [process for process in job.processes if (process.size or 0) > 1 and process.ranks]
        unconnected = [process for process in with_peers if not job.connected(process)]
        if unconnected or not any(map(job.connected, job.named)):
            yield Unknown(
                unique(process.host for process in unconnected if process.host),
                "no line shows a connection. From NCCL 2.22 init succeeds before any is made, even on bad cables; "
                "give a log that reaches the first collective, or run `inspect cluster`",
            )


def programs_not_through(job: Job) -> Iterator[Unknown]:
    if job.unfinished_test:
        yield Unknown([], "nccl-tests began, and the log ends before its result; if it is stuck, run `inspect cluster`")
    for lines, reason in (
        (sglang_not_joined(job), "SGLang never finished joining its ranks"),
        (vllm_queue_apart(job), "nothing shows that vLLM's workers reached its message queue"),
        (vllm_waiting(job), "vLLM waits for its workers. If they are idle, run `inspect hang hosts.yaml`"),
        (job.noted("killed"), "a process died of a signal, and nothing shows whether inside NCCL"),
    ):
        if lines:
            yield Unknown([], f"{reason}. See {first_quoted(lines)}")


def not_shown(job: Job) -> Iterator[Unknown]:
    """Yield what the logs would have to show for the job to be called healthy, and do not."""
    if not job.mentions_nccl:
        yield Unknown([], f"there is no NCCL output here; rerun the job with {RERUN}")
        return
    if job.crowded:
        yield Unknown([], "the logs hold too many processes to follow each; give one job's logs at a time")
    if lines := not_survived(job, "unknown", "proxy-trace", *consequence_ids()):
        yield Unknown([], f"nothing shows that the job went on after {first_quoted(lines)}")
    if job.sizes == [1]:
        yield Unknown([], "every communicator has one rank, so nothing was sent between GPUs; give a run of several")
    if lines := [line for line in job.noted("ended") if not job.survived(*line)]:
        yield Unknown([], f"a process failed, and nothing shows whether NCCL was the cause. See {first_quoted(lines)}")
    if job.tested:
        return
    yield from programs_not_through(job)
    if not job.detailed:
        yield Unknown([], f"the log has none of NCCL's INFO lines; rerun with {RERUN}")
        return
    yield from unfinished_steps(job)
    if job.sizes != [1] and not (job.noted("serving") and job.sizes):  # an engine serves once all its ranks have run
        yield from ranks_not_shown(job)
