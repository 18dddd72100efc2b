"""A job beside the test of the whole cluster: what it adds to the findings, and what was not checked."""

from collections.abc import Iterator

from inspector.checks import groups, observed, sizes
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap
from inspector.plan.fit import Fit
from inspector.plan.gpus import in_container


def doubts(fit: Fit) -> Iterator[Gap]:
    yield from (Gap([], reason) for reason in fit.launch.doubts)
    used = fit.pool[: len(fit.engine.devices)] if fit.model and not fit.refusals else ()
    if assumed := [one.name for one in used if one.assumed]:
        reason = "the launch names GPUs that the probe could not match with those that it saw"
        yield Gap(assumed, f"{reason}; compare its CUDA_VISIBLE_DEVICES with `nvidia-smi -L`")
    if (cables := fit.laid_out.cables) and groups.left_to_chance(cables):
        yield Gap([], "whether the groups connect depends on where Ray puts the ranks")


def check(case: Case, findings: list[Finding]) -> list[Finding]:
    """`findings` are those about one communicator of all the hosts. Its live run does not overrule these."""
    if not case.fit:
        return []
    ran = all(observed.passed(case, name) for name in case.required)
    told = {one.code for one in findings if one.severity == "error" or (ran and one.severity == "warning")}
    cables = case.fit.laid_out.cables
    own = [] if observed.passed(case, "all_to_all") else list(groups.check(case.fit))
    # A group can need a link that the ring of all hosts does not.
    alone = cables and not own and "fails" not in map(case.now.operations.get, case.required)
    if cables and alone and "fails" in cables.outcomes(cables.present) and not observed.passed(case, "all_to_all"):
        own.append(groups.unexplained(cables))
    return [*sizes.check(case.fit), *(one for one in own if one.code not in told or not (cables and cables.remedy))]


def gaps(case: Case) -> Iterator[Gap]:
    """A live run settles the job's groups if it has joined every two hosts that they might."""
    if case.fit:
        yield from doubts(case.fit)
        ran = observed.passed(case, "all_to_all")
        if (cables := case.fit.laid_out.cables) and observed.passed(case, "send_recv_neighbours"):
            tried = {(hop.sender, hop.receiver) for hop in case.now.hops("send_recv_neighbours")}
            ran = ran or all((use.hop.sender, use.hop.receiver) in tried for _, use in cables.uses(cables.present))
        yield from () if ran else groups.gaps(case.fit)


def left_out(fit: Fit) -> list[str]:
    """What was not checked for want of input."""
    launch, notes = fit.launch, []
    if launch.engine == "torchrun":
        notes.append("the script's own rules and groups; it is taken to run collectives over all its ranks")
    elif not launch.shape:
        cause = f"{launch.model} has no config.json here or in a cache" if launch.model else "no model was read"
        notes.append(f"the model's sizes: {cause}; name its config.json with --model")
    if not fit.model and fit.capacity is None:
        notes.append("the GPU count: give hosts.yaml or --gpus-per-host")
    elif not fit.model and any(one.assumed for one in fit.pool):
        notes.append("whether the listed GPUs exist: give hosts.yaml")
    if not fit.model and not fit.refusals and len(fit.laid_out.engine.devices) > 1:
        notes.append("the cables: give hosts.yaml or a saved run")
    cables = fit.laid_out.cables
    if launch.contained and cables and cables.spans and not any(map(in_container, cables.fabric.hosts.values())):
        notes.append("the container's NCCL: the hosts' own was judged; name it under `container:` in hosts.yaml")
    return [*notes, *launch.left_out]


def summary(case: Case, findings: list[Finding]) -> str:
    """One line for the report of the whole cluster."""
    if not (fit := case.fit):
        return ""
    text = f"The job is {fit.engine.describe()}, by the rules of {fit.engine.RELEASE}"
    text += "." if any(one.severity == "error" for one in findings) else ": no known rule is broken."
    if fit.launch.order:
        text += f" Its hosts are in the order {', '.join(fit.launch.order)}; the test ranks follow the cables instead."
    return text + "".join(f" Not checked: {note}." for note in left_out(fit))
