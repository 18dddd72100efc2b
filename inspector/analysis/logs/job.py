"""The processes that a set of logs shows, and what follows from them together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from inspector.analysis.logs import events as e
from inspector.analysis.logs.rank_log import E, Occurrence, RankLog
from inspector.analysis.logs.warnings import Completion
from inspector.versions import numbers

LAZY_SINCE = (2, 22)
LONGEST_QUOTE = 300


@dataclass(eq=False)
class Process:
    host: str | None  # None for lines that could not be traced to one
    pid: int | None = None
    log: RankLog = field(default_factory=RankLog)
    hint: int | None = None  # the rank, according to a prefix or a heading

    @cached_property
    def size(self) -> int | None:
        """Of its largest communicator, which is taken for the job's own."""
        return max((one.size for one in self.log.of(e.Member) if one.size), default=None)

    @cached_property
    def ranks(self) -> list[int]:
        """One for each GPU that the process drives. Other communicators number their ranks afresh."""
        members = [one for one in self.log.of(e.Member) if one.size == self.size or one.kind == "listed"]
        by_device: dict[int | None, int] = {}
        for one in [one for one in members if one.device is not None] or members:
            by_device.setdefault(one.device, one.rank)
        if by_device:
            return sorted(set(by_device.values())) if self.host or len({one.rank for one in members}) == 1 else []
        own = [self.hint] if self.hint is not None else [one.rank for one in self.log.of(e.Channel) if self.host]
        return own[:1]

    def stage(self, *stages: e.Stage) -> list[Occurrence]:
        return [seen for one, seen in self.log.of(e.Member).items() if one.kind in stages]

    @cached_property
    def last_success(self) -> int:
        """The last line which shows that what the process had begun was finished."""
        lines = [*self.stage("complete", "destroyed"), *self.log.of(e.Connected).values()]
        return max((seen.last for seen in lines), default=0)

    @property
    def label(self) -> str:
        rank = f"rank {self.ranks[0]}" if len(self.ranks) == 1 else ""
        return f"{rank} on {self.host}" if rank and self.host else rank or self.host or ""

    def cite(self, seen: Occurrence) -> str:
        text = seen.text if len(seen.text) <= LONGEST_QUOTE else f"{seen.text[:LONGEST_QUOTE]}..."
        return f"{seen.file}:{seen.number}{f' ({self.label})' if self.label else ''}: {text}"


Line = tuple[Process, Occurrence]


def in_order(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: line[1].first)


