"""A job that is up: the libnccl that its processes have mapped, and the settings that they received."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from inspector.agent.resolution import ENGINE_VARIABLES
from inspector.checks import loading
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap, Severity, capped, grouped, listed, minority, unique
from inspector.checks.loading import named
from inspector.nccl import agreement
from inspector.nccl.settings import ROUTING, Settings
from inspector.snapshot.facts import Host, Unreadable
from inspector.snapshot.libraries import Library, Mapping, Process, Running
from inspector.versions import Requirement, numbers

# These name a host's own devices, addresses and files, or only steer logging.
OWN = re.compile(r".*(HCA|IFNAME|GID_INDEX|ADDR|ADDR_RANGE|HOSTID|FILE|DEBUG.*|VERSION|HOME|DIR|ROOT|PATH)")
NO_STAND_IN = ("", "sh", "bash", "dash", "zsh", "fish", "tcsh", "sshd", "systemd", "tini", "docker-init")
DECISIVE = (ROUTING, "NCCL_IB_DISABLE", "NCCL_NET")


@dataclass(frozen=True, eq=False)
class Member:
    host: Host
    process: Process

    def __str__(self) -> str:
        return f"{self.host.name} pid {self.process.pid}"

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self.process.conf_files, self.process.environment)

    @cached_property
    def serving(self) -> list[Mapping]:
        """The copies that get calls, the job's first. One that is preloaded leaves the unnamed ones idle."""
        ordered = sorted(self.process.mapped, key=lambda one: (one.chosen_by or "~") not in ENGINE_VARIABLES)
        preloaded = any(one.chosen_by == "LD_PRELOAD" for one in ordered)
        return [one for one in ordered if one.chosen_by or not preloaded]

    @property
    def library(self) -> Library:
        return self.serving[0].library


def members(case: Case) -> list[Member]:
    ups = ((host, facts.running) for host, facts in case.known if isinstance(facts.running, Running))
    return [Member(host, process) for host, running in ups for process in running.processes if process.mapped]


def finding(
    code: str, severity: Severity, seen: list[tuple[Member, str]], at_fault: list[Member], message: str, fix: str
) -> Finding:
    hosts = unique(one.host.name for one in at_fault)
    lines = (f"{listed(who, 4)}: {text}" for text, who in grouped((text, one) for one, text in seen).items())
    message = message.replace("HOSTS", listed(hosts))
    return Finding(
        code=code, severity=severity, basis="observed", hosts=hosts, message=message, evidence=capped(lines), fix=fix
    )


def odd_ones(values: dict[Member, str]) -> list[Member]:
    if len(set(values.values())) < 2:
        return []
    odd = set(minority({str(one): value for one, value in values.items()}))
    return [one for one in values if str(one) in odd]


def libraries(everyone: list[Member]) -> Iterator[Finding]:
    restart = "Then restart the job; `inspect verify` without --running gives the change for each host."
    seen = [(one, named(one.library)) for one in everyone]
    stale = [
        (one, f"{named(m.library)}, since {m.state}") for one in everyone for m in one.serving if m.state != "current"
    ]
    if stale:
        message = "The job on HOSTS still runs a libnccl that has since been replaced or deleted."
        yield finding(
            "nccl-shadowed", "error", stale, [one for one, _ in stale], message, "Restart the job on every host."
        )
    if odd := odd_ones({one: one.library.version for one in everyone if one.library.version}):
        message = "The job runs different NCCL versions."
        yield finding("nccl-version-mismatch", "error", seen, odd, message, f"Use one version everywhere. {restart}")
    else:
        for kin in grouped((one.library.architecture, one) for one in everyone if one.library.build_id).values():
            if odd := odd_ones({one: loading.build_of(one.library) for one in kin}):
                builds = [(one, f"{named(one.library)}, {loading.build_of(one.library)}") for one in kin]
                message = "The job runs different builds of one NCCL version."
                yield finding(
                    "nccl-version-mismatch", "error", builds, odd, message, f"Use one file everywhere. {restart}"
                )
    asked = ((one.host.require, one, m.library) for one in everyone for m in one.serving if m.library.version)
    unmet = (
        (text, (one, named(own)))
        for text, one, own in asked
        if text and not Requirement.parse(text).allows(own.version)
    )
    for text, lines in grouped(unmet).items():
        message = f"NCCL {text} is required, and the job on HOSTS runs another."
        yield finding(
            "nccl-version-required", "error", lines, [one for one, _ in lines], message, f"Upgrade it. {restart}"
        )


