"""Net plugins, which replace NCCL's own transport."""

from collections.abc import Iterator

from inspector.checks.common.plugins import FORCED_FIX, PAIR_FIX, forces_gpu_direct
from inspector.checks.common.settings import values_of
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, error_if, facts, on_hosts
from inspector.checks.finding import Severity
from inspector.checks.fixes import Fix, set_env
from inspector.checks.registry import check
from inspector.facts.snapshot import Plugin
from inspector.model.nccl import plugins
from inspector.model.nccl.node import Node
from inspector.wording import by_host, grouped, listed

NO_PLUGIN = {"NCCL_NET_PLUGIN": "none"}
WITHOUT_PLUGIN = {"Socket": "falls back on TCP", "none": "cannot start"}  # by the transport that is left


def probed_plugins(node: Node) -> list[Plugin]:
    plugins = node.host.known.plugins if node.host.known else []
    return plugins if isinstance(plugins, list) else []


def uses_plugin(node: Node) -> bool:
    return bool(node.plugin_in_use) and node.transport in ("IB", "plugin")


def kind_of_plugin(node: Node) -> tuple[str | None, bool, bool]:
    """Return the file of the plugin in use, whether it is HPC-X's, and whether it is known not to decline."""
    assert node.plugin_in_use
    return node.plugin_in_use.file, bool(node.hpcx), bool(node.hpcx or node.logged_network)


def suspect_if_stopped(context: Context) -> Severity:
    """Return the severity of something that many healthy jobs have too."""
    return "warning" if context.first_stop else "info"


def lacks_named_plugin(node: Node) -> bool:
    asked_for = node.settings.text("NCCL_NET_PLUGIN").split(",")
    if node.plugin or node.plugin_fabric:
        return False
    return any(plugin.name in asked_for and not plugin.file for plugin in probed_plugins(node))


@check("net-plugin", needs=("plugins",))
def plugin_does_not_load(context: Context) -> Iterator[Diagnostic]:
    nodes = context.prediction.known
    if hosts := [node.name for node in nodes if lacks_named_plugin(node)]:
        how = "there, unlike the other ranks" if any(node.plugin for node in nodes) else "without a word"
        yield Diagnostic(
            code="net-plugin",
            severity="warning",
            places=on_hosts(hosts),
            message=f"The net plugin that is asked for does not load on {listed(hosts)}, so NCCL takes its own "
            f"transport {how}.",
            evidence=values_of(context, hosts, "NCCL_NET_PLUGIN"),
            fix=set_env(
                NO_PLUGIN,
                sentence="Put the plugin at the same path on every host, with its folder in LD_LIBRARY_PATH; `ldd` on "
                "it shows what it lacks. To do without it, set on every host:",
            ),
        )


@check("net-plugin", needs=("plugins",))
def plugin_replaces_transport(context: Context) -> Iterator[Diagnostic]:
    users = [node for node in context.prediction.known if uses_plugin(node) and not node.plugin_fabric]
    if not users:
        return
    is_harmful = context.solutions.nearest.has("plugin") and context.block.needs_routing
    for (file, is_hpcx, is_sure), nodes in grouped((kind_of_plugin(node), node) for node in users).items():
        hosts = [node.name for node in nodes]
        severity: Severity = "info"
        fix: Fix = ("Keep it on EFA, Slingshot and gIB, and for SHARP. Elsewhere NCCL_NET_PLUGIN=none turns it off.",)
        if is_harmful:
            fails = any(context.prediction.operations[name] == "fails" for name in context.required)
            severity, fix = error_if(is_hpcx and fails), set_env(NO_PLUGIN)
            effect = "and subnet-aware routing, which this cabling needs, is part of the transport that it replaces"
        elif is_hpcx:
            effect = "and is HPC-X's, which chooses devices and GIDs as NCCL does"
        else:
            effect = "so only a live run can tell whether ranks connect"
        yield Diagnostic(
            code="net-plugin",
            severity=severity,
            places=on_hosts(hosts),
            message=f"The net plugin {file} {'replaces' if is_sure else 'may replace'} NCCL's own transport on "
            f"{listed(hosts)}, {effect}.",
            fix=fix,
        )


