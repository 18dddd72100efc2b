"""Flight-recorder dumps as a trace."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from inspector.errors import InputError
from inspector.hang.dumps import Dump, Entry
from inspector.hang.record import (
    ROOTED,
    TRANSFERS,
    Call,
    Group,
    Member,
    Process,
    State,
    Trace,
    check_members,
    operation_named,
)

DEFAULT_GROUP = "0"
# "nccl:send 1->2" and "nccl:recv 3<-0": the peer comes second, and is a position.
TITLE = re.compile(r"(?:(?P<backend>\w+):)?(?P<name>\S*)(?: \d+(?:->|<-)(?P<peer>\d{1,9}))?")
# The tensors that must match on every rank. all_to_all's may differ, and so may those that only a root has.
BY_INPUT = ("all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "gather", "send")
BY_OUTPUT = ("scatter", "recv")
LAGGING = "calls that the peers completed still show as pending, as after a GPU error: look for an Xid in dmesg"

Key = tuple[str, tuple[int, ...]]  # groups that are split off together can share a name


def one_per_rank(dumps: Sequence[Dump]) -> dict[int, Dump]:
    """A rank may be dumped twice, or in both formats. The later dump wins, and then the one with stacks."""

    def worth(dump: Dump) -> tuple[object, ...]:
        last = dump.entries[-1:]
        return not dump.damage, [(one.record_id, one.retired, bool(one.frames)) for one in last]

    kept: dict[int, Dump] = {}
    for dump in dumps:
        if (other := kept.setdefault(dump.rank, dump)) is not dump:
            times = {entry.record_id: entry.time_created_ns for entry in other.entries}
            if any(times.get(one.record_id, one.time_created_ns) != one.time_created_ns for one in dump.entries):
                raise InputError(
                    f"{other.file} and {dump.file} are both named as rank {dump.rank}, but come from different "
                    "processes. Give the dumps of one job, each with its global rank at the end of its name."
                )
            kept[dump.rank] = max(other, dump, key=worth)
    return dict(sorted(kept.items()))


def state_of(entry: Entry, backend: str | None) -> State:
    if entry.state == "completed":
        return "completed"
    # Gloo's `state` never changes. NCCL's entry is retired without completing when it times out.
    return "ended" if backend == "gloo" and entry.retired else "pending"


def calls_in(dump: Dump) -> Iterator[tuple[Entry, Call, int | None]]:
    """Newest first, each with the position of its peer if it has one."""
    batches: dict[tuple[str, bool, int], State] = {}
    for entry in reversed(dump.entries):
        title = TITLE.match(entry.profiling_name)
        assert title
        operation, state = operation_named(title["name"]), state_of(entry, title["backend"])
        transfer = entry.is_p2p or operation in TRANSFERS
        batch = entry.process_group[0], transfer, entry.p2p_seq_id if transfer else entry.collective_seq_id
        if operation == "coalesced":  # only the entry that closes a batch is ever updated (ProcessGroupNCCL.cpp)
            batches[batch] = state
        elif batch in batches and not transfer:
            continue
        if transfer and not title["peer"]:
            continue
        count, dtype = entry.tensors(operation in BY_OUTPUT) if operation in (*BY_INPUT, *BY_OUTPUT) else (None, None)
        if operation == "scatter" and title["backend"] != "gloo":  # which list is the output differs by version
            count = dtype = None
        site = "".join(f"{frame.filename}:{frame.line} in {frame.name}" for frame in entry.frames)
        place = f"{dump.file}, record {entry.record_id}"
        call = Call(operation, batches.get(batch, state), place, count, dtype, order=entry.record_id, site=site)
        yield entry, call, int(title["peer"]) if transfer else None


def wrapped(dump: Dump) -> bool:
    """Entries are missing from it, because the buffer came round or only the active ones were asked for."""
    if not dump.entries:
        return any(status.last_enqueued_collective > 0 for status in dump.status.values())
    return dump.entries[-1].record_id >= len(dump.entries)


def unrecorded_transfer(dump: Dump) -> bool:
    """Gloo's sends and receives leave no entry, but advance its counter."""
    last = {str(entry.pg_id): entry for entry in dump.entries if entry.profiling_name.startswith("gloo:")}
    return any(key in dump.status and dump.status[key].last_enqueued_collective > last[key].op_id for key in last)


def completed(dump: Dump) -> dict[str, int]:
    """By group: the number of its last completed collective, which a dump of only the active entries does not list."""
    last = {entry.process_group[0]: entry for entry in dump.entries if entry.profiling_name.startswith("nccl:")}
    shared = {entry.process_group[0] for entry in dump.entries if entry.is_p2p}  # transfers use the same counter
    return {
        name: status.last_completed_collective
        for name, entry in last.items()
        if name not in shared
        and (status := dump.status.get(str(entry.pg_id)))
        and status.last_enqueued_collective == entry.collective_seq_id
    }


