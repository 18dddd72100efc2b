"""Global ranks for NCCL's own sources, which know only communicators."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.hang.record import Group, Member, RankProcess, Trace, check_members


class GpuProcess(NamedTuple):
    """One GPU of one process, which is the same in every communicator."""

    host: str
    pid: int
    device: int | None


@dataclass
class Communicator:
    """A communicator's members, each with its process where the source names one."""

    name: str
    size: int
    members: list[tuple[GpuProcess | None, Member]] = field(default_factory=list)


def world_of(communicators: Sequence[Communicator]) -> Communicator | None:
    """Return the communicator whose ranks are the global ones, or None if there is none.

    That is the largest, unless another one shows that it does not hold every process.
    """

    def processes_of(communicator: Communicator) -> list[GpuProcess]:
        return [process for process, _ in communicator.members if process]

    world = max(communicators, key=lambda communicator: (communicator.size, len(processes_of(communicator))))
    if any(member.position is None for _, member in world.members):
        return None
    inside = set(processes_of(world))
    outside = {process for communicator in communicators for process in processes_of(communicator)} - inside
    return world if len(inside) + len(outside) <= world.size else None


def add_groups(trace: Trace, communicators: Sequence[Communicator]) -> list[Group]:
    """Add to `trace` the processes, and a group for each communicator. Return those groups, in the same order."""
    if not communicators:
        return []
    check_members(communicator.size for communicator in communicators)
    world = world_of(communicators)
    keys: dict[object, int] = {}
    if world:
        trace.processes = {rank: RankProcess(seen=False) for rank in range(world.size)}
        for process, member in world.members:
            assert member.position is not None
            keys[process] = member.position
            trace.processes[member.position] = RankProcess(process.host, process.pid) if process else RankProcess()

    def key_of(communicator: Communicator, process: GpuProcess | None, member: Member) -> int:
        """Return the member's global rank, or else a key of its own, under which it has a name in place of a rank."""
        if process and process in keys:
            return keys[process]
        if not process and world and communicator.size == world.size and member.position is not None:
            return member.position
        key = keys[process] = len(trace.processes)
        if process:
            gpu = f" GPU {process.device}" if process.device else ""
            trace.processes[key] = RankProcess(
                process.host, process.pid, alias=f"{process.host} pid {process.pid}{gpu}"
            )
        else:
            trace.processes[key] = RankProcess(alias=f"member {member.position} of {communicator.name}")
        return key

    groups = []
    for communicator in communicators:
        members = {key_of(communicator, process, member): member for process, member in communicator.members}
        if world and communicator.size == world.size and all(key < world.size for key in members):
            # It holds every rank, so those that left no record are members too.
            for rank in range(communicator.size):
                if rank not in members:
                    members[rank] = Member(rank if communicator is world else None)
        groups.append(Group(communicator.name, communicator.size, dict(sorted(members.items()))))
    trace.groups += groups
    return groups
