"""What the real NCCL does on a fabric. It measures the product's model, so it imports nothing from the product."""

from .job import Job
from .lab import Lab
from .scenario import Scenario

# NCCL chooses the algorithm, and with it the peers, by size. Send and receive have the same peers at any size.
SWEEP = [4 << doublings for doublings in range(25)]
LARGE = [SWEEP[-1] << doublings for doublings in range(1, 5)]  # NVLS may win only here
ENDS = (SWEEP[0], SWEEP[-1])
STEPS = {
    "all_reduce": [f"allreduce:{size}" for size in SWEEP + LARGE],
    "all_gather": [f"allgather:{size}" for size in SWEEP],
    "reduce_scatter": [f"reducescatter:{size}" for size in SWEEP],
    "broadcast": [f"broadcast:{size}" for size in SWEEP],
    "send_recv_neighbours": [f"{kind}:{size}" for size in ENDS for kind in ("sendnext", "sendprevious")],
    "all_to_all": [f"alltoall:{size}" for size in ENDS],
}
LAZY = {"NCCL_RUNTIME_CONNECT": "1", "NCCL_CUMEM_ENABLE": "1"}
MOST_OPEN = 6  # every open communicator keeps threads running, and dozens starve the machine


def _judge(job: Job, steps: list[str]) -> tuple[str, str | None]:
    state = job.run(*steps)
    if state != "ok":
        errnos = [f"errno {number}" for number in job.errnos()]
        return "fails", f"{state}: {', '.join(errnos or job.warnings()[:1])}".rstrip(": ")
    if doubts := job.doubts():
        return "doubt", "; ".join(doubts)
    return "tcp" if "Socket" in job.networks() else "connects", None


def _ranks(scenario: Scenario, jobs: list[Job]) -> list[dict]:
    overrides, paths = [job.overrides() for job in jobs], [job.paths() for job in jobs]
    return [
        {
            "host": host.name,
            "overrides": [list(pair) for pair in sorted({pair for seen in overrides for pair in seen[rank]})],
            "paths": [
                dict(items) for items in sorted({tuple(p.items()) for seen in paths for p in seen[rank]}, key=str)
            ],
        }
        for rank, (host, _) in enumerate(scenario.seats)
    ]


def observe(scenario: Scenario | str | dict) -> dict:
    """Runs init and every operation, and returns plain data:

    - `operations`: `connects`, `fails`, `doubt` or `tcp` for each;
    - `causes`: why, for those that fail or are in doubt;
    - `ranks`: each one's `host`, `overrides` and `paths`. Ranks are stopped at the first failure, so after one these
      hold only what had been tried by then;
    - `init_logs`: the lines that each rank had logged when the first init ended.
    """
    judged: dict[str, tuple[str, str | None]] = {}
    jobs, waiting, env = [], list(STEPS), {}
    with Lab(scenario, sshd=False) as lab:
        while waiting:
            with Job(lab, env) as job:
                jobs.append(job)
                init = _judge(job, ["init"])
                if "init" not in judged:
                    judged["init"], init_logs = init, job.logs()
                if init[0] == "doubt" and not env:
                    # An eager init connects every algorithm. Connecting lazily shows which paths an operation uses.
                    env = LAZY
                    continue
                if init[0] in ("fails", "doubt"):
                    judged |= dict.fromkeys(waiting, init)
                    break
                # Operations share connections, so after a bad one the rest need new ranks.
                while waiting:
                    name = waiting.pop(0)
                    judged[name] = _judge(job, STEPS[name])
                    if judged[name][0] in ("fails", "doubt"):
                        break
        return {
            "operations": {name: verdict for name, (verdict, _) in judged.items()},
            "causes": {name: cause for name, (_, cause) in judged.items() if cause},
            "ranks": _ranks(lab.scenario, jobs),
            "init_logs": init_logs,
        }


def observe_groups(lab: Lab, groups: list[tuple[list[str], list[str]]], env: dict[str, str] | None = None) -> list[str]:
    """Judges communicators of some of the hosts, each given as its hosts in rank order and its operations.

    One process on each host is in several groups, as an engine's is. A failure makes new ranks necessary.
    """
    numbers = {host.name: str(rank) for rank, host in enumerate(lab.scenario.ranks)}
    verdicts: list[str] = []
    while len(verdicts) < len(groups):
        with Job(lab, env) as job:
            for hosts, operations in groups[len(verdicts) :][:MOST_OPEN]:
                create = f"group:{len(verdicts)}:{','.join(numbers[host] for host in hosts)}"
                verdicts.append(_judge(job, [create, *(step for name in operations for step in STEPS[name])])[0])
                if verdicts[-1] in ("fails", "doubt"):
                    break
    return verdicts
