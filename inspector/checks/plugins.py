"""Net plugins, which replace NCCL's own transport."""

from collections.abc import Iterator

from inspector.checks import observed
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Severity, capped, grouped, listed, per_host
from inspector.checks.settings import present
from inspector.nccl.node import Node
from inspector.nccl.settings import read_number
from inspector.snapshot.facts import Plugin

# From each release on, the first and last N of the ncclNetPlugin_vN that it looks for (net.cc of each tag).
INTERFACES = {
    (2, 12): (4, 5), (2, 13): (4, 6), (2, 19): (5, 7), (2, 20): (5, 8), (2, 24): (5, 9), (2, 26): (6, 10),
    (2, 28): (6, 11), (2, 30): (6, 12),
}  # fmt: skip
LAST_READ = (2, 30)
PAIR_FIX = "Use the plugin and the NCCL that were released together, as one vendor's image has them."
FORCED_FIX = "If the job hangs in its first collectives, remove NCCL_NET_GDR_LEVEL on every host."


def interfaces_of(version: tuple[int, ...] | None) -> range:
    known = [span for since, span in INTERFACES.items() if version and version >= since]
    return range(known[-1][0], known[-1][1] + 1) if known else range(0)


def forces_gpu_direct(level: str) -> bool:
    """Beyond a PCIe switch. The numbers are the old names of the levels (ncclGetLevel in graph/paths.cc)."""
    return level in ("PHB", "SYS") or (read_number(level) or 0) >= 3


def probed(node: Node) -> list[Plugin]:
    found = node.host.known.plugins if node.host.known else []
    return found if isinstance(found, list) else []


def suspicion(case: Case) -> Severity:
    """For what many healthy jobs have too."""
    return "warning" if observed.first_stop(case) else "info"


def replacing(case: Case) -> Iterator[Finding]:
    users = [(node.plugin, node.name) for node in case.now.known if node.transport == "plugin" and not node.foreign]
    harmful = users and case.solutions.nearest.has("plugin") and case.block.needs_routing
    for plugin, hosts in grouped(users).items():
        effect = "and subnet-aware routing, which this cabling needs, is part of the transport that it replaces"
        yield Finding(
            code="net-plugin",
            severity="warning" if harmful else "info",
            hosts=hosts,
            message=f"The net plugin {plugin} replaces NCCL's own transport on {listed(hosts)}, "
            f"{effect if harmful else 'so only a live run can tell whether ranks connect'}.",
            fix="Set this on every host:\n  NCCL_NET_PLUGIN=none"
            if harmful
            else "Keep it on EFA, Slingshot and gIB, and for SHARP. Elsewhere NCCL_NET_PLUGIN=none turns it off.",
        )


def foreign(case: Case) -> Iterator[Finding]:
    nodes = [node for node in case.now.known if node.foreign and node.transport != "unknown"]
    for (network, loads), own in grouped(((n.foreign, n.transport == "plugin"), n) for n in nodes).items():
        hosts, package = [node.name for node in own], "Google's gIB libraries" if network == "gIB" else "aws-ofi-nccl"
        if loads:
            yield Finding(
                code="net-plugin",
                severity="info",
                hosts=hosts,
                message=f"The network is {network}, which {own[0].plugin} drives. The model does not apply to it, "
                "so only a live run can tell whether ranks connect.",
                fix="Keep the plugin and the settings that came with it.",
            )
        else:
            effects = {"Socket": "falls back on TCP", "none": "cannot start"}
            yield Finding(
                code="net-plugin",
                severity="error" if own[0].transport in effects else "warning",
                hosts=hosts,
                message=f"{network} needs its net plugin, and none is in use on {listed(hosts)}, "
                f"so NCCL {effects.get(own[0].transport, 'takes its own transport')}.",
                evidence=present(case, hosts, "NCCL_NET_PLUGIN", "NCCL_NET"),
                fix=f"Install {package}, put the folder of libnccl-net.so in LD_LIBRARY_PATH, "
                "and remove any setting that names another plugin or network.",
            )


def missing(case: Case) -> Iterator[Finding]:
    def lacks(node: Node) -> bool:
        asked = node.settings.text("NCCL_NET_PLUGIN").split(",")
        return not (node.plugin or node.foreign) and any(one.name in asked and not one.file for one in probed(node))

    if hosts := [node.name for node in case.now.known if lacks(node)]:
        others = any(node.plugin for node in case.now.known)
        yield Finding(
            code="net-plugin",
            severity="warning",
            hosts=hosts,
            message=f"The net plugin that is asked for does not load on {listed(hosts)}, so NCCL takes its own "
            f"transport{' there, unlike the other ranks' if others else ' without a word'}.",
            evidence=present(case, hosts, "NCCL_NET_PLUGIN"),
            fix="Put the plugin at the same path on every host, with its folder in LD_LIBRARY_PATH; `ldd` on it shows "
            "what it lacks. To do without it, set on every host:\n  NCCL_NET_PLUGIN=none",
        )


def versions(case: Case) -> Iterator[Finding]:
    ignored, behind = {}, {}
    for node in case.now.known:
        offered = next((one.interfaces for one in probed(node) if one.file and one.file == node.plugin), [])
        taken = interfaces_of(node.version) if node.host.library and node.transport == "plugin" else range(0)
        if not (offered and taken):
            continue
        line = f"{node.plugin} has interface {listed(offered)}; this NCCL takes {taken[0]} to {taken[-1]}"
        if max(offered) < taken[0] or (min(offered) > taken[-1] and node.version[:2] <= LAST_READ):
            ignored[node.name] = line
        elif max(offered) < taken[-1]:
            behind[node.name] = line
    if found := ignored or behind:
        effect = "does not suit this NCCL, which ignores it" if ignored else "was made for an older NCCL"
        yield Finding(
            code="plugin-version",
            severity="warning" if ignored else suspicion(case),
            hosts=list(found),
            message=f"The net plugin on {listed(found)} {effect}." + " Such pairs can deadlock." * (not ignored),
            evidence=capped(per_host(list(found), found.__getitem__)),
            fix=PAIR_FIX,
        )


def forced(case: Case) -> Iterator[Finding]:
    users = (node for node in case.now.known if node.transport == "plugin")
    if hosts := [node.name for node in users if forces_gpu_direct(node.settings.text("NCCL_NET_GDR_LEVEL"))]:
        yield Finding(
            code="gpudirect-forced",
            severity=suspicion(case),
            hosts=hosts,
            message=f"GPUDirect is forced through the CPU on {listed(hosts)}. With a net plugin that can speed "
            "nccl-tests up and still hang PyTorch.",
            evidence=present(case, hosts, "NCCL_NET_GDR_LEVEL"),
            fix=FORCED_FIX,
        )


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric:
        for subject in (missing, replacing, foreign, versions, forced):
            yield from subject(case)
