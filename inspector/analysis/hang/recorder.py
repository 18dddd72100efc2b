"""Flight-recorder dumps as a trace."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from inspector.analysis.hang.dumps import Dump, Entry
from inspector.analysis.hang.record import (
    ROOTED,
    TRANSFERS,
    Call,
    Group,
    Member,
    RankProcess,
    State,
    Trace,
    check_members,
    operation_named,
)
from inspector.errors import InputError

DEFAULT_GROUP = "0"
# "nccl:send 1->2" and "nccl:recv 3<-0": the peer comes second, and is a position.
TITLE = re.compile(r"(?:(?P<backend>\w+):)?(?P<name>\S*)(?: \d+(?:->|<-)(?P<peer>\d{1,9}))?")
# The tensors that must match on every rank. all_to_all's may differ, and so may those that only a root has.
BY_INPUT = ("all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "gather", "send")
BY_OUTPUT = ("scatter", "recv")
LAGGING = "calls that the peers completed still show as pending, as after a GPU error: look for an Xid in dmesg"

GroupKey = tuple[str, tuple[int, ...]]  # groups that are split off together can share a name


def recency(dump: Dump) -> tuple[object, ...]:
    """Return a sort key that puts last the best of a rank's dumps: readable, then latest, then with stacks."""
    if not dump.entries:
        return (not dump.damage,)
    last = dump.entries[-1]
    return not dump.damage, last.record_id, last.retired, bool(last.frames)


def one_per_rank(dumps: Sequence[Dump]) -> dict[int, Dump]:
    """Return the best dump of each rank, in rank order. A rank may be dumped twice, or in both formats."""
    kept: dict[int, Dump] = {}
    for dump in dumps:
        other = kept.setdefault(dump.rank, dump)
        if other is dump:
            continue
        times = {entry.record_id: entry.time_created_ns for entry in other.entries}
        if any(entry.record_id in times and times[entry.record_id] != entry.time_created_ns for entry in dump.entries):
            raise InputError(
                f"{other.file} and {dump.file} are both named as rank {dump.rank}, but come from different "
                "processes. Give the dumps of one job, each with its global rank at the end of its name."
            )
        kept[dump.rank] = max(other, dump, key=recency)
    return dict(sorted(kept.items()))


def state_of(entry: Entry, backend: str | None) -> State:
    if entry.state == "completed":
        return "completed"
    # Gloo's `state` never changes. NCCL's entry is retired without completing when it times out.
    return "ended" if backend == "gloo" and entry.retired else "pending"


def matching_tensors(entry: Entry, operation: str, backend: str | None) -> tuple[int | None, str | None]:
    """Return the element count and the type that every rank must give this call, or None where they may differ."""
    if operation == "scatter" and backend != "gloo":  # which list is the output differs by version
        return None, None
    if operation in BY_INPUT or operation in BY_OUTPUT:
        return entry.tensors(outputs=operation in BY_OUTPUT)
    return None, None


def calls_in(dump: Dump) -> Iterator[tuple[Entry, Call, int | None]]:
    """Yield the dump's calls, newest first, each with its entry and with the position of its peer if it has one."""
    batches: dict[tuple[str, bool, int], State] = {}
    for entry in reversed(dump.entries):
        title = TITLE.match(entry.profiling_name)
        assert title
        operation, state = operation_named(title["name"]), state_of(entry, title["backend"])
        transfer = entry.is_p2p or operation in TRANSFERS
        sequence_id = entry.p2p_seq_id if transfer else entry.collective_seq_id
        batch = entry.process_group[0], transfer, sequence_id
        if operation == "coalesced":  # only the entry that closes a batch is ever updated (ProcessGroupNCCL.cpp)
            batches[batch] = state
        elif batch in batches and not transfer:
            continue
        if transfer and not title["peer"]:
            continue
        count, dtype = matching_tensors(entry, operation, title["backend"])
        site = "".join(f"{frame.filename}:{frame.line} in {frame.name}" for frame in entry.frames)
        place = f"{dump.file}, record {entry.record_id}"
        call = Call(operation, batches.get(batch, state), place, count, dtype, order=entry.record_id, site=site)
        yield entry, call, int(title["peer"]) if transfer else None


