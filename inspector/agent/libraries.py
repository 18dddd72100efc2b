"""A child that loads libibverbs and net plugins as the job would, and says what it got."""

from __future__ import annotations

import ctypes

from . import children
from .wire import Message

DEFAULT_PLUGIN = "libnccl-net.so"


def first_loadable(*names: str) -> tuple[str, ctypes.CDLL] | None:
    for name in names:
        try:
            return name, ctypes.CDLL(name)
        except OSError:
            continue
    return None


def read_verbs() -> Message | None:
    """The devices that NCCL will be offered: sysfs also shows those that lack a provider or a device node."""
    loaded = first_loadable("libibverbs.so", "libibverbs.so.1")
    if not loaded:
        return None
    verbs, count = loaded[1], ctypes.c_int()
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_get_device_name.restype = ctypes.c_char_p
    verbs.ibv_open_device.restype = ctypes.c_void_p
    listed, usable = verbs.ibv_get_device_list(ctypes.byref(count)), []
    for device in map(ctypes.c_void_p, listed[: count.value] if listed else []):
        if context := verbs.ibv_open_device(device):
            usable.append(verbs.ibv_get_device_name(device).decode())
            verbs.ibv_close_device(ctypes.c_void_p(context))
    return {"type": "Verbs", "devices": usable}


def read_plugins(setting: str | None) -> list[Message]:
    """NCCL tries a name as written, then as a suffix (plugin/plugin_open.cc, v2.30.7-1)."""
    plugins = []
    for name in dict.fromkeys([DEFAULT_PLUGIN, *(setting or "").split(",")]):
        if name and name.lower() != "none":
            loaded = first_loadable(name, f"libnccl-net-{name}.so")
            interfaces = [n for n in range(1, 32) if hasattr(loaded[1], f"ncclNetPlugin_v{n}")] if loaded else []
            plugins.append({"name": name, "file": loaded[0] if loaded else None, "interfaces": interfaces})
    return plugins


def main() -> None:
    request, writer = children.begin()
    writer.send(verbs=read_verbs())
    writer.send(plugins=read_plugins(request["plugin"]))
