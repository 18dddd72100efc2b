"""Settings that NCCL ignores, misreads or refuses, or that differ between ranks."""

from collections.abc import Iterator

from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, minority, per_host
from inspector.nccl import lint
from inspector.nccl.agreement import disagreements
from inspector.nccl.model import HOST_ID
from inspector.nccl.settings import PREFIX_LENGTH
from inspector.snapshot.run import OPERATIONS

FREEZING = ("NCCL_IB_USE_INLINE", "NCCL_IB_PREPOST_RECEIVE_WORK_REQUESTS")
FREEZING_MESSAGE = f"{listed(FREEZING)} together can freeze small messages."
FREEZING_FIX = "Set these on every host; they win over a nccl.conf in the image:" + "".join(
    f"\n  {name}=0" for name in FREEZING
)


def present(case: Case, hosts: list[str], *names: str) -> list[str]:
    """The values of those settings, and where each came from."""
    lines = (per_host(hosts, lambda host, name=name: case.now.nodes[host].settings.describe(name)) for name in names)  # type: ignore[misc]
    return capped(line for some in lines for line in some)


def unknown(case: Case) -> Iterator[Finding]:
    found = grouped((one, node.name) for node in case.now.known for one in lint.unknown_settings(node))
    for setting, hosts in found.items():
        if setting.name.startswith("NCCL_IB_SUBNET_") and case.solutions.nearest.has("upgrade"):
            continue  # subnet-routing-unsupported says it
        version = listed(case.now.versions[host] for host in hosts)
        yield Finding(
            code="setting-unknown",
            severity="warning" if setting.meant or setting.known_elsewhere else "info",
            hosts=hosts,
            message=f"NCCL {version} does not know {setting.name!r}, and ignores it.",
            evidence=present(case, hosts, setting.name),
            fix=f"Did you mean {setting.meant}?" if setting.meant else "Remove it, unless another program reads it.",
        )


def misread(case: Case) -> Iterator[Finding]:
    found = grouped((one, node.name) for node in case.now.known for one in lint.misread_settings(node))
    for setting, hosts in found.items():
        yield Finding(
            code="setting-misread",
            severity="warning",
            hosts=hosts,
            message=f"NCCL reads the value of {setting.name} as {setting.read_as}.",
            evidence=present(case, hosts, setting.name),
            fix=f"Write it as:\n{paste.assignment(setting.name, setting.meant)}"
            if setting.meant
            else "Correct it, or remove it.",
        )


def refused(case: Case) -> Iterator[Finding]:
    now = case.now
    for (name, why), hosts in grouped((fault, host) for host, fault in now.refused.items()).items():
        yield Finding(
            code="subnet-prefix-length" if name == PREFIX_LENGTH else "setting-invalid",
            severity="error",
            hosts=hosts,
            message=f"NCCL refuses the value of {name}: {why}.",
            evidence=present(case, hosts, name),
            fix=f"Correct {name}, or remove it.",
        )
    stranded = [name for name in OPERATIONS if now.choices(name) == [{}]]
    if stranded and len(case.hosts) > 1:
        hosts = [node.name for node in now.known]
        yield Finding(
            code="setting-invalid",
            severity="error",
            hosts=hosts,
            message=f"The settings leave no algorithm for {listed(stranded)}, and NCCL does not fall back on one.",
            evidence=present(case, hosts, *(n for n in ("NCCL_ALGO", "NCCL_PROTO") if now.known[0].settings.text(n))),
            fix="Allow Ring as well, or limit the choice to one operation, as in NCCL_ALGO=allreduce:tree.",
        )
    lost = [
        node.name
        for node in now.known
        if node.transport == "none" and node.settings.text("NCCL_NET").lower() != "ib" and not node.foreign
    ]
    if lost:
        yield Finding(
            code="setting-invalid",
            severity="error",
            hosts=lost,
            message=f"NCCL_NET names a network that {listed(lost)} does not have, so init fails.",
            evidence=present(case, lost, "NCCL_NET"),
            fix="Set it to IB, or remove it. An empty value counts as a name.",
        )


def freezing(case: Case) -> Iterator[Finding]:
    nodes = (node for node in case.now.known if node.transport == "IB" and case.uses_fabric)
    if hosts := [
        n.name for n in nodes if all(n.settings.number(one, 0) > 0 and one in n.parameters for one in FREEZING)
    ]:
        yield Finding(
            code="setting-invalid",
            severity="warning",
            hosts=hosts,
            message=FREEZING_MESSAGE,
            evidence=present(case, hosts, *FREEZING),
            fix=FREEZING_FIX,
        )


def namesakes(case: Case) -> Iterator[Finding]:
    """Older releases refuse it."""
    if hosts := [node.name for node in case.now.namesakes if node.name not in case.now.refused]:
        yield Finding(
            code="setting-invalid",
            severity="warning",
            hosts=hosts,
            message=f"{listed(hosts)} share one {HOST_ID}, so NCCL takes them for one host and may skip the network.",
            evidence=present(case, hosts, HOST_ID),
            fix=f"Remove {HOST_ID}, or give each host its own.",
        )


def mismatched(case: Case) -> Iterator[Finding]:
    for name, meanings in disagreements(case.now.known).items():
        odd = minority(meanings)
        others = [host for host in meanings if host not in odd]
        usual = case.now.nodes[others[0]].settings.variables.get(name) if others else None
        fix = f"Remove {name} on {listed(odd)}."
        if usual:
            fix = f"Set this on {listed(odd)}:\n{paste.assignment(name, usual.value)}"
        yield Finding(
            code="setting-mismatch",
            severity="error",
            hosts=odd,
            message=f"{name} must be the same on every rank and is not, so the ranks can hang or exchange garbage.",
            evidence=present(case, list(meanings), name),
            fix=fix if others else f"Give {name} one value on every host.",
        )


def transports(case: Case) -> Iterator[Finding]:
    """RDMA switched off by a setting. Missing devices and filters that match none have their own codes."""
    nodes = case.now.known
    off = [
        n.name
        for n in nodes
        if n.settings.number("NCCL_IB_DISABLE", 0) or n.settings.text("NCCL_NET").lower() == "socket"
    ]
    off = [host for host in off if case.now.nodes[host].transport in ("Socket", "none")]
    if not off or len(case.hosts) == 1:
        return
    names = [
        name for name in ("NCCL_IB_DISABLE", "NCCL_NET") if any(case.now.nodes[h].settings.text(name) for h in off)
    ]
    mixed = len(off) < len(nodes)
    yield Finding(
        code="mixed-transports" if mixed else "socket-fallback",
        severity="warning" if case.chose_tcp else "error",
        hosts=off,
        message=f"RDMA is switched off on {listed(off)} and on elsewhere, so init hangs."
        if mixed
        else "RDMA is switched off, so NCCL has at best TCP, at about a tenth of the speed.",
        evidence=present(case, off, *names),
        fix=f"Unless TCP is what you want on every host, remove {listed(names)}.",
    )


def check(case: Case) -> Iterator[Finding]:
    for subject in (refused, mismatched, transports, namesakes, freezing, misread, unknown):
        yield from subject(case)