def lacks_entries(dump: Dump) -> bool:
    """Return whether entries are missing, because the buffer came round or only the active ones were asked for."""
    if not dump.entries:
        return any(status.last_enqueued_collective > 0 for status in dump.status.values())
    return dump.entries[-1].record_id >= len(dump.entries)


def unrecorded_transfer(dump: Dump) -> bool:
    """Return whether a group's last call was a send or a receive of Gloo, which leaves no entry but is counted."""
    last = {str(entry.pg_id): entry for entry in dump.entries if entry.profiling_name.startswith("gloo:")}
    return any(key in dump.status and dump.status[key].last_enqueued_collective > last[key].op_id for key in last)


def last_completed(dump: Dump) -> dict[str, int]:
    """Return the number of each group's last completed collective, which a dump of the active entries does not list."""
    last_entries = {entry.process_group[0]: entry for entry in dump.entries if entry.profiling_name.startswith("nccl:")}
    with_transfers = {entry.process_group[0] for entry in dump.entries if entry.is_p2p}
    numbers = {}
    for name, entry in last_entries.items():
        if name in with_transfers:  # transfers use the same counter
            continue
        status = dump.status.get(str(entry.pg_id))
        if status and status.last_enqueued_collective == entry.collective_seq_id:
            numbers[name] = status.last_completed_collective
    return numbers