@check("net-plugin", needs=("plugins",))
def plugin_declined(context: Context) -> Iterator[Diagnostic]:
    declined = [
        (node.plugin, node.name)
        for node in context.prediction.known
        if node.logged_network in ("IB", "Socket") and not node.settings.text("NCCL_NET") and not node.plugin_fabric
    ]
    for file, hosts in grouped(declined).items():
        yield Diagnostic(
            code="net-plugin",
            severity="info",
            basis="observed",
            places=on_hosts(hosts),
            message=f"The net plugin {file} loads on {listed(hosts)} and is not used, so NCCL's own transport runs.",
            fix=("If the job needs the plugin, its own lines in a rank's log say why it declined.",),
        )


@check("net-plugin", needs=("plugins",))
def network_needs_plugin(context: Context) -> Iterator[Diagnostic]:
    on_such_networks = [node for node in context.prediction.known if node.plugin_fabric and node.transport != "unknown"]
    kinds = grouped(((node.plugin_fabric, node.transport == "plugin"), node) for node in on_such_networks)
    for (network, has_plugin), nodes in kinds.items():
        hosts, transport = [node.name for node in nodes], nodes[0].transport
        if has_plugin:
            yield Diagnostic(
                code="net-plugin",
                severity="info",
                places=on_hosts(hosts),
                message=f"The network is {network}, which {nodes[0].plugin} drives. The model does not apply to it, "
                "so only a live run can tell whether ranks connect.",
                fix=("Keep the plugin and the settings that came with it.",),
            )
            continue
        package = "Google's gIB libraries" if network == "gIB" else "aws-ofi-nccl"
        yield Diagnostic(
            code="net-plugin",
            severity=error_if(transport in WITHOUT_PLUGIN),
            places=on_hosts(hosts),
            message=f"{network} needs its net plugin, and none is in use on {listed(hosts)}, "
            f"so NCCL {WITHOUT_PLUGIN.get(transport, 'takes its own transport')}.",
            evidence=values_of(context, hosts, "NCCL_NET_PLUGIN", "NCCL_NET"),
            fix=(
                f"Install {package}, put the folder of libnccl-net.so in LD_LIBRARY_PATH, "
                "and remove any setting that names another plugin or network.",
            ),
        )


@check("plugin-version", needs=("plugins",))
def plugin_of_another_release(context: Context) -> Iterator[Diagnostic]:
    ignored, older = {}, {}
    for node in context.prediction.known:
        plugin = node.plugin_in_use or next(iter(plugins.loadable(node.host, node.settings)), None)
        taken = plugins.interfaces_of(node.version)
        if not (plugin and plugin.interfaces and taken and node.host.library):
            continue
        line = f"{plugin.file} has interface {listed(plugin.interfaces)}; this NCCL takes {taken[0]} to {taken[-1]}"
        if plugins.is_ignored(plugin, node.version):
            ignored[node.name] = line
        elif max(plugin.interfaces) < taken[-1] and uses_plugin(node):
            older[node.name] = line
    if found := ignored or older:
        effect = "was made for an older NCCL. Such pairs can deadlock"
        if ignored:
            effect = "does not suit this NCCL, which ignores it"
        yield Diagnostic(
            code="plugin-version",
            severity="warning" if ignored else suspect_if_stopped(context),
            places=on_hosts(found),
            message=f"The net plugin on {listed(found)} {effect}.",
            evidence=facts(by_host(found)),
            fix=PAIR_FIX,
        )


@check("gpudirect-forced", needs=("plugins",))
def gpu_direct_forced(context: Context) -> Iterator[Diagnostic]:
    users = filter(uses_plugin, context.prediction.known)
    if hosts := [node.name for node in users if forces_gpu_direct(node.settings.text("NCCL_NET_GDR_LEVEL"))]:
        yield Diagnostic(
            code="gpudirect-forced",
            severity=suspect_if_stopped(context),
            places=on_hosts(hosts),
            message=f"GPUDirect is forced through the CPU on {listed(hosts)}. With a net plugin that can speed "
            "nccl-tests up and still hang PyTorch.",
            evidence=values_of(context, hosts, "NCCL_NET_GDR_LEVEL"),
            fix=FORCED_FIX,
        )
