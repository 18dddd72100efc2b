"""Global ranks for NCCL's own sources, which know only communicators."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.hang.record import Group, Member, Process, Trace, check_members


class Seat(NamedTuple):
    """One GPU of one process, which is the same in every communicator."""

    host: str
    pid: int
    device: int | None


@dataclass
class Communicator:
    name: str
    size: int
    members: list[tuple[Seat | None, Member]] = field(default_factory=list)


def world_of(communicators: Sequence[Communicator]) -> Communicator | None:
    """The largest communicator gives the global ranks, unless another one shows that it does not hold everyone."""
    world = max(communicators, key=lambda one: (one.size, sum(bool(seat) for seat, _ in one.members)))
    seats = {seat for one in communicators for seat, _ in one.members if seat}
    inside = {seat for seat, _ in world.members if seat}
    numbered = all(member.position is not None for _, member in world.members)
    return world if numbered and len(seats - inside) <= world.size - len(inside) else None


def seat_all(trace: Trace, communicators: Sequence[Communicator]) -> list[Group]:
    """Adds the processes and a group for each communicator."""
    if not communicators:
        return []
    check_members(one.size for one in communicators)
    world = world_of(communicators)
    keys: dict[object, int] = {}
    if world:
        trace.processes = {rank: Process(seen=False) for rank in range(world.size)}
        for seat, member in world.members:
            assert member.position is not None
            keys[seat] = member.position
            trace.processes[member.position] = Process(seat.host, seat.pid) if seat else Process()

    def key_of(communicator: Communicator, seat: Seat | None, member: Member) -> int:
        if seat and seat in keys:
            return keys[seat]
        if not seat and world and communicator.size == world.size and member.position is not None:
            return member.position
        key = keys[seat] = len(trace.processes)
        if seat:
            gpu = f" GPU {seat.device}" if seat.device else ""
            trace.processes[key] = Process(seat.host, seat.pid, alias=f"{seat.host} pid {seat.pid}{gpu}")
        else:
            trace.processes[key] = Process(alias=f"member {member.position} of {communicator.name}")
        return key

    groups = []
    for one in communicators:
        members = {key_of(one, seat, member): member for seat, member in one.members}
        if world and one.size == world.size and all(key < world.size for key in members):
            members |= {rank: Member(rank if one is world else None) for rank in range(one.size) if rank not in members}
        groups.append(Group(one.name, one.size, dict(sorted(members.items()))))
    trace.groups += groups
    return groups