class Reader:
    """Builds a trace from one dump for each rank."""

    def __init__(self, dumps: dict[int, Dump], world_size: int | None) -> None:
        self.dumps, self.trace = dumps, Trace("flight-recorder")
        self.groups: dict[GroupKey, Group] = {}
        # By group, sender and receiver: the calls of each end, newest first.
        self.transfers: dict[tuple[GroupKey, int, int], dict[int, list[Call]]] = defaultdict(lambda: defaultdict(list))
        self.calls: dict[int, list[Call]] = defaultdict(list)
        self.furthest: dict[GroupKey, int] = defaultdict(int)  # the last collective that some member completed
        listed = {(name, ranks) for dump in dumps.values() for name, ranks in dump.groups.items() if ranks}
        check_members(len(ranks) for _, ranks in listed)
        highest_rank = max([*dumps, *(max(ranks) for _, ranks in listed)])
        self.world = tuple(range(max(highest_rank + 1, world_size or 1)))
        # Gloo lists only the group that was made last, and gives it no name.
        self.world_is_known = len(self.world) == world_size or any(
            name in ("", DEFAULT_GROUP) and ranks == self.world for name, ranks in listed
        )

    def group(self, dump: Dump, entry: Entry) -> tuple[GroupKey, Group]:
        """Return the entry's group and its key. A group that is new is added to the trace."""
        name, description = entry.process_group
        default = name == DEFAULT_GROUP and not dump.groups.get(name)
        ranks = self.world if default else dump.groups.get(name, ())
        if ranks and dump.rank not in ranks:
            raise InputError(
                f"{dump.file} is named as rank {dump.rank}, but has calls in group {name}, which lacks that rank. "
                "End each dump's name with its global rank."
            )
        key = name, ranks
        if key not in self.groups:
            label = name if description in ("", "undefined") else f"{name} ({description})"
            size = len(ranks) if ranks and (self.world_is_known or not default) else None
            members = {rank: self.member(rank, position) for position, rank in enumerate(ranks)}
            self.groups[key] = Group(f"group {label}", size, members)
            self.trace.groups.append(self.groups[key])
        self.groups[key].members.setdefault(dump.rank, Member())
        return key, self.groups[key]

    def member(self, rank: int, position: int) -> Member:
        """Return a group's member as it stands before its calls are added."""
        if not (dump := self.dumps.get(rank)):
            return Member(position)
        busy = any(
            status.last_enqueued_collective > status.last_completed_collective for status in dump.status.values()
        )
        if dump.damage or (busy and not dump.entries):
            return Member(position, cut=True)
        return Member(position, issued=None if lacks_entries(dump) else 0)

    def add(self, dump: Dump) -> None:
        """Add a rank's collectives to their groups, and keep its transfers for add_channels."""
        groups_by_name: dict[str, tuple[GroupKey, Group]] = {}
        finished: dict[GroupKey, State] = {}
        for entry, call, peer in calls_in(dump):
            name = entry.process_group[0]
            if name not in groups_by_name:
                groups_by_name[name] = self.group(dump, entry)
            key, group = groups_by_name[name]
            _, ranks = key
            self.calls[dump.rank].append(call)
            if peer is None:
                # A group's calls finish in order, though an entry may not have been told yet.
                call.state = finished.get(key, call.state)
                if call.state != "pending":
                    finished[key] = call.state
                if call.state == "completed":
                    self.furthest[key] = max(self.furthest[key], entry.collective_seq_id)
                group.members[dump.rank].add(entry.collective_seq_id, call)
            elif peer < len(ranks) and ranks[peer] != dump.rank:
                sender, receiver = (dump.rank, ranks[peer]) if call.operation == "send" else (ranks[peer], dump.rank)
                self.transfers[key, sender, receiver][dump.rank].append(call)
        for name, number in last_completed(dump).items():
            if name in groups_by_name:
                key, _ = groups_by_name[name]
                self.furthest[key] = max(self.furthest[key], number)

    def complete_overtaken_calls(self) -> None:
        """Mark as completed the calls in which a rank seems to wait, though its peers have completed later ones.

        After a GPU error a rank no longer sees its calls finish.
        """
        completed_by_peers: dict[int, list[Call]] = defaultdict(list)
        overtaken: set[int] = set()
        for key, group in self.groups.items():
            furthest = self.furthest[key]
            for rank, member in group.members.items():
                for number, call in member.calls.items():
                    if call.state == "pending" and call.operation not in ROOTED and number <= furthest:
                        completed_by_peers[rank].append(call)
                        # One call can finish on some ranks and stall on another. The next cannot.
                        if number < furthest:
                            overtaken.add(rank)
        for rank in overtaken:
            last = max(call.order for call in completed_by_peers[rank])
            for call in self.calls[rank]:
                if call.order <= last:
                    call.state = "completed"
            self.trace.processes[rank].remark = LAGGING

    def add_channels(self) -> None:
        """Add a channel for each sender and receiver, with the calls of its two ends numbered alike."""
        with_all_entries = {rank for rank, dump in self.dumps.items() if not lacks_entries(dump)}
        for (key, sender, receiver), transfers in self.transfers.items():
            channel = self.trace.channel(self.groups[key], sender, receiver)
            channel.counted = with_all_entries.issuperset(channel.members)
            # Transfers have no number in common. Without their beginning, the finished ones are taken to match.
            skipped = 0
            if not channel.counted:
                skipped = max(sum(call.state != "pending" for call in transfers[rank]) for rank in channel.members)
            for rank, member in channel.members.items():
                member.issued = skipped if rank in self.dumps else None
                calls = [call for call in reversed(transfers[rank]) if channel.counted or call.state == "pending"]
                for number, call in enumerate(calls, skipped + 1):
                    member.add(number, call)

    def process(self, rank: int) -> RankProcess:
        """Return the rank's process, and add a doubt to the trace if its dump does not tell all."""
        if not (dump := self.dumps.get(rank)):
            return RankProcess(seen=False)
        if dump.damage:
            self.trace.doubts.append(f"{dump.file} cannot be read: {dump.damage}")
        elif unrecorded_transfer(dump):
            self.trace.doubts.append("a send or a receive was the last call of a rank, and Gloo does not record those")
            return RankProcess(remark="its last call was a send or a receive, which Gloo does not record")
        return RankProcess()


def trace(dumps: Sequence[Dump], world_size: int | None = None) -> Trace:
    """Return the trace that a job's dumps give."""
    if all(dump.damage for dump in dumps):
        raise InputError(
            f"{dumps[0].file} is not a readable flight-recorder dump: {dumps[0].damage}. "
            "Copy it again, or give the job's logs instead."
        )
    reader = Reader(one_per_rank(dumps), world_size)
    reader.trace.processes = {rank: reader.process(rank) for rank in reader.world}
    for dump in reader.dumps.values():
        reader.add(dump)
    reader.complete_overtaken_calls()
    reader.add_channels()
    if not reader.groups:
        reader.trace.doubts.append("the dumps hold no collective; set TORCH_FR_BUFFER_SIZE=2000")
    elif len(reader.world) == 1 and not reader.world_is_known:
        reader.trace.doubts.append("there is only one dump, and nothing to compare it with")
    return reader.trace
