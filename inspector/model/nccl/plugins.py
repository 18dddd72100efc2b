"""Which network NCCL takes where there are net plugins (plugin/net.cc, v2.30.7-1), and how HPC-X's differs."""

from inspector.facts.snapshot import Host, Plugin
from inspector.model.nccl import plugin_names
from inspector.model.nccl.plugin_names import DEFAULT_PLUGIN
from inspector.model.nccl.settings import Settings

# From each release on, the first and last N of the ncclNetPlugin_vN that it looks for (net.cc of each tag).
INTERFACES = {
    (2, 12): (4, 5), (2, 13): (4, 6), (2, 19): (5, 7), (2, 20): (5, 8), (2, 24): (5, 9), (2, 26): (6, 10),
    (2, 28): (6, 11), (2, 30): (6, 12),
}  # fmt: skip
LAST_RELEASE_READ = (2, 30)

# HPC-X's plugin, from src/p2p_plugin.c and src/ib_plugin.c of Mellanox/nccl-rdma-sharp-plugins. Its IB transport is a
# copy of NCCL's. It lacks subnet-aware routing and the PCI order, and has a switch of its own in place of
# NCCL_IB_DISABLE.
HPCX_NETWORK, HPCX_SWITCH = "IBext", "NCCL_IBEXT_DISABLE"
HPCX_NAME, HPCX_FOLDER = "NCCL RDMA Plugin", "/nccl_rdma_sharp_plugin/"
HPCX_FINDS_GID_SINCE = 9  # the first interface that came after it had learnt to search the GID table
HPCX_FUSES_SINCE, NCCL_FUSES_SINCE = 8, 9  # interfaces


def interfaces_of(version: tuple[int, ...] | None) -> range:
    """Return the versions of the plugin interface that a release of NCCL takes."""
    spans = [span for since, span in INTERFACES.items() if version and version >= since]
    if not spans:
        return range(0)
    first, last = spans[-1]
    return range(first, last + 1)


def is_ignored(plugin: Plugin, version: tuple[int, ...]) -> bool:
    """Return whether this release of NCCL is known to take none of the plugin's interfaces."""
    taken = interfaces_of(version)
    if not (plugin.interfaces and taken):
        return False
    is_too_new = min(plugin.interfaces) > taken[-1] and version[:2] <= LAST_RELEASE_READ
    return max(plugin.interfaces) < taken[0] or is_too_new


def loadable(host: Host, settings: Settings) -> list[Plugin]:
    """Return the plugins that NCCL finds, in the order in which it tries them."""
    probed = {DEFAULT_PLUGIN: Plugin(DEFAULT_PLUGIN, None)}
    if host.known and isinstance(host.known.plugins, list):
        probed.update((plugin.name, plugin) for plugin in host.known.plugins)
    # A plugin that the user names, and that was not probed, is taken to load.
    named = [probed.get(name, Plugin(name, name)) for name in plugin_names.wanted(settings)]
    return [plugin for plugin in named if plugin.file and plugin_names.finds(settings, plugin.name, plugin.file)]


def is_hpcx_network(network: str) -> bool:
    """Return whether `Using network` names HPC-X's plugin.

    It renames itself after its transport during init. From 2.30 NCCL logs the name that it had before.
    """
    return network.startswith((HPCX_NETWORK, HPCX_NAME))


def is_hpcx(plugin: Plugin) -> bool:
    """Return whether it is HPC-X's, by the name that it gives itself or else by where it is installed."""
    if plugin.network:
        return plugin.network.startswith(HPCX_NAME)
    return HPCX_FOLDER in (plugin.file or "")


def uses_verbs(plugin: Plugin, settings: Settings) -> bool:
    """Return whether it is HPC-X's, and has not been told to go through UCX."""
    return is_hpcx(plugin) and not settings.text("NCCL_PLUGIN_P2P").lower().startswith("ucx")


def is_switched_off(plugin: Plugin, settings: Settings) -> bool:
    return uses_verbs(plugin, settings) and settings.number(HPCX_SWITCH, 0) != 0


def in_use(host: Host, settings: Settings, logged_network: str | None) -> Plugin | None:
    """Return the plugin that NCCL takes: the one that the ranks have named, or else the first that it can take."""
    if settings.text("NCCL_NET").lower() in ("ib", "socket") or logged_network in ("IB", "Socket"):
        return None
    found = loadable(host, settings)
    if logged_network:
        return next((plugin for plugin in found if is_hpcx(plugin) == is_hpcx_network(logged_network)), found[0])
    for plugin in found:
        if not is_ignored(plugin, settings.release) and not is_switched_off(plugin, settings):
            return plugin
    return None


def is_hpcx_over_verbs(plugin: Plugin, settings: Settings, logged_network: str | None) -> bool:
    """Return whether the plugin in use is HPC-X's IB transport. A logged name that tells is believed."""
    if logged_network and not logged_network.startswith(HPCX_NAME):
        return logged_network.startswith(HPCX_NETWORK)
    return uses_verbs(plugin, settings) and not settings.text("NCCL_NET")


def finds_gid(plugin: Plugin) -> bool:
    """Return whether this build of HPC-X's plugin searches the GID table. Older ones take index 0 unless told."""
    if plugin.parameters:
        return "NCCL_IB_ROCE_VERSION_NUM" in plugin.parameters
    return max(plugin.interfaces, default=0) >= HPCX_FINDS_GID_SINCE


def fuses_by_itself(plugin: Plugin) -> int | None:
    """Return how many ports this build of HPC-X's plugin makes one device of, or None if it leaves that to NCCL."""
    newest = max(plugin.interfaces, default=NCCL_FUSES_SINCE)
    if newest >= NCCL_FUSES_SINCE:
        return None
    return 2 if newest == HPCX_FUSES_SINCE else 1
