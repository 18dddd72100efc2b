"""Whether a job's parallel sizes fit the GPUs and the model. No cable or setting changes that."""

from collections.abc import Iterator

from inspector.checks.finding import Finding, capped, grouped, listed, per_host, unique
from inspector.checks.offers import gpus, offered
from inspector.plan.engine import Breach, never_joined
from inspector.plan.fit import Fit
from inspector.plan.gpus import MASK


def are(count: int) -> str:
    return "is" if count == 1 else "are"


def quoted(fit: Fit, error: str) -> str:
    return f'{fit.engine.RELEASE} would say: "{error}"'


def refusal(fit: Fit, breach: Breach) -> Finding:
    return Finding(
        code="gpu-count",
        severity="error",
        hosts=[],
        message=f"The ranks cannot be laid out: {breach.text}.",
        evidence=[quoted(fit, breach.error)],
        fix="\n".join(offered(fit) or ["Change the sizes or the node count so that they agree."]),
    )


def more_gpus(fit: Fit) -> list[str]:
    engine, short = fit.engine, fit.engine.short()
    most = max(device for own in engine.devices for device in own) + 1
    if len(engine.devices) > len(fit.pool) or not short:
        return [f"Keep the plan, and give it {len(engine.devices)} hosts, in hosts.yaml or with --nodes."]
    if fit.launch.devices is None and all(one.note and (one.installed or most) >= most for one in short):
        hedge = ", if the host has that many" if any(one.installed is None for one in short) else ""
        return [f"Keep the plan, and make {gpus(most)} visible{hedge}:", f"  {MASK}={','.join(map(str, range(most)))}"]
    if fit.laid_out is not fit:
        return []
    return [f"Keep the plan, and give it {gpus(max(most, engine.world))}, on larger hosts or on more of them."]


def shortage(fit: Fit) -> Finding:
    engine, short = fit.engine, fit.engine.short()
    used, nodes = fit.pool[: len(engine.devices)], len(engine.devices)
    needed = {one.name: max(own, default=-1) + 1 for one, own in zip(used, engine.devices, strict=False)}
    visible = sum(one.count or 0 for one in (used if engine.ordered else fit.pool))
    counts = f"{gpus(engine.world)} {are(engine.world)} needed and {visible} {are(visible)} visible"
    if not short:
        message = f"The launch spans {nodes} hosts, and {len(used)} {are(len(used))} given"
        message += f": {counts}" * (fit.capacity is not None and visible < engine.world)
    elif visible >= engine.world:
        first = short[0]
        message = f"The launch needs {gpus(needed[first.name])} on {first.name}, which shows {first.count}"
    else:
        message = counts + f": the launch stays on {used[0].name}" * (engine.ordered and nodes == 1 < len(fit.pool))
    error = engine.overflow(short[0].count or 0) if short else never_joined(len(used), nodes)
    notes = {one.name: f"{gpus(one.count or 0)} visible" + f" ({one.note})" * bool(one.note) for one in short}
    plans, more = offered(fit), more_gpus(fit)
    return Finding(
        code="gpu-count",
        severity="error",
        hosts=[one.name for one in short],
        message=f"{message}.",
        evidence=[
            f"{engine.describe()} takes {gpus(engine.world)}" + f" on {nodes} hosts" * (nodes > 1),
            *capped(per_host(list(notes), notes.__getitem__), 4),
            quoted(fit, error),
        ],
        fix="\n".join([*plans, f"Or k{more[0][1:]}", *more[1:]] if plans and more else plans or more)
        or "Give the launch its node count with --nnodes.",
    )


def indivisible(fit: Fit) -> Finding:
    by_subject = grouped((breach.divisor or breach.text, breach.dividend) for breach in fit.broken)
    clauses = [
        f"{subject} does not divide {listed(dividends).replace(' and ', ' or ')}" if dividends[0] else subject
        for subject, dividends in by_subject.items()
    ]
    message = "; ".join(clauses)
    errors = unique(breach.error for breach in fit.broken if breach.error)
    evidence = [quoted(fit, errors[0]) if errors else f"{fit.engine.RELEASE} does not test this before it runs"]
    evidence += [f'Once past that: "{error}"' for error in errors[1:]]
    return Finding(
        code="indivisible",
        severity="error",
        hosts=[],
        message=f"{message[0].upper()}{message[1:]}.",
        evidence=evidence + ([f"The sizes are from {fit.launch.shape.source}"] if fit.launch.shape else []),
        fix="\n".join(offered(fit) or ["Choose sizes that divide these. None was found that fits the GPUs."]),
    )


def check(fit: Fit) -> Iterator[Finding]:
    if fit.refusals:
        yield refusal(fit, fit.refusals[0])
    elif not fit.engine.seated:
        yield shortage(fit)
    if fit.broken:
        yield indivisible(fit)
