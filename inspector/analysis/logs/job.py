"""The processes that a set of logs shows, and what follows from them together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from inspector.analysis.logs import events
from inspector.analysis.logs.rank_log import E, Occurrence, RankLog
from inspector.analysis.logs.warnings import Completion
from inspector.versions import numbers

RUNTIME_CONNECT_SINCE = (2, 22)
LONGEST_QUOTE = 300


@dataclass(eq=False)
class Process:
    host: str | None  # None for lines that could not be traced to one
    pid: int | None = None
    log: RankLog = field(default_factory=RankLog)
    hint: int | None = None  # the rank, according to a prefix or a heading

    @cached_property
    def size(self) -> int | None:
        """Return the size of its largest communicator, which is taken for the job's own."""
        return max((member.size for member in self.log.of(events.Member) if member.size), default=None)

    @cached_property
    def ranks(self) -> list[int]:
        """Return a rank for each GPU that it drives, from the job's own communicator. Others number theirs afresh."""
        members = [
            member for member in self.log.of(events.Member) if member.size == self.size or member.kind == "listed"
        ]
        if members:
            if not self.host and len({member.rank for member in members}) > 1:
                return []  # these are the lines of several processes
            by_device: dict[int | None, int] = {}
            for member in [member for member in members if member.device is not None] or members:
                by_device.setdefault(member.device, member.rank)
            return sorted(set(by_device.values()))
        if self.hint is not None:
            return [self.hint]
        if self.host:
            return [channel.rank for channel in self.log.of(events.Channel)][:1]
        return []

    def stage(self, *stages: events.Stage) -> list[Occurrence]:
        """Return the lines on which one of its communicators reached one of these stages."""
        return [seen for member, seen in self.log.of(events.Member).items() if member.kind in stages]

    @cached_property
    def last_success(self) -> int:
        """Return the position of the last line which shows that the process finished what it had begun, or 0."""
        lines = [*self.stage("complete", "destroyed"), *self.log.of(events.Connected).values()]
        return max((seen.last for seen in lines), default=0)

    @property
    def label(self) -> str:
        """Return as much of `rank 3 on host` as is known."""
        parts = [f"rank {self.ranks[0]}"] if len(self.ranks) == 1 else []
        if self.host:
            parts.append(self.host)
        return " on ".join(parts)

    def cite(self, seen: Occurrence) -> str:
        """Return the line as evidence quotes it, with its file, its number and who wrote it."""
        text = seen.text if len(seen.text) <= LONGEST_QUOTE else f"{seen.text[:LONGEST_QUOTE]}..."
        writer = f" ({self.label})" if self.label else ""
        return f"{seen.file}:{seen.number}{writer}: {text}"


Line = tuple[Process, Occurrence]


def in_order(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: line[1].first)


