"""Whether each group of a job's ranks has the cables that it needs."""

from collections.abc import Iterator, Sequence

from inspector.checks import paste
from inspector.checks.finding import Finding, Gap, capped, grouped, listed, unique
from inspector.checks.offers import LAZY, NOT_RAY, offered
from inspector.checks.remedies import PATTERNS, examples, troubled
from inspector.fabric.paths import Verdict
from inspector.nccl.model import Use
from inspector.plan.cables import Cables, Remedy, Span
from inspector.plan.fit import Fit

TIMED_OUT = "Call to ibv_modify_qp failed with 110 Connection timed out"
OR_OTHERS = "Or take one of the nearest plans that fit:"


def numbers(ranks: Sequence[int]) -> str:
    """Such as 0,2 or 0-7 or 0,8..56."""
    if len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1:
        return f"{ranks[0]}-{ranks[-1]}"
    return f"{ranks[0]},{ranks[1]}..{ranks[-1]}" if len(ranks) > 4 else ",".join(map(str, ranks))


def joins(cables: Cables, faults: Sequence[tuple[Span, Use]], code: str, message: str, fix: list[str]) -> Finding:
    """A finding about connections that have no cable, with one line for each two hosts."""
    by_span = {span: group for group, span in reversed(cables.spans.items())}
    lines: dict[frozenset[str], str] = {}
    for span, use in faults:
        group, hop = by_span[span], use.hop
        line = f"the {group.kind} group of ranks {numbers(group.ranks)} joins {hop.sender} and {hop.receiver}"
        lines.setdefault(frozenset((hop.sender, hop.receiver)), f"{line} ({PATTERNS[use.pattern]}): they share no link")
    return Finding(
        code=code,
        severity="error",
        hosts=[host for host in cables.order if any(host in pair for pair in lines)],
        message=message,
        evidence=[
            *capped(lines.values(), 4),
            f'The groups are those of {cables.engine.RELEASE}. NCCL would say: "{TIMED_OUT}"',
        ],
        fix="\n".join(fix),
    )


def kinds(cables: Cables, faults: Sequence[tuple[Span, Use]]) -> str:
    spans = {span for span, _ in faults}
    return listed(group.kind for group, span in cables.spans.items() if span in spans)


def hopeless(fit: Fit, cables: Cables) -> Finding:
    faults = cables.uncabled(Remedy(cables.order, ("algorithm", "lazy"))) or cables.uncabled(cables.present)
    exchanges = [fault for fault in faults if fault[1].pattern == "all_to_all"]
    faults = exchanges or faults
    what = "all-to-all" if exchanges else cables.engine.describe()
    message = f"No order of the hosts and no setting carries {what}: some groups always lack a cable."
    fix = ["Use an engine mode that gathers, as the default expert backend does, or a switch."] if exchanges else []
    if algorithm := cables.imposed(cables.order[0]).get("NCCL_ALGO"):
        fix += [f"Turn off the engine's deterministic mode, which sets NCCL_ALGO={algorithm}."]
    fix += offered(fit, OR_OTHERS) if fix else offered(fit)
    return joins(cables, faults, "no-cable", message, fix or ["Add the missing cables, or a switch."])


def remedies(fit: Fit, cables: Cables, remedy: Remedy) -> Iterator[Finding]:
    """One finding for each part of the remedy, with the faults that are left without that part."""

    def without(mend: str) -> list[tuple[Span, Use]]:
        others = tuple(name for name in remedy.mends if name != mend)
        return cables.uncabled(Remedy(remedy.order, others)) if mend in remedy.mends else []

    if remedy.order != cables.order and cables.engine.ordered:
        faults = cables.uncabled(Remedy(cables.order, remedy.mends))
        message = f"In this order of hosts, {kinds(cables, faults)} groups join hosts that have no cable between them."
        fix = ["Number the hosts in this order, here and in the launcher (--node-rank):"]
        fix += [paste.host_list(remedy.order), *offered(fit, OR_OTHERS, others_only=True)]
        found = joins(cables, faults, "rank-order", message, fix)
        found.hosts = [old for old, new in zip(cables.order, remedy.order, strict=True) if old != new]
        yield found
    if faults := without("algorithm"):
        names = listed(PATTERNS[use.pattern] for _, use in faults)
        message = f"NCCL picks {names} for some sizes in the {kinds(cables, faults)} group, and that lacks cables."
        yield joins(cables, faults, "no-cable", message, ["Set this on every host:", "  NCCL_ALGO=Ring"])
    if faults := without("lazy"):
        imposed = cables.imposed(cables.order[0]).get("NCCL_CUMEM_ENABLE") == "0"
        cause = "SGLang sets NCCL_CUMEM_ENABLE=0" if imposed else "Lazy connection is off"
        message = f"{cause}, so init connects Tree and PAT whatever NCCL_ALGO says, and they lack cables."
        eager = any(node.settings.number("NCCL_RUNTIME_CONNECT", 1) == 0 for node in cables.whole(()).known)
        fix = ["Set this on every host:", *(f"  {line}" for line in LAZY[: 1 + eager])]
        yield joins(cables, faults, "eager-connect", message, fix)


def unexplained(cables: Cables) -> Finding:
    faults = list(troubled(use for _, use in cables.uses(cables.remedy or cables.present)))
    return Finding(
        code="no-cable",
        severity="error",
        hosts=unique(host for use, _, _ in faults for host in (use.hop.sender, use.hop.receiver)),
        message="Some of the job's groups would not connect over RDMA.",
        evidence=examples(faults),
        fix="Check the ports and addresses of these hosts, which `inspect links` does.",
    )


def left_to_chance(cables: Cables) -> bool:
    """Ray picks the hosts and their order, and not every choice would work."""
    free = cables.spans and not cables.engine.ordered and len(cables.order) > 2
    return bool(free) and cables.whole(()).carries("all_to_all") not in ("connects", "tcp")


def check(fit: Fit) -> Iterator[Finding]:
    if not (cables := fit.laid_out.cables):
        return
    if not (remedy := cables.remedy):
        yield hopeless(fit, cables)
        return
    yield from remedies(fit, cables, remedy)
    if left_to_chance(cables) and not cables.fabric.complete:
        order = remedy.order[: len(cables.engine.devices)]
        yield Finding(
            code="rank-order",
            severity="warning",
            hosts=list(cables.order),
            message="Ray numbers the hosts at random, and only some orders follow these cables.",
            evidence=[f"{cables.engine.RELEASE} sorts the hosts by Ray's node ids, after the head"],
            fix=f"Start vLLM on each host, with --node-rank counting from 0 in the order {', '.join(order)}:\n"
            f"  {NOT_RAY} --nnodes {len(order)}",
        )


def gaps(fit: Fit) -> Iterator[Gap]:
    """The groups whose outcome the model cannot settle."""
    if not (cables := fit.laid_out.cables):
        return
    reasons = []
    for span, group in {span: group for group, span in reversed(cables.spans.items())}.items():
        if cables.outcome(span, cables.present) == "depends":
            prediction = cables.stand_in(span, cables.present)
            causes = (verdict for _, _, verdict in troubled(prediction.all_uses(span.operations), "depends"))
            why = ": " + cause.meaning if (cause := next(causes, None)) else ""
            if cause is Verdict.UNMODELLED:
                why = ": " + listed(reason for node in prediction.known for reason in node.unmodelled)
            why = why if span.certain else ": they need cables only if the model has experts, and it was not read"
            reasons += [(f"the {group.kind} groups could not be predicted{why}", cables.order[at]) for at in span.slots]
    yield from (Gap(unique(hosts), reason) for reason, hosts in grouped(reasons).items())
