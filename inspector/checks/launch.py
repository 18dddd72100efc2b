"""The verdict of `inspect plan`: the job's own findings, and those faults of the cluster that it would meet."""

from inspector.checks import cabling, engines, gloo, groups, hosts, job, routing, sizes
from inspector.checks.case import Case
from inspector.checks.finding import SEVERITIES, Finding, Gap
from inspector.checks.verdict import SUBJECTS, Judgement, decide, predicted
from inspector.plan.cables import Cables, seats
from inspector.plan.fit import Fit

# Which hosts get joined depends on the groups, so for these the job's findings replace the cluster's.
OF_GROUPS = ("rank-order", "no-cable", "eager-connect")
OF_ONE_HOST = ("nccl-version-required", "nccl-shadowed", "gloo-")


def is_stuck(case: Case, cables: Cables) -> bool:
    """Some group fails for another reason than a missing cable."""
    remedy = cables.remedy or cables.present
    bad = {"fails"} if case.chose_tcp else {"fails", "tcp"}
    if cables.remedy:
        return not bad.isdisjoint(cables.outcomes(remedy))
    failing = (use.hop for _, use in cables.uses(remedy) if use.status == "fails")
    return any(cables.fabric.adjacent(hop.sender, hop.receiver) for hop in failing)


def of_cluster(case: Case, cables: Cables, used: set[str]) -> list[Finding]:
    stuck = is_stuck(case, cables)
    # Where the job's groups connect, what `routing` and `cabling` find concerns other hosts or operations.
    others = (subject for subject in SUBJECTS if subject not in (routing, cabling))
    found = predicted(case) if stuck else [one for subject in others for one in subject.check(case)]
    errors = [one for one in [*found, *gloo.check(case, [])] if one.severity == "error" and one.code not in OF_GROUPS]
    near = [one for one in errors if not one.hosts or used & set(one.hosts)]
    if stuck:
        return near or errors or [groups.unexplained(cables)]
    # Nor does the job mind a link that leads to a host outside it.
    return [one for one in near if one.code.startswith(OF_ONE_HOST) or used >= set(one.hosts)]


def judge(fit: Fit, case: Case | None) -> Judgement:
    """`case` is None where only the number of GPUs is known."""
    findings, gaps = [*sizes.check(fit), *groups.check(fit)], list(job.doubts(fit))
    engine, cables = fit.laid_out.engine, fit.laid_out.cables
    places = [] if fit.refusals else seats(engine)
    used = {one.name for one in (fit.pool[: len(engine.devices)] if engine.ordered and places else fit.pool)}
    lost = [one for one in hosts.unreachable(case) if used & set(one.hosts)] if case else []
    if case:
        spans = bool(cables and cables.spans)
        findings += [*of_cluster(case, cables, used), *engines.check(case)] if cables and spans else []
        unread = [gap for gap in hosts.gaps(case) if used & set(gap.hosts) and (spans or "GPUs" in gap.reason)]
        gaps += unread if unread or lost else groups.gaps(fit)
    elif fit.capacity is None and not fit.launch.shape:
        gaps.append(
            Gap([], "neither the GPUs nor the model are known, so little could be checked; give hosts.yaml or --model")
        )
    findings += lost
    for finding in findings:
        slots = {slot for slot, one in enumerate(fit.pool) if one.name in finding.hosts}
        finding.ranks = [rank for rank, (slot, _) in enumerate(places) if slot in slots]
    findings.sort(key=lambda one: SEVERITIES.index(one.severity))
    return Judgement(decide(findings, bool(gaps or lost)), findings, gaps, [])
