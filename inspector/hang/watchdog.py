"""What PyTorch's NCCL watchdog prints when it gives up (ProcessGroupNCCL.cpp), and the ranks' own errors."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import inf, prod

from inspector.agent.secrecy import hide
from inspector.hang.record import MOST_RANKS, TRANSFERS, Call, Group, Member, Process, Trace, operation_named
from inspector.logs import programs
from inspector.logs.events import Noted
from inspector.logs.sources import SourceLine, Wanted

GLOBAL_RANK = re.compile(r"\[rank(\d{1,6})\]")
PREFIX = re.compile(
    r"\[(?:PG (?:ID \d+ PG GUID )?(?P<group>\w+) ?(?:\((?P<description>[^)]*)\))? )?Rank (?P<position>\d{1,6})\]"
)
# PyTorch 1.x at first had no SeqNum, and with NCCL_BLOCKING_WAIT says only "Caught".
TIMEOUT = re.compile(
    r"(?:Watchdog c|C)aught collective operation timeout: WorkNCCL\((?:SeqNum=(?P<number>\d{1,18}), )?"
    r"OpType=(?P<name>\w+)(?:, NumelIn=(?P<count>\d{1,20})(?:, NumelOut=(?P<result>\d{1,20}))?)?"
)
STATUS = re.compile(
    r"(?:(?:sequence id|at work): (?P<number>\d{1,18}).{0,20})?"
    r"[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>-?\d{1,20}),"
    r".{0,60}?last completed (?:NCCL )?work: (?P<completed>-?\d{1,20})"
)
# Under TORCH_DISTRIBUTED_DEBUG=DETAIL (ProcessGroupWrapper.cpp). Only a rank's own fingerprint is reliable.
FINGERPRINT = re.compile(
    r"collectives on ranks\. Rank (?P<position>\d{1,6}) is running collective: CollectiveFingerPrint\("
    r"(?:SequenceNumber=(?P<number>\d{1,18}),? ?)?OpType=(?P<name>\w+)"
    r"(?:, TensorShape=\[(?P<shape>[\d, ]{0,200})\], TensorDtypes=(?P<dtype>\w+))?"
)
WANTED: Wanted = [
    b"aught collective",
    b"ast enqueued",
    b"collectives on ranks",
    b"Error: ",
    re.compile(rb"\[rank(\d+)\]"),
]
DEFAULT = "0"
LONGEST_QUOTE = 160
SAME_COUNT = ("all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter")


@dataclass
class Report:
    """A rank's last word on one group."""

    rank: int
    position: int
    place: str
    group: str | None = None
    stuck: int | None = None  # the number of the call that has not completed
    operation: str | None = None
    count: int | None = None
    dtype: str | None = None
    enqueued: int | None = None
    size: int | None = None  # of the group

    @property
    def transfer(self) -> bool:
        """Sends and receives are numbered apart from collectives, and a batch may be either."""
        return self.operation in (*TRANSFERS, "coalesced")


def counter(text: str) -> int:
    """-1 means none, and some versions print it unsigned."""
    return int(text) if 0 < int(text) < 1 << 63 else 0


def group_size(timeout: re.Match[str]) -> int | None:
    """A gather's result is its input once for each rank."""
    smaller, larger = sorted(int(timeout[name] or 0) for name in ("count", "result"))
    scaled = operation_named(timeout["name"]) in ("all_gather", "reduce_scatter") and 0 < smaller < larger
    return larger // smaller if scaled and not larger % smaller and larger // smaller <= MOST_RANKS else None


