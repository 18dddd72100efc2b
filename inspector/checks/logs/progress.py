"""How far the job got. `ready` needs lines that show success: the absence of errors is not enough."""

from collections.abc import Iterator

from inspector.checks.finding import Gap, listed, unique
from inspector.checks.logs import advice
from inspector.checks.logs.wording import RERUN, quoted
from inspector.logs import events as e
from inspector.logs.job import Job, Line, Process
from inspector.logs.nccl import Seen


def unfinished(job: Job, process: Process) -> tuple[str, Seen] | None:
    """What the process was doing when its log ends."""
    log = process.log
    # Nothing follows a send or a receive that connects, but under the NET subsystem one that fails shows at once.
    channels = [item for item in log.of(e.Channel).items() if not (item[0].point_to_point and log.of(e.LocalGid))]
    begun = [
        *((seen.first, "init", seen) for seen in log.of(e.Network).values()),
        *((seen.last, "init", seen) for seen in process.stage("started")),
        *((seen.first, "send/recv" if one.point_to_point else "connect", seen) for one, seen in channels),
    ]
    order, step, seen = max(begun, key=lambda item: item[0], default=(0, "", None))
    done = job.tested or max(process.last_success, job.finished.get(seen.file, 0) if seen else 0) >= order
    if step == "init" and not process.log.of(e.Channel):  # an excerpt: these lines come only once all ranks have met
        later = [*log.of(e.Override).values(), *log.of(e.LocalGid).values()]
        step, seen = next((("connect", one) for one in later if one.first > order), (step, seen))
    return (step, seen) if seen and not done else None


def reached(job: Job, process: Process) -> str:
    if stop := unfinished(job, process):
        return f"in {stop[0]}"
    if job.tested or process.stage("destroyed"):
        return "finished"
    return "connected" if job.connected(process) else "init done" if process.stage("complete") else "started"


def loose_warnings(job: Job, *kinds: str) -> list[Line]:
    """Those after which nothing shows that the process went on."""
    return [] if job.tested else [line for line in job.noted(*kinds) if not job.survived(*line)]


def unjoined(job: Job) -> list[Line]:
    """SGLang joins its ranks with NCCL first, and then with its own message queue."""
    return [] if job.noted("engine-joined", "serving") else job.noted("engine-began")


def queue_apart(job: Job) -> list[Line]:
    """Only while no line shows that vLLM's workers have heard from it."""
    return [] if job.noted("serving", "engine-tunes", "crash", "program-error") else job.noted("queue-apart")


def waiting(job: Job) -> list[Line]:
    return [line for line in job.noted("engine-waits") if not job.survived(*line)]


def stops(job: Job) -> Iterator[Gap]:
    reasons = {
        "init": "the log ends inside init. If the job stopped there, a rank has not joined or cannot be "
        "reached, which `inspect cluster` tests",
        "connect": "the log ends while connections are being made. A queue pair takes 95 s to fail, and until then "
        f"only shows under {RERUN}",
        "send/recv": f"the log ends with send/recv connections, whose fate only shows under {RERUN}",
    }
    pending = [(one, *stop) for one in job.named if (stop := unfinished(job, one))]
    for step, reason in reasons.items():
        if lines := [(one, seen) for one, own, seen in pending if own == step]:
            yield Gap(unique(job.host_of(one) for one, _ in lines), f"{reason}. See {quoted(lines)[0]}")
    completed = {one.id for _, one, _ in job.of(e.Member) if one.kind == "complete"}
    abandoned = [(process, seen) for process, one, seen in job.of(e.Member) if one.id and one.id not in completed]
    if abandoned and not pending:
        yield Gap([], f"no rank completed the init of one communicator. See {quoted(abandoned)[0]}")


def coverage(job: Job) -> Iterator[Gap]:
    if not job.sizes:
        yield Gap([], f"no line shows a communicator; give whole logs, made with {RERUN}")
    elif job.folded:
        yield Gap([], "Ray folded some ranks' lines away, so a silent rank may be well; rerun with RAY_DEDUP_LOGS=0")
    elif (count := sum(rank < job.sizes[-1] for rank in job.ranks)) < job.sizes[-1]:
        missing = listed([rank for rank in range(min(job.sizes[-1], 100_000)) if rank not in job.ranks])
        yield Gap([], f"the logs show {count} of {job.sizes[-1]} ranks; add those of rank {missing}")
    elif not any(unfinished(job, one) for one in job.named):
        idle = [one for one in job.processes if (one.size or 0) > 1 and one.ranks and not job.connected(one)]
        if idle or not any(map(job.connected, job.named)):
            reason = "no line shows a connection. From NCCL 2.22 init succeeds before any is made, even on bad cables"
            remedy = "give a log that reaches the first collective, or run `inspect cluster`"
            yield Gap(unique(one.host for one in idle if one.host), f"{reason}; {remedy}")


def gaps(job: Job) -> Iterator[Gap]:
    if not job.mentions_nccl:
        yield Gap([], f"there is no NCCL output here; rerun the job with {RERUN}")
        return
    if job.crowded:
        yield Gap([], "the logs hold too many processes to follow each; give one job's logs at a time")
    if lines := loose_warnings(job, "unknown", "proxy-trace", *advice.consequences()):
        yield Gap([], f"nothing shows that the job went on after {quoted(lines)[0]}")
    if job.sizes == [1]:
        yield Gap([], "every communicator has one rank, so nothing was sent between GPUs; give a run of several")
    if ended := [line for line in job.noted("ended") if not job.survived(*line)]:
        yield Gap([], f"a process failed, and nothing shows whether NCCL was the cause. See {quoted(ended)[0]}")
    if job.tested:
        return
    if job.unfinished_test:
        yield Gap([], "nccl-tests began, and the log ends before its result; if it is stuck, run `inspect cluster`")
    if began := unjoined(job):
        yield Gap([], f"SGLang never finished joining its ranks. See {quoted(began)[0]}")
    if apart := queue_apart(job):
        yield Gap([], f"nothing shows that vLLM's workers reached its message queue. See {quoted(apart)[0]}")
    if lines := waiting(job):
        reason = "vLLM waits for its workers. If they are idle, run `inspect hang hosts.yaml`"
        yield Gap([], f"{reason}. See {quoted(lines)[0]}")
    if killed := job.noted("killed"):
        yield Gap([], f"a process died of a signal, and nothing shows whether inside NCCL. See {quoted(killed)[0]}")
    if not job.detailed:
        yield Gap([], f"the log has none of NCCL's INFO lines; rerun with {RERUN}")
        return
    yield from stops(job)
    if job.sizes != [1] and not (job.noted("serving") and job.sizes):  # an engine serves once all its ranks have run
        yield from coverage(job)
