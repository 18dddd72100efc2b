"""Which files a value of NCCL_NET_PLUGIN names. `releases.py` cites the source."""

from inspector.model.nccl import releases
from inspector.model.nccl.releases import Release
from inspector.model.nccl.settings import Settings

SETTING, DEFAULT_PLUGIN = "NCCL_NET_PLUGIN", "libnccl-net.so"


def wanted(settings: Settings) -> list[str]:
    """Return the names of the plugins that NCCL tries, in its order."""
    text = settings.text(SETTING, DEFAULT_PLUGIN)
    if text.lower() == "none":  # before 2.28 that is an ordinary name, of a plugin that nobody has
        return []
    if settings.release < releases.PLUGIN_LIST_SINCE:
        return [text or DEFAULT_PLUGIN]
    return [name for name in text.split(",") if name]


def opens_as_written(name: str, release: Release) -> bool:
    """Return whether NCCL takes a value for a file's name or path, and not only for the NAME of libnccl-net-NAME.so."""
    if release < releases.PLUGIN_AS_FILE_SINCE:
        return False
    if releases.PLUGIN_PATH_LOST_SINCE <= release < releases.PLUGIN_PATH_BACK_SINCE:
        return name.startswith("lib") and name.endswith(".so")
    return True


def finds(settings: Settings, name: str, file: str) -> bool:
    """Return whether NCCL, given one of the `wanted` names, opens the file that the probe loaded for it."""
    if not settings.text(SETTING):
        return True
    if "," in name:  # a list, which this release takes for one name
        return False
    return file.endswith(f"libnccl-net-{name}.so") or opens_as_written(name, settings.release)