class Reader:
    def __init__(self) -> None:
        self.reports: dict[int, list[Report]] = defaultdict(list)
        self.descriptions: dict[str, str] = {}
        self.timed_out: set[tuple[int, int | None]] = set()  # by position and number
        self.numbered: set[bool] = set()  # without a number, each rank's first timeout is taken for call 1
        self.unplaced = ""
        self.highest = -1  # of the ranks that wrote anything
        self.errors: dict[int, str] = {}

    def feed(self, line: SourceLine) -> None:
        if own := GLOBAL_RANK.search(line.text) if "[rank" in line.text else None:
            self.highest = max(self.highest, int(own[1]) % MOST_RANKS)
            for event, words in programs.events_of(line.text) if "Error: " in line.text else ():
                if event == Noted("crash") and not self.reports.get(int(own[1])):
                    quote = hide(words[: 2 * LONGEST_QUOTE], ())[:LONGEST_QUOTE]
                    self.errors.setdefault(int(own[1]), f"it failed with {quote} ({line.place})")
        if "collectives on ranks" in line.text and (found := FINGERPRINT.search(line.text)):
            self.fingerprint(found, int(own[1] if own else found["position"]), line.place)
        if "aught collective" not in line.text and "ast enqueued" not in line.text:
            return
        # Ranks that abort together often share a line.
        cuts = [0, *(match.start() for match in GLOBAL_RANK.finditer(line.text)), len(line.text)]
        for start, end in pairwise(cuts):
            self.read(line.text[start:end], line.place)

    def fingerprint(self, found: re.Match[str], rank: int, place: str) -> None:
        if rank < MOST_RANKS:
            # It gives the number of calls that went before.
            report = self.report(Report(rank, int(found["position"]), place, stuck=int(found["number"] or 0) + 1))
            report.operation = operation_named(found["name"])
            if found["dtype"] and report.operation in SAME_COUNT:
                report.count, report.dtype = prod(map(int, re.findall(r"\d+", found["shape"]))), found["dtype"]

    def read(self, text: str, place: str) -> None:
        timeout, status = TIMEOUT.search(text), STATUS.search(text)
        event = timeout or status
        if not event or not (prefixes := list(PREFIX.finditer(text, 0, event.start()))):
            return
        group = next((prefix["group"] for prefix in prefixes if prefix["group"]), None)
        position, own = int(prefixes[-1]["position"]), GLOBAL_RANK.match(text)
        if group and (description := prefixes[0]["description"]) not in (None, "", "undefined"):
            self.descriptions[group] = description
        stuck = int(event["number"]) if event["number"] else 1 if timeout else None
        if timeout:
            self.numbered.add(bool(timeout["number"]))
        # The exception that ends a process quotes its timeout again, without the global rank.
        if not own and timeout and (position, stuck) in self.timed_out:
            return
        if not own and group not in (None, DEFAULT):
            self.unplaced = place
            return
        if (rank := int(own[1]) if own else position) >= MOST_RANKS:
            return
        report = self.report(Report(rank, position, place, group, stuck))
        if timeout and not report.operation:
            report.operation = operation_named(timeout["name"])
            report.count = int(timeout["count"]) if timeout["count"] and report.operation in SAME_COUNT else None
            report.size = group_size(timeout)
        elif status:
            report.enqueued, completed = counter(status["enqueued"]), counter(status["completed"])
            report.stuck = report.stuck or (completed + 1 if completed < report.enqueued else None)
        self.timed_out.add((position, report.stuck))

    def report(self, new: Report) -> Report:
        """A timeout's line names no group: the status line that follows it does."""
        for old in reversed(self.reports[new.rank]):
            if old.position == new.position and (
                old.group == new.group if old.group and new.group else old.stuck == new.stuck
            ):
                old.group = old.group or new.group
                return old
        self.reports[new.rank].append(new)
        del self.reports[new.rank][:-64]
        return new

    def trace(self, world_size: int | None) -> Trace:
        trace = Trace("watchdog")
        # PyTorch 1.x reports every call in a rank's queue. The oldest is the one that holds it, so that comes last.
        reports = [one for own in self.reports.values() for one in sorted(own, key=lambda one: -(one.stuck or inf))]
        if len(self.numbered) > 1:
            trace.doubts.append("only some watchdog lines have a SeqNum, so give those of one job and one PyTorch")
            return trace
        if self.unplaced:
            trace.doubts.append(f"{self.unplaced} lacks its [rankN] prefix, and its Rank is only that in the group")
        if not reports:
            return trace
        # A rank whose place in a group is its global rank shares that group with all lower ranks.
        named = {one.group for one in reports if one.group}
        one_group = len(named) <= 1 and all(one.position == one.rank for one in reports)
        default = min(named) if one_group and named else DEFAULT
        sizes = {one.group or (default if one_group else None): one.size for one in reports if one.size}
        world_size = sizes.get(default) or world_size
        highest = -1 if default != DEFAULT and default in sizes else self.highest  # a subgroup of known size
        size = max(world_size or 0, 1 + max(highest, *(one.rank for one in reports)))
        trace.processes = {
            rank: Process(seen=bool(self.reports.get(rank)), remark=self.errors.get(rank, "")) for rank in range(size)
        }
        world = Group(self.label(default), size if size == world_size else None, {n: Member(n) for n in range(size)})
        groups = {default: world}
        mixed = {one.group or default for one in reports if one.transfer}
        for report in reports:
            name = report.group or (default if one_group else None)
            if name is None or report.transfer:
                group = Group(self.label(name) if name else "a group that the log does not name", None)
                trace.groups.append(group)
            else:
                group = groups.setdefault(name, Group(self.label(name), sizes.get(name)))
            member = group.members[report.rank] = Member(report.position, report.enqueued)
            if name in mixed and not report.operation:
                member.issued, member.cut = None, bool(report.stuck)
            elif report.stuck:
                member.add(report.stuck, Call(report.operation, "pending", report.place, report.count, report.dtype))
            else:
                member.remark = f"it had completed all that it had enqueued ({report.place})"
        trace.groups += groups.values()
        for group in trace.groups:
            group.counted = False not in self.numbered
        trace.doubts.append("a watchdog timed out, and its lines do not show for whom it waited")
        return trace

    def label(self, name: str) -> str:
        return f"group {name} ({self.descriptions[name]})" if name in self.descriptions else f"group {name}"
