"""A hang's diagnosis in words."""

from collections.abc import Iterable, Iterator, Sequence

from inspector.checks.finding import Finding, Gap, capped, grouped, listed, unique
from inspector.hang.blame import Cause, Diagnosis, Kind, diagnose
from inspector.hang.coll import RERUN
from inspector.hang.record import ROOTED, Call, Trace
from inspector.hang.stalls import Stall

SAME_CALLS = "Make every rank issue the same collectives in the same order."
BISECT = "Stop the job, and test each rank, each link and then all:\n  inspect hang hosts.yaml --bisect"
FIXES: dict[Kind, str] = {
    "never-arrived": "See what that rank is doing, and read the end of its own output. The others only wait. "
    "If it still runs:\n  py-spy dump --pid PID",
    "left-early": "Find why that rank finished first: an exception, a break, or less data than the others. "
    "Let all ranks decide together when to stop.",
    "extra-iteration": "Give every rank the same number of steps (drop_last=True, or DDP's join()), and move "
    "collectives out of branches that only some ranks take.",
    "other-operation": f"Look for a branch on the rank or on its data just before this call. {SAME_CALLS}",
    "other-root": "Pass the same root on every rank. PyTorch's `src` and `dst` are global ranks, and NCCL's root is "
    "a rank of the group.",
    "other-shape": "Pad the tensors to one size, or exchange the sizes first. If the sizes belong to different "
    "tensors, a rank skipped a call.",
    "other-dtype": "Cast to one type before the call, and check that autocast is the same on every rank.",
    "unmatched-send-recv": "Give every send one receive on its peer, in the same order. Post those that cross "
    "together, with batch_isend_irecv or between ncclGroupStart and ncclGroupEnd.",
    "network-suspect": f"Look for NCCL WARN lines with `inspect logs`, and for Xid errors in the kernel log. {BISECT}",
}
NOTHING = (
    "no flight-recorder dump, watchdog timeout or COLL line was found. `inspect logs` finds errors in these files. "
    f"Otherwise ask the stuck job with `inspect hang hosts.yaml`, or rerun it with {RERUN}"
)


def strength(diagnosis: Diagnosis) -> int:
    """The lowest is believed. A source that cannot see completion mistakes a full queue for a late rank."""
    if not diagnosis.causes:
        return 5 if diagnosis.others else 6 if diagnosis.trace.source == "flight-recorder" else 7
    cause = diagnosis.causes[0]
    if cause.stall.difference:
        return 0 if diagnosis.trace.source != "watchdog" else 1
    if cause.inferred:
        return 4
    if diagnosis.trace.source in ("coll-lines", "ras"):
        return 3
    return 2 if cause.kind == "network-suspect" else 1


def best(traces: Sequence[Trace]) -> Diagnosis | None:
    return min(map(diagnose, traces), key=strength, default=None)


def who(trace: Trace, ranks: Iterable[int]) -> str:
    keys = sorted(ranks)
    if len(keys) > 1 and trace.ranks_among(keys) == keys:
        return f"ranks {listed(keys)}"
    return listed(map(trace.label, keys))


def describe(call: Call | None) -> str:
    if not call:
        return "a collective"
    details = [
        f"{call.count} {call.dtype or 'elements'}" if call.count is not None else "",
        f"root {call.root}" if call.root is not None else "",
    ]
    said = ", ".join(filter(None, details))
    return (call.operation or "a collective") + (f" ({said})" if said else "")


def call_of(stall: Stall, ranks: Iterable[int]) -> Call | None:
    calls = [stall.calls[rank] for rank in sorted(ranks) if rank in stall.calls]
    return min(calls, key=lambda call: not call.operation, default=None)


def where(trace: Trace, stall: Stall) -> str:
    if channel := stall.group.channel:
        name = f"transfer {stall.number}" if stall.group.counted else "a transfer"
        return f"{name} from {trace.label(channel[0])} to {trace.label(channel[1])}"
    if stall.number and not stall.group.counted:
        return f"a call of {stall.group.name}"
    return f"call {stall.number} of {stall.group.name}" if stall.number else stall.group.name


def entered(trace: Trace, stall: Stall, ranks: Iterable[int]) -> str:
    call = call_of(stall, ranks)
    return f"{describe(call)}, {where(trace, stall)}" if call and call.operation else where(trace, stall)