def copies(everyone: list[Member]) -> Iterator[Finding]:
    def split(one: Member) -> bool:
        return any(not loading.same_build(one.library, other.library) for other in one.serving)

    for harmful, group in grouped((split(one), one) for one in everyone if len(one.process.mapped) > 1).items():
        seen = [
            (one, named(m.library) + ("" if m in one.serving else ", idle"))
            for one in group
            for m in one.process.mapped
        ]
        effect = "different callers use different ones" if harmful else "one build serves every caller"
        message = f"Two copies of libnccl are mapped in the job's processes on HOSTS, and {effect}."
        fix = "For a single copy, upgrade the NCCL wheel, and select no other by LD_PRELOAD or an engine's variable."
        yield finding("nccl-shadowed", "error" if harmful else "warning", seen, group, message, fix)


def settings(everyone: list[Member]) -> Iterator[Finding]:
    # A launcher loads NCCL with torch, and then gives its workers settings that it does not have itself.
    launchers = {(one.host.name, pid) for one in everyone for pid in one.process.ancestors}
    everyone = [one for one in everyone if (one.host.name, one.process.pid) not in launchers]
    fix = "Set it where the ranks start. Ray's workers and mpirun's ranks do not get the launcher's variables."
    for name in sorted({name for one in everyone for name in one.settings.variables if name.startswith("NCCL_")}):
        binding = name in agreement.NUMBERS or name in agreement.LISTS
        if binding:
            values = {
                one: agreement.meaning(one.settings, numbers(one.library.version or "99"), name) for one in everyone
            }
        else:
            values = {one: one.settings.text(name, "0" if name in DECISIVE[:2] else "") for one in everyone}
        if not OWN.fullmatch(name) and (odd := odd_ones(values)):
            seen = [(one, one.settings.describe(name)) for one in everyone]
            message = f"The job's processes received different values of {name}."
            yield finding(
                "setting-mismatch", "error" if binding or name in DECISIVE else "warning", seen, odd, message, fix
            )
    missed = [
        (one, f"{variable.origin} has {name}={variable.value}, but {one.settings.describe(name)}")
        for one in everyone
        for name, variable in one.host.env.items()
        if "NCCL" in name and one.settings.text(name) != variable.value
    ]
    if missed:
        message = "The job on HOSTS did not receive the settings that the inventory gives."
        yield finding("setting-mismatch", "warning", missed, [one for one, _ in missed], message, fix)


def gaps(case: Case) -> Iterator[Gap]:
    def reasons(running: Running | Unreadable | None) -> Iterator[str]:
        if not isinstance(running, Running):
            yield f"its processes could not be read: {running.reason}" if running else "its processes were not read"
            return
        if running.hidden and (running.pattern or not running.processes):
            yield "processes of another user could not be read; log in as that user, or name the job's container"
        elif not running.processes:
            yield (
                f"no process {'that matches ' * running.pattern}has a libnccl.so mapped; start the job first, "
                "name its container in hosts.yaml, or leave out --running to see what it would load"
            )

    found = ((reason, host.name) for host, facts in case.known for reason in reasons(facts.running))
    yield from (Gap(hosts, reason) for reason, hosts in grouped(found).items())
    if blind := unique(
        one.host.name
        for one in members(case)
        if one.process.environment_of in NO_STAND_IN or (one.process.environment_of or "").endswith(".sh")
    ):
        yield Gap(blind, "a process has overwritten the record of its settings with its title; SPT_NOENV=1 keeps it")
    if nameless := unique(one.host.name for one in members(case) if not one.library.version):
        yield Gap(nameless, "the version of the mapped libnccl could not be read; restart the job, and ask again")


def check(case: Case) -> Iterator[Finding]:
    for subject in (libraries, copies, settings):
        yield from subject(members(case))