@dataclass
class Job:
    processes: list[Process]
    mentions_nccl: bool = True
    detailed: bool = True  # NCCL_DEBUG was INFO or more
    torn: bool = False  # some lines were cut short or joined by another process's output
    folded: bool = False  # Ray left out lines that it took for repeats
    crowded: bool = False  # there was more than is kept

    def of(self, wanted: type[E]) -> Iterator[tuple[Process, E, Occurrence]]:
        """Yield every event of one type, with its process and its line."""
        return ((process, event, seen) for process in self.processes for event, seen in process.log.of(wanted).items())

    @cached_property
    def with_notes(self) -> list[Process]:
        """Return the processes that have a warning or a signature. Most of a large job's have none."""
        return [
            process for process in self.processes if any((process.log.of(events.Noted), process.log.of(events.Warned)))
        ]

    def noted(self, *ids: str) -> list[Line]:
        """Return the lines that have one of these signatures, or a special case of one, in the order of the logs."""
        return in_order((process, seen) for process in self.with_notes for seen in process.log.noted(*ids))

    def warned(self, *ids: str) -> list[Line]:
        """Return those of `noted` that are NCCL's warnings."""
        return in_order((process, seen) for process in self.with_notes for seen in process.log.warned(*ids))

    @cached_property
    def completions(self) -> list[tuple[Completion, Line]]:
        """Return the work completions that had an error, in the order of the logs."""
        failed = [
            (warning.completion, (process, seen))
            for process, warning, seen in self.of(events.Warned)
            if warning.completion
        ]
        return sorted(failed, key=lambda item: item[1][1].first)

    @cached_property
    def on_sparks(self) -> bool:
        """Return whether nccl-tests lists the GPU of a DGX Spark."""
        return any(gpu.spark for _, gpu, _ in self.of(events.Gpu))

    def settings(self, name: str) -> list[Line]:
        """Return the lines on which NCCL says that it read this variable."""
        return [(process, seen) for process, setting, seen in self.of(events.Setting) if setting.name == name]

    @cached_property
    def timeouts(self) -> list[Line]:
        """Return the lines on which PyTorch's watchdog, or an engine's, gave up."""
        caught = [(process, seen) for process, _, seen in self.of(events.Watchdog)]
        return in_order([*caught, *self.noted("watchdog", "engine-timeout")])

    @cached_property
    def named(self) -> list[Process]:
        """Return the processes whose host is known."""
        return [process for process in self.processes if process.host]

    @cached_property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(process.host for process in self.processes if process.host))

    @cached_property
    def versions(self) -> list[str]:
        return sorted(
            {version.number for _, version, _ in self.of(events.Version) if version.origin != "headers"}, key=numbers
        )

    @cached_property
    def networks(self) -> list[str]:
        logged = {network.name for _, network, _ in self.of(events.Network)}
        return sorted(logged or {channel.network for _, channel, _ in self.of(events.Channel)})

    @cached_property
    def sizes(self) -> list[int]:
        """Return the communicators' sizes. nccl-tests lists its ranks, and does not count them."""
        logged = {member.size for _, member, _ in self.of(events.Member) if member.size}
        listed = [member.rank + 1 for _, member, _ in self.of(events.Member) if member.kind == "listed"]
        return sorted(logged or ([max(listed)] if listed else []))

    @cached_property
    def ranks(self) -> set[int]:
        return {rank for process in self.processes for rank in process.ranks}

    @cached_property
    def spans_hosts(self) -> bool:
        """Return whether a communicator crosses the network. The number of hosts in a log does not settle that."""
        if nodes := [member.nodes for _, member, _ in self.of(events.Member) if member.nodes]:
            return max(nodes) > 1
        if self.sizes == [1]:
            return False
        has_every_rank = bool(self.sizes) and len(self.ranks) >= self.sizes[-1]
        return len(self.hosts) > 1 or (not has_every_rank and any(self.of(events.Channel)))

    @cached_property
    def finished(self) -> dict[str, int]:
        """Return for each file the position of the last line on which a program says that its collectives worked."""
        positions: dict[str, int] = {}
        for _, seen in self.noted("test-passed", "serving"):
            positions[seen.file] = max(seen.last, positions.get(seen.file, 0))
        return positions

    @cached_property
    def unfinished_test(self) -> bool:
        return any(seen.last > self.finished.get(seen.file, 0) for _, seen in self.noted("test-began"))

    @cached_property
    def tested(self) -> bool:
        """Return whether nccl-tests ran to its end every time that it began, and no other job was started after it."""
        if not self.noted("test-passed") or self.unfinished_test:
            return False
        ranks_are_listed = any(process.stage("listed") for process in self.processes)
        for process in self.named:
            if process.stage("listed"):
                continue
            for start in process.log.of(events.Network).values():
                if start.file in self.finished:
                    if start.first > self.finished[start.file]:
                        return False
                elif ranks_are_listed:  # in a file of its own, and none of the test's ranks
                    return False
        return True

    @cached_property
    def owners(self) -> dict[int, Process]:
        """Return the process of each rank that only one process claims."""
        claims = Counter(rank for process in self.named for rank in process.ranks)
        return {rank: process for process in self.named for rank in process.ranks if claims[rank] == 1}

    def host_of(self, process: Process) -> str:
        """Return the process's host, or an empty text. PyTorch's lines name only a rank, whose host NCCL's may name."""
        owner = next((self.owners[rank] for rank in process.ranks if rank in self.owners), process)
        return process.host or owner.host or ""

    def survived(self, process: Process, seen: Occurrence) -> bool:
        """Return whether the process or its program got something done after this line."""
        return max(process.last_success, self.finished.get(seen.file, 0)) > seen.last

    def version_of(self, process: Process) -> tuple[int, ...] | None:
        """Return the process's NCCL version, or else the job's only one. Old releases print it on one rank only."""
        version = process.log.version or (self.versions[0] if len(self.versions) == 1 else None)
        return numbers(version) if version else None

    def connected(self, process: Process) -> bool:
        """Return whether the process made its connections. From NCCL 2.22, init completes before there are any."""
        if process.log.connected:
            return True
        version = self.version_of(process)
        connects_in_init = version < RUNTIME_CONNECT_SINCE if version else bool(process.log.of(events.Channel))
        return connects_in_init and bool(process.stage("complete"))
