"""The Gloo group that vLLM, SGLang and Megatron form beside NCCL's, as predicted and as the torch runner found it."""

import re
from collections.abc import Iterator

from inspector.checks import observed, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Severity, capped, grouped, listed, unique
from inspector.nccl import bootstrap, gloo
from inspector.snapshot.facts import Torch
from inspector.snapshot.run import GLOO_STEP, STEPS, RankRun

ENGINES = {"vllm": "vLLM", "sglang": "SGLang", "megatron": "Megatron"}
DIALLED_LOOPBACK = re.compile(r"remote=\[(?:127\.[\d.]+|::1)\]")
FELL_BACK = "Using the loopback address as fallback"
STOPPED = ("failed", "timeout")


def ranks(case: Case) -> list[RankRun]:
    """Those of a run over Gloo alone."""
    live = case.run.live
    return live.ranks if live and live.backend == "gloo" else []


def engines(case: Case) -> list[str]:
    """Those that are installed in the job's Python, or that its settings or its launch command are for."""
    names = [name for _, facts in case.known if isinstance(facts.torch, Torch) for name in facts.torch.engines]
    names += [name.partition("_")[0].lower() for node in case.now.known for name in node.settings.variables]
    names += [case.run.launch.engine] if case.run.launch else []
    names += [case.fit.engine.LAUNCHER or ""] if case.fit else []
    return unique(ENGINES[name] for name in names if name in ENGINES)


def fix(case: Case) -> str:
    shared = bootstrap.shared_interfaces(case.fabric, [host for host, _ in case.known if host.network])
    if not shared:
        return f"Put every host on one network, such as a management LAN, and name its interface in {gloo.SETTING}."
    chosen = {host.name: [one.listener for one in gloo.choices(host)] for host, _ in case.known}
    if all(chosen[host] == [listener] for host, listener in shared.items()):
        return f"Let the firewall pass every TCP port on {listed(one.interface for one in shared.values())}."
    lines = []
    for interface, hosts in grouped((one.interface, host) for host, one in shared.items()).items():
        where = "every host" if len(hosts) == len(case.hosts) > 1 else listed(hosts, len(hosts))
        lines += [f"Set this on {where}:", paste.assignment(gloo.SETTING, interface)]
    return "\n".join([*lines, "With Ray, set it before `ray start`."])


def predicted(case: Case) -> Finding | None:
    if not (faults := gloo.faults(case.fabric)):
        return None
    hosts, users = unique(fault.host for fault in faults), engines(case)
    has_torch = any(isinstance(facts.torch, Torch) for _, facts in case.known)
    severity: Severity = "error" if users else "warning" if has_torch else "info"
    effect = f"{listed(users)} cannot start" if users else "a job that uses it, as vLLM and SGLang do, cannot start"
    reasons = grouped((fault.reason, fault.host) for fault in faults)
    loopback = faults[0].kind == "loopback"
    where = "listens on loopback" if loopback else "has no address that every host can use"
    return Finding(
        code="gloo-loopback" if loopback else "gloo-interface",
        severity=severity,
        hosts=hosts,
        message=f"Gloo {where} on {listed(hosts)}, so {effect}.",
        evidence=capped((f"{listed(names)}: {reason}" for reason, names in reasons.items()), 5),
        fix=fix(case),
    )


def attempt(case: Case) -> tuple[list[RankRun], str]:
    """The ranks that tried to form a Gloo group, and the step in which they did."""
    live = case.run.live
    if not live or live.lost or any(map(observed.missed_store, live.ranks)):
        return [], GLOO_STEP
    stopped_early = any(rank.steps.get("init") in STOPPED for rank in ranks(case))
    step = "init" if stopped_early else GLOO_STEP
    joined = all(rank.steps.get(step, "skipped") != "skipped" for rank in live.ranks)
    return live.ranks if joined else [], step


def quoted(tried: list[RankRun], step: str) -> list[str]:
    lines = [f"rank {rank.rank}: {rank.details[step]}" for rank in tried if step in rank.details]
    stuck = listed(rank.rank for rank in tried if rank.steps.get(step) == "timeout")
    return lines[:2] or [f"{step} did not finish on rank {stuck}"]


def unforeseen(case: Case, tried: list[RankRun], step: str) -> Finding:
    failed = [rank for rank in tried if rank.steps.get(step) == "failed"]
    if any(DIALLED_LOOPBACK.search(rank.details.get(step, "")) for rank in failed):
        # The rank that complains is the one that dialled, and not the one at fault.
        hosts = [rank.host for rank in tried if any(FELL_BACK in line for line in rank.log)]
        hosts = hosts or [host.name for host in case.hosts if not gloo.choices(host)]
        message = "Gloo gave its peers a loopback address, so its group did not form."
        return observed.error("gloo-loopback", hosts or [rank.host for rank in tried], message, [], fix(case))
    if failed and not any("gloo" in rank.details.get(step, "").lower() for rank in failed):
        return stopped(tried, step)
    message = "The Gloo group did not form, and the hosts' addresses do not show why."
    return observed.error("gloo-interface", [rank.host for rank in failed or tried], message, [], fix(case))


def stopped(tried: list[RankRun], step: str) -> Finding:
    failed = [rank.host for rank in tried if rank.steps.get(step) == "failed"]
    if failed:
        return observed.error("step-failed", failed, f"{step} failed in torch.", [], observed.RERUN)
    hosts = [rank.host for rank in tried if rank.steps.get(step) == "timeout"]
    advice = f"On a slow network, raise --timeout. {observed.RERUN}"
    return observed.error("step-timeout", hosts, f"{step} did not finish in time over Gloo.", [], advice)


def formed(case: Case) -> bool:
    tried, step = attempt(case)
    in_init = bool(ranks(case)) and all(rank.steps.get("init") == "ok" for rank in ranks(case))
    return in_init or (bool(tried) and all(rank.steps.get(step) == "ok" for rank in tried))


def differences(case: Case) -> list[str]:
    return ["The Gloo group was predicted not to form, and did."] if formed(case) and gloo.faults(case.fabric) else []


def check(case: Case, findings: list[Finding]) -> list[Finding]:
    """`findings` are NCCL's, of which a rank that cannot reach rank 0 confirms one."""
    foreseen, (tried, step) = None if formed(case) else predicted(case), attempt(case)
    if any(rank.steps.get(step) in STOPPED for rank in tried):
        finding = foreseen or unforeseen(case, tried, step)
        finding.severity, finding.basis = "error", "observed"
        finding.evidence += quoted(tried, step)
        return [finding]
    return [*filter(None, [foreseen]), *over_gloo(case, findings)]


def over_gloo(case: Case, findings: list[Finding]) -> Iterator[Finding]:
    """What else went wrong in a run over Gloo alone."""
    own = ranks(case)
    yield from observed.wrong_results(own)
    if case.run.live and case.run.live.lost:
        return
    if any(map(observed.missed_store, own)):
        yield from observed.store_failures(own, findings)
    elif step := next((step for step in STEPS if any(rank.steps.get(step) in STOPPED for rank in own)), None):
        finding = stopped(own, step)
        finding.evidence = quoted(own, step)
        yield finding
