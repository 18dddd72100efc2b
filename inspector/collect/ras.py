"""Asks NCCL's RAS service on every host about the job that runs there."""

import time
from collections.abc import Callable, Iterable

from inspector.collect.session import Session
from inspector.facts.hang import Sample
from inspector.facts.snapshot import Host, Snapshot
from inspector.model.nccl.settings import Settings

DEFAULT_ADDRESS = "localhost:28028"
PAUSE_SECONDS = 2.0


def ask(session: Session, hosts: Iterable[Host], timeout: float) -> Sample:
    requests = {
        host.name: {"address": Settings.of(host).text("NCCL_RAS_ADDR") or DEFAULT_ADDRESS, "timeout": timeout}
        for host in hosts
    }
    replies = session.ask("ras", requests, timeout + 3)  # the agent's own deadline is to come first
    sample = Sample()
    for name in requests:
        reply = replies.get(name, {"error": "the connection was lost"})
        value = reply.get("value") or {"problem": reply.get("error")}
        if "answer" in value:
            sample.answers[name] = str(value["answer"])
        else:
            sample.problems[name] = str(value.get("problem"))
    return sample


def samples(
    session: Session, snapshot: Snapshot, timeout: float, progress: Callable[[str], None]
) -> tuple[Sample, Sample]:
    """Return two samples, because only the second tells a stuck job from one that is running."""
    progress("Asking RAS")
    first = ask(session, (host for host in snapshot.hosts if host.known), timeout)
    if not first.answers:
        return first, Sample()
    progress("Asking RAS again, to see whether the job advances")
    time.sleep(PAUSE_SECONDS)
    return first, ask(session, (host for host in snapshot.hosts if host.name in first.answers), timeout)
