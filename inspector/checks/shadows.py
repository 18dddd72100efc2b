"""Copies of libnccl that someone meant to be loaded and that are not, or not by every caller."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from inspector.agent.resolution import ENGINE_VARIABLES, NAMED
from inspector.checks import loading, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Severity, capped, grouped, listed
from inspector.checks.loading import named
from inspector.nccl.node import is_ring_build
from inspector.nccl.settings import ROUTING
from inspector.snapshot.facts import Cuda, Host, HostFacts, Torch, Unreadable
from inspector.snapshot.libraries import Copy, Library
from inspector.versions import Requirement, exactly, numbers


class Fault(NamedTuple):
    code: str
    severity: Severity
    message: str  # HOSTS stands for those that share it
    evidence: tuple[str, ...]
    change: str


def split_callers(case: Case, facts: HostFacts, strict: bool) -> Iterator[Fault]:
    job, *others = loading.loaders(facts)
    if not isinstance(wanted := job.library, Library) or job.way not in (NAMED, *ENGINE_VARIABLES):
        return
    for other in others:
        own = other.library
        if (
            other.way in (*ENGINE_VARIABLES, "torch")
            and isinstance(own, Library)
            and not loading.same_build(own, wanted)
        ):
            lacks = ROUTING in wanted.parameters and ROUTING not in own.parameters
            harmful = job.way != NAMED and (strict or (lacks and case.uses_fabric and case.block.needs_routing))
            if numbers(own.version) > numbers(wanted.version) and job.way != NAMED:
                change = f"remove {job.way}."
            else:
                change = loading.replacement(facts, other, exactly(wanted.version), Copy(wanted.path, "disk", wanted))
            caller = "torch.distributed" if other.way == "torch" else other.way
            yield Fault(
                "nccl-shadowed",
                "error" if harmful else "warning",
                f"On HOSTS, {job.way} selects NCCL {wanted.version}, but {caller} loads "
                f"{'another build' if own.version == wanted.version else own.version}.",
                (f"{job.way}: {named(wanted)}", f"{other.way}: {named(own)}; {loading.why_won(facts, other)}"),
                change,
            )


def passed_over(host: Host, facts: HostFacts, strict: bool) -> Iterator[Fault]:
    job = loading.loaders(facts)[0]
    if not isinstance(winner := job.library, Library) or loading.how(facts, job) == "path":
        return
    for copy in sorted(facts.copies, key=lambda one: numbers(one.library.version) if one.library else (), reverse=True):
        if not (own := copy.library) or copy.problem or not own.version or loading.same_build(own, winner):
            continue
        patched = is_ring_build(own.parameters) and not is_ring_build(winner.parameters)
        better = patched or numbers(own.version) > numbers(winner.version)
        steered = copy.source in ("LD_LIBRARY_PATH", "LD_PRELOAD")
        # An older one may be a downgrade that was meant, unless it is only the system's.
        meant = strict and loading.how(facts, job) != "library-path" and "system" not in loading.sources(facts, own)
        if (steered and (better or meant or own.version == winner.version)) or (
            better and strict and copy.source != "disk"
        ):
            accepted = bool(host.require and Requirement.parse(host.require).allows(winner.version)) and not patched
            harmful = strict and steered and better and not accepted and loading.how(facts, job) != "preload"
            what = (
                "a ring build"
                if patched
                else "another build"
                if own.version == winner.version
                else f"NCCL {own.version}"
            )
            yield Fault(
                "nccl-shadowed",
                "error" if harmful else "warning",
                f"On HOSTS, {f'{copy.source} offers {what}' if steered else f'{what} is installed'}, "
                f"but the job loads {winner.version}: {loading.why_won(facts, job)}.",
                (f"loaded: {named(winner)}", f"passed over: {named(own)}"),
                loading.replacement(facts, job, exactly(own.version), copy),
            )
            return


def two_copies(facts: HostFacts) -> Iterator[Fault]:
    torch = loading.loader(facts, "torch")
    if torch and isinstance(used := torch.library, Library) and len(set(torch.mapped)) > 1:
        clean = (
            f"replace the NCCL wheel, and take libnccl out of LD_PRELOAD:\n{loading.pip(facts, exactly(used.version))}"
        )
        yield Fault(
            "nccl-shadowed",
            "warning",
            f"On HOSTS, two copies of libnccl are mapped in one process. NCCL {used.version} serves torch's calls.",
            (f"in use: {used.path}", *(f"idle: {path}" for path in torch.mapped if path != used.path)),
            "keep it so: only a library that opens the other by its path would call it."
            if is_ring_build(used.parameters)
            else f"this works as it is. For a single copy, {clean}",
        )


def unusable(facts: HostFacts, strict: bool) -> Iterator[Fault]:
    if isinstance(facts.library, Unreadable):
        return  # that finding says it
    for way in loading.loaders(facts)[1:]:
        if isinstance(way.library, Unreadable) and not (way.way == "LD_PRELOAD" and "/" in (way.file or "")):
            yield Fault(
                "nccl-unloadable",
                "error" if way in loading.callers(facts) or way.way == "LD_PRELOAD" else "warning",
                f"On HOSTS, libnccl does not load {'by name' if way.way == 'name' else f'through {way.way}'}.",
                (way.library.reason,),
                "correct the path, or put a build for this machine and its torch there.",
            )
    for copy in facts.copies:
        if copy.problem and copy.source in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
            stale = copy.source == "LD_LIBRARY_PATH" and copy.problem.endswith("does not exist")
            folder, name = os.path.split(copy.path)
            yield Fault(
                "nccl-unloadable",
                "error" if (strict and not stale) or facts.library is None else "warning",
                f"On HOSTS, the loader passes over a libnccl that {copy.source} points at.",
                (copy.problem,),
                "add the link:\n" + paste.command("ln", "-s", name, os.path.join(folder, "libnccl.so.2"))
                if "no link" in copy.problem
                else f"correct {copy.source}, or put a build for this machine there.",
            )


def wrong_cuda(facts: HostFacts) -> Iterator[Fault]:
    for way in loading.callers(facts):
        if not isinstance(library := way.library, Library) or not library.cuda:
            continue
        major = numbers(library.cuda)[0]
        if isinstance(facts.cuda, Cuda) and facts.cuda.version // 1000 < major:
            severity: Severity = "error"
            rival = f"the driver supports only CUDA {facts.cuda.version // 1000}.{facts.cuda.version % 1000 // 10}"
        elif isinstance(facts.torch, Torch) and facts.torch.cuda and numbers(facts.torch.cuda)[0] != major:
            severity, rival = "warning", f"torch for CUDA {facts.torch.cuda}"
        else:
            continue
        yield Fault(
            "nccl-unloadable",
            severity,
            f"On HOSTS, libnccl is built for CUDA {major}, and {rival}.",
            (f"{named(library)}, built with CUDA {library.cuda}",),
            loading.replacement(facts, way, exactly(library.version)),
        )


def findings(case: Case, strict: bool) -> Iterator[Finding]:
    """`strict` is for a check of the library itself, where an upgrade that did not take effect is the failure."""
    faults = [
        (fault, host)
        for host, facts in case.known
        for subject in (
            unusable(facts, strict),
            wrong_cuda(facts),
            split_callers(case, facts, strict),
            passed_over(host, facts, strict),
            two_copies(facts),
        )
        for fault in subject
    ]
    for (code, severity, message), group in grouped((fault[:3], (fault, host)) for fault, host in faults).items():
        hosts = [host.name for _, host in group]
        seen = grouped((line, host.name) for fault, host in group for line in fault.evidence)
        yield Finding(
            code=code,
            severity=severity,
            basis="observed",
            hosts=hosts,
            message=message.replace("HOSTS", listed(hosts), 1),
            evidence=capped(line if names == hosts else f"{listed(names)}: {line}" for line, names in seen.items()),
            fix=loading.placed((host, fault.change) for fault, host in group),
        )


def check(case: Case) -> Iterator[Finding]:
    return findings(case, strict=False)
