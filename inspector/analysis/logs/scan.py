"""Reads logs once, and sorts what they say by process."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from inspector.analysis.logs import context, grammar, programs, signatures
from inspector.analysis.logs import events as e
from inspector.analysis.logs.job import Job, Process
from inspector.analysis.logs.line_cache import messages_in
from inspector.analysis.logs.names import Writer, resolve
from inspector.analysis.logs.rank_log import LONGEST_MESSAGE, Occurrence, RankLog
from inspector.analysis.logs.sources import SourceLine, natural, read_lines
from inspector.analysis.logs.wanted import wanted

MOST_EVENTS = 250_000  # about 100 MB
WRITER_COST = 8  # in events
# The parts of a launcher's prefix that stand for one container or task, for one process, and for a rank.
TASK = re.compile(r"\[\d+,\d+\]<std|^ *\d+: |^[\w.-]+ +\| |^\[pod/[^\]]+\]|^\[(?!rank)[a-z]+\d+\]:")
PID = re.compile(r"\bpid=(\d{1,10})(, ip=[\w.:]+)?\)")
RANK = re.compile(r"\[rank(\d{1,9})\]")
LONGEST_PREFIX = 200
PREFIX = re.compile(r"^.*(?:\[rank\d+\]:|\.py:\d+\]|pid=\d+[^)]*\))")
NOT_ABOUT_NCCL = ("serving", "crash", "program-error", "killed", "ended")
NETWORKS = re.compile(r"Socket|IB|IBext(_v\d+)?|(AWS )?Libfabric|OFI|SPCX|gIB|UCX|Mesh|FasTrak")


class Stream(Struct, frozen=True):
    """Lines that do not name their process belong to the one whose lines share their file, heading and prefix."""

    file: str
    heading: int | None = None  # a rank
    task: str = ""
    rank: int | None = None
    pid: int | None = None
    address: str = ""

    @property
    def outer(self) -> "Stream":
        """An engine prefixes the lines of Python, and not those of NCCL."""
        return Stream(self.file, self.heading, self.task)


def is_glued(text: str) -> bool:
    """Return whether another program's line may be joined to this one of NCCL's."""
    return "#" in text or programs.may_have_events(text)


def about_nccl(event: e.Event) -> bool:
    if not isinstance(event, e.Noted):
        return True
    return event.kind not in NOT_ABOUT_NCCL and not signatures.is_harmless(event.signature)


def is_telling(event: e.Event) -> bool:
    """Return False for a warning that is harmless or unknown, which without its head may not even be NCCL's."""
    if not isinstance(event, e.Warned):
        return True
    return event.signature != signatures.UNKNOWN and not signatures.is_harmless(event.signature)