class Reader:
    def __init__(self, dumps: dict[int, Dump], world_size: int | None) -> None:
        self.dumps, self.trace = dumps, Trace("flight-recorder")
        self.groups: dict[Key, Group] = {}
        self.transfers: dict[tuple[Key, int, int], dict[int, list[Call]]] = defaultdict(lambda: defaultdict(list))
        self.calls: dict[int, list[Call]] = defaultdict(list)
        self.furthest: dict[Key, int] = defaultdict(int)  # the last collective that some member completed
        listed = {(name, ranks) for dump in dumps.values() for name, ranks in dump.groups.items() if ranks}
        check_members(len(ranks) for _, ranks in listed)
        self.world = tuple(range(1 + max(*dumps, *(max(ranks) for _, ranks in listed), (world_size or 1) - 1)))
        # Gloo lists only the group that was made last, and gives it no name.
        self.world_is_known = len(self.world) == world_size or any(
            name in ("", DEFAULT_GROUP) and ranks == self.world for name, ranks in listed
        )

    def group(self, dump: Dump, entry: Entry) -> tuple[Key, Group]:
        name, description = entry.process_group
        default = name == DEFAULT_GROUP and not dump.groups.get(name)
        ranks = self.world if default else dump.groups.get(name, ())
        if ranks and dump.rank not in ranks:
            raise InputError(
                f"{dump.file} is named as rank {dump.rank}, but has calls in group {name}, which lacks that rank. "
                "End each dump's name with its global rank."
            )
        if (key := (name, ranks)) not in self.groups:
            label = name if description in ("", "undefined") else f"{name} ({description})"
            size = len(ranks) if ranks and (self.world_is_known or not default) else None
            members = {rank: self.member(rank, position) for position, rank in enumerate(ranks)}
            self.groups[key] = Group(f"group {label}", size, members)
            self.trace.groups.append(self.groups[key])
        self.groups[key].members.setdefault(dump.rank, Member())
        return key, self.groups[key]

    def member(self, rank: int, position: int) -> Member:
        if not (dump := self.dumps.get(rank)):
            return Member(position)
        busy = any(one.last_enqueued_collective > one.last_completed_collective for one in dump.status.values())
        if dump.damage or (busy and not dump.entries):
            return Member(position, cut=True)
        return Member(position, None if wrapped(dump) else 0)

    def add(self, dump: Dump) -> None:
        known: dict[str, tuple[Key, Group]] = {}
        finished: dict[Key, State] = {}
        for entry, call, peer in calls_in(dump):
            if entry.process_group[0] not in known:
                known[entry.process_group[0]] = self.group(dump, entry)
            key, group = known[entry.process_group[0]]
            self.calls[dump.rank].append(call)
            if peer is None:
                # A group's calls finish in order, though an entry may not have been told yet.
                call.state = finished.get(key, call.state)
                if call.state != "pending":
                    finished[key] = call.state
                if call.state == "completed":
                    self.furthest[key] = max(self.furthest[key], entry.collective_seq_id)
                group.members[dump.rank].add(entry.collective_seq_id, call)
            elif peer < len(key[1]) and key[1][peer] != dump.rank:
                ends = (dump.rank, key[1][peer]) if call.operation == "send" else (key[1][peer], dump.rank)
                self.transfers[(key, *ends)][dump.rank].append(call)
        for name, number in completed(dump).items():
            if name in known:
                self.furthest[known[name][0]] = max(self.furthest[known[name][0]], number)

    def catch_up(self) -> None:
        """After a GPU error a rank no longer sees its calls finish, and seems to wait in what its peers completed."""
        overtaken: dict[int, list[tuple[int, bool]]] = defaultdict(list)
        for key, group in self.groups.items():
            for rank, member in group.members.items():
                overtaken[rank] += [
                    (call.order, number < self.furthest[key])
                    for number, call in member.calls.items()
                    if call.state == "pending" and call.operation not in ROOTED and number <= self.furthest[key]
                ]
        for rank, calls in overtaken.items():
            # One call can finish on some ranks and stall on another. The next cannot.
            if any(passed for _, passed in calls):
                last = max(order for order, _ in calls)
                for call in self.calls[rank]:
                    call.state = "completed" if call.order <= last else call.state
                self.trace.processes[rank].remark = LAGGING

    def pair_up(self) -> None:
        whole = {rank for rank, dump in self.dumps.items() if not wrapped(dump)}
        for (key, sender, receiver), made in self.transfers.items():
            channel = self.trace.channel(self.groups[key], sender, receiver)
            done = {rank: sum(call.state != "pending" for call in made[rank]) for rank in channel.members}
            # Transfers have no number in common. Without their beginning, the finished ones are taken to match.
            exact = channel.counted = whole.issuperset(channel.members)
            for rank, member in channel.members.items():
                calls = [call for call in reversed(made[rank]) if exact or call.state == "pending"]
                member.issued = (0 if exact else max(done.values())) if rank in self.dumps else None
                for number, call in enumerate(calls, 1 + (member.issued or 0)):
                    member.add(number, call)

    def process(self, rank: int) -> Process:
        if not (dump := self.dumps.get(rank)):
            return Process(seen=False)
        if dump.damage:
            self.trace.doubts.append(f"{dump.file} cannot be read: {dump.damage}")
        elif unrecorded_transfer(dump):
            self.trace.doubts.append("a send or a receive was the last call of a rank, and Gloo does not record those")
            return Process(remark="its last call was a send or a receive, which Gloo does not record")
        return Process()


def trace(dumps: Sequence[Dump], world_size: int | None = None) -> Trace:
    if all(dump.damage for dump in dumps):
        raise InputError(
            f"{dumps[0].file} is not a readable flight-recorder dump: {dumps[0].damage}. "
            "Copy it again, or give the job's logs instead."
        )
    reader = Reader(one_per_rank(dumps), world_size)
    reader.trace.processes = {rank: reader.process(rank) for rank in reader.world}
    for dump in reader.dumps.values():
        reader.add(dump)
    reader.catch_up()
    reader.pair_up()
    if not reader.groups:
        reader.trace.doubts.append("the dumps hold no collective; set TORCH_FR_BUFFER_SIZE=2000")
    elif len(reader.world) == 1 and not reader.world_is_known:
        reader.trace.doubts.append("there is only one dump, and nothing to compare it with")
    return reader.trace
