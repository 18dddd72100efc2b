"""What `inspect hang` collects from the hosts: the answers of RAS, and the trials of --bisect. Neither is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from inspector.facts.run import LiveRun, Obstacle, Run
from inspector.facts.snapshot import Host, Snapshot

TITLES = ("each rank alone", "each linked pair", "all ranks")


@dataclass
class Sample:
    answers: dict[str, str] = field(default_factory=dict)  # by host
    problems: dict[str, str] = field(default_factory=dict)  # by host: why it has no answer


@dataclass
class Trial:
    subject: str
    snapshot: Snapshot  # its hosts, with the settings that it runs under
    gpus: Mapping[str, Sequence[int]] | None = None
    live: LiveRun = field(default_factory=LiveRun)

    @property
    def hosts(self) -> list[str]:
        return [host.name for host in self.snapshot.hosts]

    @property
    def passed(self) -> bool:
        results = {result for rank in self.live.ranks for result in rank.steps.values()}
        return "ok" in results and results <= {"ok", "skipped"} and not self.live.lost


@dataclass
class Bisection:
    run: Run  # all the hosts; it has a live run if the last phase was reached, or if none could start
    phases: list[list[Trial]]  # those that were run
    left_out: list[Obstacle] = field(default_factory=list)  # of the busy hosts that the others ran without


def identity(host: Host, index: int) -> str:
    """Return the words that name a GPU so that its owner can find it."""
    gpu = host.gpus[index]
    uuid = f", {gpu.uuid}" if isinstance(gpu.uuid, str) else ""
    return f"{host.name} GPU {index} ({gpu.name}, {gpu.bus_id}{uuid})"