class Scanner:
    def __init__(self) -> None:
        self.logs: dict[Writer | Stream, RankLog] = {}
        self.trusted: dict[Writer, int] = {}
        self.writers: dict[Stream, set[Writer]] = {}
        self.tasks: set[tuple[str, str]] = set()  # the files and containers in which NCCL has run
        self.job = Job([], mentions_nccl=False, detailed=False)
        self.order = self.held = 0
        self.file, self.last_error = "", -1
        self.heading: int | None = None

    def stream(self, line: SourceLine) -> Stream:
        prefix = line.text[:LONGEST_PREFIX]
        task, rank = TASK.search(prefix), RANK.search(prefix) if "[rank" in prefix else None
        pids = PID.findall(prefix) if "pid=" in prefix else []
        pid, address = pids[-1] if pids else ("", "")  # an engine's prefix comes before that of its worker
        number = int(rank[1]) if rank else None
        return Stream(
            line.file, self.heading, task[0].strip() if task else "", number, int(pid) if pid else None, address
        )

    def keep(self, writer: Writer | None, events: Iterable[e.Event], line: SourceLine, text: str) -> None:
        for event in events:
            key = writer or self.stream(line)
            if (log := self.logs.get(key)) and log.again(event, self.order):
                continue
            if self.held > MOST_EVENTS:  # from here on only failures are kept, and not who had them
                self.job.crowded, key = True, Stream("")
                if not isinstance(event, e.Warned | e.QueuePairFailure | e.Watchdog | e.Noted):
                    continue
            elif writer:
                self.writers.setdefault(stream := self.stream(line), set()).add(writer)
                self.tasks.add((stream.file, stream.task))
            elif isinstance(key, Stream) and about_nccl(event):
                self.tasks.add((key.file, key.task))
            elif event == e.Noted("serving") and (line.file, self.stream(line).task) not in self.tasks:
                continue  # any web server says this, such as a chat front end in the same compose file
            if key not in self.logs:
                self.logs[key], self.held = RankLog(), self.held + WRITER_COST
            self.held += self.logs[key].add(event, Occurrence(line.file, line.number, text, self.order, self.order))

    def count(self, writer: Writer, trusted: bool) -> Writer | None:
        if writer not in self.trusted:
            if self.held > MOST_EVENTS:
                self.job.crowded = True
                return None
            self.trusted[writer], self.held = 0, self.held + 1
        self.trusted[writer] += trusted
        return writer

    def read_nccl(self, line: SourceLine) -> bool:
        """True if NCCL wrote the line."""
        said, job = messages_in(line), self.job
        for who, what in said:
            job.mentions_nccl = True
            job.detailed |= what.level == "INFO"
            job.torn |= who.torn
            self.keep(who.writer and self.count(who.writer, who.trusted), what.events, line, what.text)
        return bool(said)

    def read_programs(self, line: SourceLine) -> None:
        text = line.text
        if found := context.HEADING.search(text):
            self.heading = int(found[1] or found[2])
        if found := context.TEST_RANK.search(text):
            rank, pid, host, device, gpu = found.groups()
            member = e.Member("listed", int(rank), None, int(device))
            # NCCL cuts its host's name at the first dot, and so does all but an old nccl-tests.
            writer = self.count(Writer(host.partition(".")[0] or host, int(pid)), True)
            self.keep(writer, [member, e.Gpu(spark="GB10" in gpu)], line, found[0])
            self.job.mentions_nccl = True
        for event, words in programs.events_of(text):
            self.job.mentions_nccl |= about_nccl(event)
            self.keep(None, [event], line, words[:LONGEST_MESSAGE])

    def read_quotation(self, line: SourceLine) -> None:
        """A warning without its head. PyTorch quotes the last one, which is all there is without NCCL_DEBUG."""
        if context.LAST_ERROR in line.text:
            self.last_error, level, text = line.number, "WARN", line.text.partition(context.LAST_ERROR)[2].lstrip()
        elif line.number == self.last_error + 1:
            level, text = "WARN", PREFIX.sub("", line.text[:LONGEST_MESSAGE])
        elif found := context.BARE_WARNING.search(line.text):
            level, text = "INFO" if "modify_qp" in found[0] else "WARN", found[0]  # it may have been a retry
        else:
            return
        text = text[:LONGEST_MESSAGE].strip()
        events = grammar.events_of(level, text)
        if events and all(map(is_telling, events)):
            self.job.mentions_nccl = True
            self.keep(None, events, line, text)

    def read(self, line: SourceLine) -> None:
        self.order += 1
        if line.file != self.file:
            self.file, self.heading, self.last_error = line.file, None, -1
        self.job.folded |= "x across cluster]" in line.text
        if not self.read_nccl(line):
            self.read_programs(line)
            self.read_quotation(line)
        elif is_glued(line.text):
            self.read_programs(line)

    def doubtful(self) -> set[e.Event]:
        """Values that a tear could have made, that nothing else in the logs confirms, and that contradict others."""
        counts = Counter(
            event for log in self.logs.values() for kind in (e.Network, e.Version, e.Setting) for event in log.of(kind)
        )
        networks = [one for one in counts if isinstance(one, e.Network)]
        versions = {one.number for one in counts if isinstance(one, e.Version)}
        names = Counter(one.name for one in counts if isinstance(one, e.Setting))

        def weak(event: e.Event) -> bool:
            if isinstance(event, e.Network):
                return len(networks) > 1 and not NETWORKS.fullmatch(event.name)
            if isinstance(event, e.Version):
                return len(versions) > 1 and not event.sure and self.job.torn
            return isinstance(event, e.Setting) and self.job.torn and not event.numeric and names[event.name] > 1

        return {event for event, count in counts.items() if count == 1 and weak(event)}

    def finish(self) -> Job:
        homes, doubtful = resolve(self.trusted, self.job.torn and not self.job.folded), self.doubtful()
        named = {home: Process(home.name, home.pid) for home in homes.values() if home}
        members = {stream: {homes[one] for one in writers} - {None} for stream, writers in self.writers.items()}
        by_pid: dict[int | None, set[Writer | None]] = {}
        for home in named:
            by_pid.setdefault(home.pid, set()).add(home)
        parts: dict[Process, list[RankLog]] = {process: [] for process in named.values()}
        for stream, own in members.items():
            if len(own) == 1 and (only := next(iter(own))) and named[only].hint is None:
                named[only].hint = stream.heading if stream.rank is None else stream.rank
        for key in list(self.logs):
            if isinstance(key, Writer):
                process = named[target] if (target := homes[key]) else Process(None)
            else:
                same_pid = by_pid.get(key.pid, set()) if key.pid else set()
                own = members.get(key) or same_pid & members.get(key.outer, set()) or same_pid
                only = next(iter(own)) if len(own) == 1 else None
                process = named[only] if only else Process(None, key.pid, hint=key.rank)
            parts.setdefault(process, []).append(self.logs.pop(key))
        for process, logs in parts.items():
            for event, seen in sorted((item for log in logs for item in log.events()), key=lambda item: item[1].first):
                if event not in doubtful:
                    process.log.add(event, seen)
            logs.clear()
        self.job.processes = sorted(
            parts, key=lambda one: (not one.host, not one.ranks, one.ranks, natural(Path(one.host or "")))
        )
        return self.job


def read(lines: Iterable[SourceLine]) -> Job:
    scanner = Scanner()
    for line in lines:
        scanner.read(line)
    return scanner.finish()


def scan(paths: Sequence[Path]) -> Job:
    return read(read_lines(paths, wanted()))
