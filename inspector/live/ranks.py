"""Takes one rank per GPU through the steps, in lock-step."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.agent.wire import Message
from inspector.live import plan
from inspector.live.probe import unreached
from inspector.logs.nccl import fault_of
from inspector.remote.fleet import Fleet
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.run import GLOO_STEP, STEPS, Backend, LiveRun, Obstacle, Operation, RankRun, Runner, StepResult

GRACE_SECONDS = 1.0  # for the other ranks' errors, once one has failed; healthy ones would block for ever
STOP_SECONDS = 8.0
RESULTS: dict[str, StepResult] = {"ok": "ok", "wrong-result": "wrong-result"}


@dataclass(frozen=True)
class Request:
    operations: Sequence[Operation]
    environments: Mapping[str, Mapping[str, str | None]]  # by host: what the inventory adds or removes
    doomed: bool  # a failure is predicted, so the run only gathers evidence
    timeout: float
    force: bool
    gpus: Mapping[str, Sequence[int]] | None = None  # by host; otherwise every visible GPU is a rank
    runner: Runner = "ctypes"
    backend: Backend = "nccl"
    store: str = ""  # the address of rank 0, for torch
    gloo_group: bool = False
    diagnostics: bool = False
    buffer_bytes: int = plan.BUFFER_BYTES


class Driver:
    def __init__(self, fleet: Fleet, snapshot: Snapshot, request: Request) -> None:
        self.fleet, self.hosts, self.request = fleet, snapshot.hosts, request
        gpus = request.gpus or {host.name: range(len(host.gpus) or 1) for host in snapshot.hosts}
        places = [(host.name, gpu) for host in snapshot.hosts for gpu in gpus[host.name]]
        steps = [*STEPS, *([GLOO_STEP] if request.gloo_group else [])]
        self.ranks = [RankRun(rank, *place, dict.fromkeys(steps, "skipped")) for rank, place in enumerate(places)]
        self.diagnosing = request.diagnostics and plan.can_diagnose(snapshot)
        self.obstacles: list[Obstacle] = []
        self.values: dict[int, Any] = {}  # by rank: what it answered to the last step

    def start(self) -> None:
        request = self.request
        for host in self.hosts:
            env = plan.rank_environment(host, request.environments[host.name], request.doomed)
            env |= plan.DIAGNOSTICS if self.diagnosing else {}
            job = {
                "size": len(self.ranks),
                "runner": request.runner,
                "backend": request.backend,
                "store": request.store,
                "timeout": request.timeout,
                "library": host.library.path if host.library else None,
                "buffer_bytes": request.buffer_bytes,
                "forget_comm_id": plan.in_conf_file(host, "NCCL_COMM_ID"),
            }
            for rank in self.ranks:
                if rank.host == host.name:
                    self.fleet.send(host.name, "start_rank", rank=rank.rank, env=env, job=job | {"gpu": rank.gpu})

    def rank_of(self, host: str, message: Message) -> RankRun | None:
        number = message.get("rank", len(self.ranks))
        return self.ranks[number] if number < len(self.ranks) and self.ranks[number].host == host else None

    def keep_log(self, host: str, message: Message) -> None:
        if rank := self.rank_of(host, message):
            rank.log += message.get("log", [])

    def outcomes(self, host: str, message: Message) -> list[tuple[RankRun, StepResult, str]]:
        """What a message settles about the present step."""
        if "lost" in message or "error" in message:
            why = message["lost"].cause if "lost" in message else message["error"]
            return [(rank, "failed", why) for rank in self.ranks if rank.host == host]
        if not (rank := self.rank_of(host, message)):
            return []
        if "result" in message:
            self.values[rank.rank] = message["value"]
            rank.library = message.get("library", rank.library)
            if message["result"] == "unavailable":
                self.obstacles.append(Obstacle(host, "runner", message["detail"]))
            return [(rank, RESULTS.get(message["result"], "failed"), message["detail"])]
        if "ended" in message:
            return [(rank, "failed", f"the rank {message['ended']}")]
        # The call may return many seconds after NCCL has given up.
        return [(rank, "failed", "") for line in message.get("log", []) if fault_of(line)][:1]

    def wait(self, step: str, timeout: float, grace: float = GRACE_SECONDS) -> bool:
        """Records each rank's result. True if the ranks can go on."""
        deadline, waiting, failed = time.monotonic() + timeout, set(range(len(self.ranks))), False
        self.values = {}
        for rank in self.ranks:
            rank.steps[step] = "timeout"
        while waiting and (received := self.fleet.receive(deadline)):
            self.keep_log(*received)
            for rank, result, detail in self.outcomes(*received):
                if rank.steps[step] != "failed":
                    rank.steps[step] = result
                if detail:
                    rank.details.setdefault(step, detail)
                waiting.discard(rank.rank)
                if result == "failed" and not failed:
                    failed, deadline = True, min(deadline, time.monotonic() + grace)
        return not (failed or waiting)

    def ask(self, step: str, message: Message, timeout: float) -> bool:
        """The result is recorded as that of `step`, and the answers are left in `values`."""
        for host in self.hosts:
            self.fleet.send(host.name, "tell_ranks", message=message)
        return self.wait(step, timeout)

    def step(self, name: str, **arguments: object) -> bool:
        return self.ask(name, {"step": name, **arguments}, self.request.timeout / (2 if self.request.doomed else 1))

    def join(self, progress: Callable[[str], None]) -> bool:
        """Starts the ranks and takes them through init."""
        request, torch = self.request, self.request.runner == "torch"
        progress(f"Starting {len(self.ranks)} rank{'s' * (len(self.ranks) > 1)}" + " with torch" * torch)
        self.start()
        # torch is slow to import, and every host that lacks it is to be named.
        patience = request.timeout * (2 if torch else 1)
        if self.wait("init", patience, patience if torch else GRACE_SECONDS):
            progress("Running init")
            return self.step("init", unique_id=self.values[0])
        for rank in self.ranks:  # loaded, but never asked to join
            rank.steps["init"] = "skipped" if rank.steps["init"] == "ok" else rank.steps["init"]
        return False

    def stop(self) -> None:
        names = [host.name for host in self.hosts]
        for name in names:
            self.fleet.send(name, "stop_ranks")
        self.fleet.replies("stop_ranks", names, STOP_SECONDS, self.keep_log)


