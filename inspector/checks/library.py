"""The libnccl that each host loads."""

from collections.abc import Iterator

from inspector.checks import loading
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, minority, per_host
from inspector.snapshot.facts import Library, Unreadable
from inspector.versions import Requirement, exactly, numbers


def loaded(case: Case, hosts: list[str]) -> list[str]:
    libraries = {host.name: host.library for host in case.hosts if host.library}
    return capped(per_host(hosts, lambda host: loading.named(libraries[host])))


def mismatch(case: Case) -> Iterator[Finding]:
    """The job's own copies first; if those agree, torch's."""
    for way in (None, "torch"):
        found = {
            host.name: one.library
            for host, facts in case.known
            for one in loading.callers(facts)[: None if way else 1]
            if way in (None, one.way) and isinstance(one.library, Library)
        }
        versions = {host: library.version for host, library in found.items()}
        if len(set(versions.values())) > 1:
            newest = max(versions.values(), key=numbers)
            behind = [host for host in case.hosts if versions.get(host.name, newest) != newest]
            yield Finding(
                code="nccl-version-mismatch",
                severity="error",
                hosts=minority(versions),
                message=f"The hosts load different NCCL versions ({listed(versions.values())}), "
                "so init fails or hangs.",
                evidence=capped(per_host(list(found), {h: loading.named(one) for h, one in found.items()}.__getitem__)),
                fix=f"Use one version everywhere, such as the newest.\n{loading.upgrades(behind, exactly(newest))}",
            )
            return


def builds(case: Case, strict: bool) -> Iterator[Finding]:
    found = {host.name: host.library for host in case.hosts if host.library}
    if len({library.version for library in found.values()}) != 1:
        return
    for names in grouped((library.architecture, host) for host, library in found.items()).values():
        hashed = all(found[name].sha256 for name in names)
        marks = {name: found[name].sha256 if hashed else found[name].build_id for name in names}
        if len(set(marks.values())) > 1:
            odd = minority(marks)
            yield Finding(
                code="nccl-version-mismatch",
                severity="error" if strict else "warning",
                basis="observed",
                hosts=odd,
                message=f"The libnccl on {listed(odd)} is another build of {found[odd[0]].version}. "
                "NCCL compares only versions, so a patch that one rank lacks goes unnoticed.",
                evidence=capped(per_host(names, lambda name: f"{loading.build_of(found[name])} at {found[name].path}")),
                fix="Copy one file to every host, and compare them with `sha256sum`.",
            )


def required(case: Case) -> Iterator[Finding]:
    unmet = (
        (host.require, (host, one.library))
        for host, facts in case.known
        for one in loading.callers(facts)
        if host.require
        and isinstance(one.library, Library)
        and not Requirement.parse(host.require).allows(one.library.version)
    )
    for text, group in grouped(unmet).items():
        hosts, seen = (
            {host.name: host for host, _ in group},
            grouped((loading.named(own), host.name) for host, own in group),
        )
        yield Finding(
            code="nccl-version-required",
            severity="error",
            hosts=list(hosts),
            message=f"NCCL {text} is required, and {listed(hosts)} load{'s' * (len(hosts) == 1)} "
            f"{listed(own.version for _, own in group)}.",
            evidence=capped(f"{listed(names)}: {line}" for line, names in seen.items()),
            fix=loading.upgrades(hosts.values(), loading.target(case.hosts, text)),
        )


def unloadable(case: Case) -> Iterator[Finding]:
    broken = ((facts.library.reason, host.name) for host, facts in case.known if isinstance(facts.library, Unreadable))
    for reason, hosts in grouped(broken).items():
        yield Finding(
            code="nccl-unloadable",
            severity="error",
            basis="observed",
            hosts=hosts,
            message=f"libnccl does not load on {listed(hosts)}.",
            evidence=[reason],
            fix="torch needs a newer NCCL than the one that is preloaded or installed. Remove or upgrade that one."
            if "undefined symbol: nccl" in reason and "importing torch" in reason
            else "Correct the path, or put a build for this machine and its CUDA version there.",
        )


def ring_builds(case: Case) -> Iterator[Finding]:
    patched = [node.name for node in case.now.known if node.ring_build]
    stock = [node.name for node in case.now.known if isinstance(node.host.library, Library) and not node.ring_build]
    if patched:
        yield Finding(
            code="ring-build",
            severity="warning" if stock else "info",
            hosts=minority({host: host in patched for host in [*patched, *stock]}) if stock else patched,
            message=f"The library on {listed(patched)} is a community build for switchless rings"
            + (f", and that on {listed(stock)} is not." if stock else "; only a live run can tell how it routes."),
            evidence=loaded(case, patched),
            fix="Load the same build on every host, with the settings that its authors give.",
        )


def of_files(case: Case, strict: bool) -> Iterator[Finding]:
    yield from (*unloadable(case), *mismatch(case), *required(case), *builds(case, strict))


def check(case: Case) -> Iterator[Finding]:
    yield from (*of_files(case, strict=False), *ring_builds(case))