def message(trace: Trace, cause: Cause) -> str:
    stall, blamed = cause.stall, who(trace, cause.ranks)
    waited_in = entered(trace, stall, stall.arrived)
    if cause.kind == "network-suspect":
        everyone = "both ends" if stall.group.channel else f"all {len(stall.arrived)} ranks"
        waited_in = where(trace, stall) if stall.group.channel else waited_in
        return f"{everyone} entered {waited_in}, and it did not finish: the network is the suspect."
    if stall.difference:
        sides = grouped((describe(call), rank) for rank, call in stall.calls.items() if call.operation)
        first, *rest = sorted(sides.items(), key=lambda side: cause.ranks.isdisjoint(side[1]))
        others = listed((f"{who(trace, ranks)} called {text}" for text, ranks in rest), 3)
        lead = {"extra-iteration": "ran an extra iteration: it ", "left-early": "left the loop early: it "}
        own = lead.get(cause.kind, "").replace(" it ", " they " if len(first[1]) > 1 else " it ")
        return f"{who(trace, first[1])} {own}called {first[0]} as {where(trace, stall)}, but {others}."
    if stall.group.channel:
        waiting, absent = who(trace, stall.arrived), who(trace, stall.absent)
        lacking = "receive" if stall.group.channel[1] in stall.absent else "send"
        if cause.ranks == stall.absent:
            return f"{absent} never posted the {lacking} for which {waiting} waits in {waited_in}."
        return f"{waiting} waits in {waited_in}, for which {absent} posted no {lacking}."
    if cause.against:
        other = cause.against[0]
        strays, theirs = cause.ranks & stall.arrived, other.waiting - cause.ranks or other.waiting - stall.waiting
        if cause.tied and not theirs:
            return f"{blamed} entered {where(trace, stall)} and {where(trace, other)} in opposite orders."
        return f"{who(trace, strays)} went to {waited_in}, but {who(trace, theirs)} to {entered(trace, other, theirs)}."
    if cause.kind == "extra-iteration":
        return f"{blamed} went on to {waited_in}, which {who(trace, stall.absent)} did not call."
    if not stall.number:
        return f"{blamed} {'left' if cause.kind == 'left-early' else 'went missing from'} {stall.group.name}."
    return f"{blamed} {'left before' if cause.kind == 'left-early' else 'never arrived at'} {waited_in}."


def situation(trace: Trace, stall: Stall, rank: int) -> str:
    """In words that ranks in the same situation share."""
    member, call = stall.group.members.get(rank), stall.calls.get(rank)
    if not trace.processes[rank].seen:
        return "left no record"
    if call:
        return f"{'completed' if call.state == 'completed' else 'entered'} {describe(call)}"
    if member is None or member.missing:
        return "waits nowhere" if member is None else "is missing"
    if rank in stall.unsure:
        return "has a record that stops early"
    if rank in stall.arrived:
        return "entered it" if stall.number else "is present"
    if member.issued:
        last = member.calls.get(member.issued)
        return f"got as far as number {member.issued}" + (f", {describe(last)}" if last else "")
    return "no such call is on record"


def sides(trace: Trace, stall: Stall, blamed: set[int]) -> Iterator[str]:
    ranks = sorted({*stall.group.members, *blamed}, key=lambda rank: (rank not in blamed, rank))
    for (text, _), same in grouped(((situation(trace, stall, r), r in blamed), r) for r in ranks).items():
        process, member = trace.processes[same[0]], stall.group.members.get(same[0])
        call = stall.calls.get(same[0]) or (member.calls.get(member.issued or 0) if member else None)
        identity = [f"{process.host} pid {process.pid}"] if process.host and not process.alias else []
        if member and member.position is not None and (member.position != same[0] or process.alias):
            identity.append(f"number {member.position} in its group")
        named = who(trace, same) + (f" ({', '.join(identity)})" if identity and len(same) == 1 else "")
        remarks = [member.remark if member else "", process.remark, f"from {call.site}" if call and call.site else ""]
        yield "; ".join(filter(None, [f"{named}: {text}", *remarks])) + (f" [{call.place}]" if call else "")