def check_values(driver: Driver, progress: Callable[[str], None]) -> None:
    for operation in driver.request.operations:
        progress(f"Running {operation}")
        if not driver.step(operation, sizes=plan.SIZES[operation]):
            return
    if driver.request.gloo_group:  # last, so that a fault of Gloo's hides nothing about NCCL
        progress("Forming the Gloo group")
        driver.step(GLOO_STEP)


Work = Callable[[Driver, Callable[[str], None]], None]


def run(
    fleet: Fleet, snapshot: Snapshot, request: Request, progress: Callable[[str], None], work: Work = check_values
) -> LiveRun:
    """`work` is what the ranks do after init."""
    obstacles = [one for host in snapshot.hosts for one in plan.obstacles(host, request.force, request.backend)]
    live = LiveRun(obstacles=obstacles, runner=request.runner, backend=request.backend, diagnostics=request.diagnostics)
    if not live.obstacles and not any(host.name in fleet.lost for host in snapshot.hosts):
        driver = Driver(fleet, snapshot, request)
        if driver.join(progress):
            work(driver, progress)
        driver.stop()
        live.obstacles = list(dict.fromkeys(driver.obstacles))
        live.ranks = [] if live.obstacles else driver.ranks
    live.lost = {
        host.name: unreached(fleet.lost[host.name]) for host in snapshot.hosts if host.known and host.name in fleet.lost
    }
    return live
