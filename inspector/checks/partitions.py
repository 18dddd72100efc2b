"""Ports that are not full members of the InfiniBand partition in which the others send."""

from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host, unique
from inspector.checks.remedies import instructions
from inspector.checks.settings import present
from inspector.fabric.ports import Endpoint
from inspector.nccl import changes
from inspector.nccl.partitions import BY_INDEX, BY_VALUE, FULL, table
from inspector.snapshot.facts import Pkey

ASK = (
    "Have the fabric's administrator make these ports full members of the job's partition, in the subnet manager "
    "(UFM, or opensm's partitions.conf). Before NCCL 2.31 it must have one index on all the ports of a host."
)


def membership(end: Endpoint, slot: Pkey) -> str:
    limited = "" if slot.key & FULL else ", as a limited member"
    used = f"{slot.key:#06x} at index {slot.index}{limited}" if slot.key else "no partition"
    others = [f"{one.key:#06x} at index {one.index}" for one in table(end) or [] if one != slot]
    return f"{used} (the table{' also' * bool(slot.key)} has {listed(others, 4)})" if others else used


def fix(case: Case) -> str:
    for change in changes.partitions(case.now):
        if not case.model.predict(changes.applied(case.now.setup, [change])).outsiders:
            return instructions(case, change.edits)
    return ASK


def outside(case: Case, ends: list[Endpoint], error: bool) -> Finding:
    hosts, odd, slots = unique(end.host for end in ends), set(ends), case.now.partitions
    texts = {end: membership(end, slot) for end, slot in slots.items() if slot}
    by_host = grouped((end.host, end) for end in ends)

    def described(host: str) -> str:
        ports = grouped((texts[end], end.name) for end in by_host[host])
        return "; ".join(f"{listed(names)} would use {text}" for text, names in ports.items())

    by_value = [BY_VALUE] * any(case.now.nodes[host].settings.text(BY_VALUE) != "" for host in hosts)
    sound = next((end for end in texts if end not in odd), None)
    return Finding(
        code="ib-partition",
        severity="error" if error else "warning",
        hosts=hosts,
        message=f"Ports on {listed(hosts)} would not be full members of one InfiniBand partition with the rest.",
        evidence=present(case, hosts, BY_INDEX, *by_value)
        + capped(per_host(hosts, described), 4)
        + ([f"{sound} would use {texts[sound]}"] if sound else []),
        fix=fix(case),
    )
