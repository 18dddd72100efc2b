"""Ends of a link that are set to different MTUs. `wires` adds what the path between them carries."""

from collections import Counter
from collections.abc import Iterator

from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, unique
from inspector.checks.links import PERSIST, netdev, selected
from inspector.fabric.ports import Endpoint

ROCE_HEADER_BYTES = 96


def roce_mtu(mtu: int) -> int:
    return next((size for size in (4096, 2048, 1024, 512) if size + ROCE_HEADER_BYTES <= mtu), 256)


def mtu_command(end: Endpoint, size: int) -> str:
    return paste.command("sudo", "ip", "link", "set", netdev(end), "mtu", size, on=[end.host])


def uneven(case: Case) -> Iterator[Finding]:
    used, evidence, breaks = set(selected(case)), [], False
    odd: dict[Endpoint, int] = {}
    overall = Counter(end.interfaces[0].mtu for end in used if end.roce and end.interfaces)
    for members in case.fabric.subnets:
        ends = [end for end, _ in members if end in used and end.interfaces]
        for link in grouped((case.fabric.segment(end), end) for end in ends).values():
            sizes = {str(end): end.interfaces[0].mtu for end in link}
            if len(set(sizes.values())) > 1 and len({end.host for end in link}) > 1:
                breaks |= len(set(map(roce_mtu, sizes.values()))) > 1
                # The two ends of a cable always tie, so the other cables decide.
                ranked = sorted((count, overall[size], size) for size, count in Counter(sizes.values()).items())
                wanted, tied = ranked[-1][2], ranked[-1][:2] == ranked[-2][:2]
                odd |= {end: wanted for end in link if tied or sizes[str(end)] != wanted}
                evidence.append(
                    "; ".join(f"{size} on {listed(n)}" for size, n in grouped((v, k) for k, v in sizes.items()).items())
                )
    if odd:
        wrong = [(end, size) for end, size in odd.items() if end.interfaces[0].mtu != size]
        commands = capped(mtu_command(end, size) for end, size in wrong)
        yield Finding(
            code="mtu-mismatch",
            severity="error" if breaks else "warning",
            hosts=unique(end.host for end in odd),
            message="The ends of a link have different MTUs"
            + (", so small messages can pass while large ones hang." if breaks else ", though RoCE's own MTU agrees."),
            evidence=capped(evidence),
            fix="\n".join(["Make them equal:", *commands, PERSIST]),
        )


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric and not case.foreign:
        yield from uneven(case)