@dataclass
class Job:
    processes: list[Process]
    mentions_nccl: bool = True
    detailed: bool = True  # NCCL_DEBUG was INFO or more
    torn: bool = False
    folded: bool = False  # Ray left out lines that it took for repeats
    crowded: bool = False  # there was more than is kept

    def of(self, wanted: type[E]) -> Iterator[tuple[Process, E, Occurrence]]:
        return ((one, event, seen) for one in self.processes for event, seen in one.log.of(wanted).items())

    @cached_property
    def with_notes(self) -> list[Process]:
        """The processes that have a warning or a signature. Most of a large job's have none."""
        return [process for process in self.processes if any((process.log.of(e.Noted), process.log.of(e.Warned)))]

    def noted(self, *ids: str) -> list[Line]:
        """Return the lines that have one of these signatures, or a special case of one, in the order of the logs."""
        return in_order((process, seen) for process in self.with_notes for seen in process.log.noted(*ids))

    def warned(self, *ids: str) -> list[Line]:
        """Return those of `noted` that are NCCL's warnings."""
        return in_order((process, seen) for process in self.with_notes for seen in process.log.warned(*ids))

    @cached_property
    def completions(self) -> list[tuple[Completion, Line]]:
        """The work completions that had an error, in the order of the logs."""
        failed = [
            (warning.completion, (process, seen)) for process, warning, seen in self.of(e.Warned) if warning.completion
        ]
        return sorted(failed, key=lambda item: item[1][1].first)

    @cached_property
    def on_sparks(self) -> bool:
        """Whether nccl-tests lists the GPU of a DGX Spark."""
        return any(gpu.spark for _, gpu, _ in self.of(e.Gpu))

    def settings(self, name: str) -> list[Line]:
        return [(process, seen) for process, one, seen in self.of(e.Setting) if one.name == name]

    @cached_property
    def timeouts(self) -> list[Line]:
        """Of PyTorch's watchdog, or of an engine's."""
        caught = [(one, seen) for one, _, seen in self.of(e.Watchdog)]
        return in_order([*caught, *self.noted("watchdog", "engine-timeout")])

    @cached_property
    def named(self) -> list[Process]:
        return [one for one in self.processes if one.host]

    @cached_property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(one.host for one in self.processes if one.host))

    @cached_property
    def versions(self) -> list[str]:
        return sorted({one.number for _, one, _ in self.of(e.Version) if one.origin != "headers"}, key=numbers)

    @cached_property
    def networks(self) -> list[str]:
        logged = {one.name for _, one, _ in self.of(e.Network)}
        return sorted(logged or {one.network for _, one, _ in self.of(e.Channel)})

    @cached_property
    def sizes(self) -> list[int]:
        """Of the communicators. nccl-tests lists its ranks, and does not count them."""
        logged = {one.size for _, one, _ in self.of(e.Member) if one.size}
        listed = [one.rank + 1 for _, one, _ in self.of(e.Member) if one.kind == "listed"]
        return sorted(logged or ([max(listed)] if listed else []))

    @cached_property
    def ranks(self) -> set[int]:
        return {rank for one in self.processes for rank in one.ranks}

    @cached_property
    def spans_hosts(self) -> bool:
        """Does a communicator cross the network? Several hosts in a log do not show that, nor one the contrary."""
        if nodes := [one.nodes for _, one, _ in self.of(e.Member) if one.nodes]:
            return max(nodes) > 1
        if self.sizes == [1]:
            return False
        whole = bool(self.sizes) and len(self.ranks) >= self.sizes[-1]
        return len(self.hosts) > 1 or (not whole and any(self.of(e.Channel)))

    @cached_property
    def finished(self) -> dict[str, int]:
        """By file: the last line on which a program says that its collectives worked."""
        return {
            seen.file: seen.last for _, seen in sorted(self.noted("test-passed", "serving"), key=lambda x: x[1].last)
        }

    @cached_property
    def unfinished_test(self) -> bool:
        return any(seen.last > self.finished.get(seen.file, 0) for _, seen in self.noted("test-began"))

    @cached_property
    def tested(self) -> bool:
        """nccl-tests ran to its end every time that it began. That says nothing of a job that was started after it."""
        listed = any(one.stage("listed") for one in self.processes)
        starts = (seen for one in self.named if not one.stage("listed") for seen in one.log.of(e.Network).values())
        other_job = any(seen.first > self.finished.get(seen.file, 0 if listed else seen.first) for seen in starts)
        return bool(self.noted("test-passed")) and not (self.unfinished_test or other_job)

    @cached_property
    def owners(self) -> dict[int, Process]:
        """By rank, where only one process claims it."""
        claims = Counter(rank for one in self.named for rank in one.ranks)
        return {rank: one for one in self.named for rank in one.ranks if claims[rank] == 1}

    def host_of(self, process: Process) -> str:
        """PyTorch's lines name a rank and no host. Empty if it is not known."""
        owner = next((self.owners[rank] for rank in process.ranks if rank in self.owners), process)
        return process.host or owner.host or ""

    def survived(self, process: Process, seen: Occurrence) -> bool:
        return max(process.last_success, self.finished.get(seen.file, 0)) > seen.last

    def version_of(self, process: Process) -> tuple[int, ...] | None:
        """Old releases print their version on one rank only."""
        own = process.log.version or (self.versions[0] if len(self.versions) == 1 else None)
        return numbers(own) if own else None

    def connected(self, process: Process) -> bool:
        """From NCCL 2.22 init completes before any connection exists, so on its own it shows nothing."""
        version = self.version_of(process)
        eager = bool(version and version < LAZY_SINCE) or bool(process.log.of(e.Channel) and not version)
        return bool(process.log.connected) or (eager and bool(process.stage("complete")))