def wait(trace: Trace, stall: Stall) -> str:
    if not stall.number:
        return f"{stall.group.name} lacks {who(trace, stall.absent)}"
    # A watchdog names the call that holds its rank, so a rank that names a later one got through this.
    waiting = (stall.waiting & stall.calls.keys() if trace.source == "watchdog" else None) or stall.waiting
    text = f"{who(trace, waiting)} {'waits' if len(waiting) == 1 else 'wait'} in "
    if stall.group.channel and len(waiting) > 1:
        return text + where(trace, stall)
    return text + entered(trace, stall, waiting) + (f", for {who(trace, stall.absent)}" if stall.absent else "")


def caveats(trace: Trace, cause: Cause) -> Iterator[str]:
    stall = cause.stall
    if cause.tied:
        yield "Nothing shows which side strayed, so both are named."
    if cause.inferred and not all(trace.processes[rank].remark for rank in cause.ranks):
        yield "This rests on that rank's silence: check that its file was not just left out."
    elif cause.kind == "never-arrived" and stall.number and len(stall.arrived) == len(stall.absent) == len(cause.ranks):
        yield f"As many ranks entered as did not, so {who(trace, stall.arrived)} may instead have made a call too many."
    if cause.kind == "network-suspect":
        if any(call.operation in ROOTED and call.root is None for call in stall.calls.values()):
            yield "The root is not recorded, so ranks that disagree on it would look the same. COLL lines show it."
    elif trace.source in ("coll-lines", "ras") and not stall.difference and stall.number:
        yield "NCCL shows calls as they are launched, so a rank that is stuck in its last one would look the same."


def finding(diagnosis: Diagnosis, cause: Cause) -> Finding:
    trace, text = diagnosis.trace, message(diagnosis.trace, cause)
    consequences = diagnosis.others if cause is diagnosis.causes[0] else []
    processes = [trace.processes[rank] for rank in sorted(cause.ranks)]
    pid = processes[0].pid if len(processes) == 1 else None
    return Finding(
        code="collective-stalled" if cause.kind == "network-suspect" else "rank-diverged",
        severity="error",
        basis="observed",
        hosts=unique(process.host for process in processes if process.host),
        ranks=trace.ranks_among(cause.ranks),
        message=text[0].upper() + text[1:] if text.startswith(("rank", "all ", "both ", "member ")) else text,
        evidence=[
            *capped(sides(trace, cause.stall, cause.ranks), 6),
            *capped((f"Meanwhile {wait(trace, stall)}." for stall in (*cause.against, *consequences)), 5),
            *caveats(trace, cause),
        ],
        fix=FIXES[cause.kind].replace("PID", str(pid or "PID")),
    )


def undecided(trace: Trace, stall: Stall) -> str:
    if stall.unsure:
        reason = f"the record of {who(trace, stall.unsure)} stops before it"
    elif unseen := {rank for rank in stall.absent if not trace.processes[rank].seen}:
        reason = f"{who(trace, unseen)} left no record, which is too many to blame"
    elif stall.absent:
        reason = "that is another wait"
    elif not stall.group.whole:
        reason = (
            "the record does not say who else belongs to the group. If nobody does, the network is the suspect; "
            "otherwise the ranks that are silent never arrived. Add the other ranks' files, or give --world-size"
        )
    else:
        reason = "the record does not say whether it succeeded on the others"
    return f"{wait(trace, stall)}; {reason}"


def gaps(diagnosis: Diagnosis | None) -> list[Gap]:
    """Why a record that shows no cause does not clear the job."""
    if diagnosis is None:
        return [Gap([], NOTHING)]
    trace = diagnosis.trace
    if diagnosis.causes:
        return []
    reasons = [*capped(undecided(trace, stall) for stall in diagnosis.others), *capped(trace.doubts)]
    if not diagnosis.others:
        members = [(rank, member) for group in trace.groups for rank, member in group.members.items()]
        if unseen := [rank for rank, process in trace.processes.items() if not process.seen]:
            reasons.append(f"{who(trace, unseen)} left no record")
        if cut := {rank for rank, member in members if member.cut}:
            reasons.append(f"the record of {who(trace, cut)} is incomplete")
        finished = trace.moving or all(member.closed == "destroyed" for _, member in members)
        if trace.source in ("coll-lines", "ras") and not finished and not reasons:
            reasons.append(
                "all ranks launched the same collectives, and NCCL does not show whether they finished: the job is "
                "idle, replays CUDA graphs, or is stuck in the network. `inspect hang hosts.yaml --bisect` tests that"
            )
    return [Gap([], reason) for reason in reasons]
