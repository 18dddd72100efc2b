"""A child that loads libnccl in one way, and says which copy answers. Each way needs a fresh process."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import re
from typing import Any

from . import children, copies, elf, maps
from .wire import Message, unreadable


class SymbolInfo(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), *((name, ctypes.c_void_p) for name in ("base", "name", "address"))]


def file_of(function: Any) -> str:
    info = SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(info))
    return os.path.realpath(os.fsdecode(info.file))


def identify(get_version: Any) -> Message:
    """Return the library that holds this ncclGetVersion, with the version that the call gives."""
    code = ctypes.c_int()
    if status := get_version(ctypes.byref(code)):
        return unreadable(f"ncclGetVersion of {file_of(get_version)} returned {status}")
    major, rest = divmod(code.value, 10000 if code.value >= 20900 else 1000)  # the encoding changed with 2.9
    return {**elf.describe(file_of(get_version)), "version": f"{major}.{rest // 100}.{rest % 100}"}


def opened(chosen: str | None) -> Message | None:
    """Return the library that dlopen gives for a chosen file, or else for the soname. None if that finds nothing."""
    name = chosen or copies.SONAME
    try:
        return identify(ctypes.CDLL(name).ncclGetVersion)
    except (OSError, AttributeError) as error:
        if not chosen and str(error).startswith(f"{name}: cannot open shared object file"):
            return None
        return unreadable(copies.obstacle(name) or error)


def find_torch() -> Message | None:
    """Return the installed torch's versions, or None. They are read from its files, since an import takes seconds."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    with open(os.path.join(os.path.dirname(spec.origin), "version.py"), encoding="utf-8") as file:
        values = dict(re.findall(r"""(?m)^(\w+)\b[^=\n]*=\s*['"]([^'"]*)['"]""", file.read()))
    engines = [name for name in ("vllm", "sglang", "megatron") if importlib.util.find_spec(name)]
    return {"type": "Torch", "version": values.get("__version__", ""), "cuda": values.get("cuda"), "engines": engines}


def through_torch(torch: Any) -> Message | None:
    """Return the libnccl that torch calls: a preloaded copy first, and otherwise the one its CUDA library needs."""
    torch_cuda = next((file.path for file in maps.files() if os.path.basename(file.path) == "libtorch_cuda.so"), None)
    for scope in dict.fromkeys((None, torch_cuda)):  # None is the process's global scope
        if get_version := getattr(ctypes.CDLL(scope), "ncclGetVersion", None):
            return identify(get_version)
    if not torch_cuda or not hasattr(torch._C, "_nccl_version"):
        return None
    # Linked in with hidden symbols, so the version that torch was compiled with is the one that runs.
    return {**elf.describe(torch_cuda), "version": ".".join(map(str, torch.cuda.nccl.version()[:3]))}


def main() -> None:
    request, writer = children.begin()
    torch = None
    if request["torch"]:
        found = find_torch()
        writer.send(torch=found, wheels=copies.in_packages(), installer=copies.installer())
        if found and found["cuda"]:
            torch = importlib.import_module("torch")
    library = None
    if request["way"] != "torch":
        library = opened(request["file"])
    elif torch:
        library = through_torch(torch)
    writer.send(library=library, mapped=[file.path for file in maps.files() if maps.is_nccl(file.path)])
