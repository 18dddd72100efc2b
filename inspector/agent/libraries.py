"""A child that loads libibverbs and net plugins as the job would, and says what it got."""

from __future__ import annotations

import contextlib
import ctypes
import os

from . import children, elf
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
    """Return the devices that NCCL will be offered. sysfs also shows those that lack a provider or a device node."""
    loaded = first_loadable("libibverbs.so", "libibverbs.so.1")
    if not loaded:
        return None
    _, verbs = loaded
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_get_device_name.restype = ctypes.c_char_p
    verbs.ibv_open_device.restype = ctypes.c_void_p
    count = ctypes.c_int()
    listed = verbs.ibv_get_device_list(ctypes.byref(count))
    pointers = listed[: count.value] if listed else []
    usable = []
    for device in map(ctypes.c_void_p, pointers):
        if context := verbs.ibv_open_device(device):
            usable.append(verbs.ibv_get_device_name(device).decode())
            verbs.ibv_close_device(ctypes.c_void_p(context))
    return {"type": "Verbs", "devices": usable}


class SymbolInfo(ctypes.Structure):
    """Dl_info of <dlfcn.h>."""

    _fields_ = [("file", ctypes.c_char_p), ("others", ctypes.c_void_p * 3)]


def described(plugin: ctypes.CDLL) -> Message:
    """Return a plugin's interface versions, its name for itself and the settings that it knows, without starting it."""
    versions = [version for version in range(1, 32) if hasattr(plugin, f"ncclNetPlugin_v{version}")]
    if not versions:
        return {"interfaces": []}
    name = ctypes.c_char_p.in_dll(plugin, f"ncclNetPlugin_v{versions[-1]}")  # the first member in every version
    found: Message = {"interfaces": versions, "network": (name.value or b"")[:80].decode(errors="replace")}
    info = SymbolInfo()
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if ctypes.CDLL(None).dladdr(ctypes.byref(name), ctypes.byref(info)):
            found["parameters"] = elf.describe(os.fsdecode(info.file))["parameters"]
    return found


def read_plugins(setting: str | None) -> list[Message]:
    """Return the default plugin and each that NCCL_NET_PLUGIN names, with its file and its interface versions.

    NCCL tries a name as written, then as a suffix (plugin/plugin_open.cc, v2.30.7-1).
    """
    plugins: list[Message] = []
    for name in dict.fromkeys([DEFAULT_PLUGIN, *(setting or "").split(",")]):
        if not name or name.lower() == "none":
            continue
        if loaded := first_loadable(name, f"libnccl-net-{name}.so"):
            file, library = loaded
            plugins.append({"name": name, "file": file, **described(library)})
        else:
            plugins.append({"name": name, "file": None, "interfaces": []})
    return plugins


def main() -> None:
    request, writer = children.begin()
    writer.send(verbs=read_verbs())
    writer.send(plugins=read_plugins(request["plugin"]))
