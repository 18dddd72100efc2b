"""Every copy of libnccl that someone may expect to be loaded. None of them is loaded here."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping

from . import children, elf, maps
from .wire import Message

SONAME = "libnccl.so.2"
SYSTEM = ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")
# Where our own fixes install a wheel, in an image or under the home folder, and where that has its library.
CONTAINER_FOLDER, HOME_FOLDER, IN_WHEEL = "/opt/nccl-wheel", "nccl", "nvidia/nccl/lib"
ELSEWHERE = ("/usr/local/lib", "/usr/local/cuda/lib64", "/opt/nccl*/lib", "/opt/nccl*/build/lib", "~/nccl*/build/lib")


def obstacle(path: str) -> str | None:
    """Return why this file cannot load, or None. For another architecture, the loader says only "No such file"."""
    if "/" not in path:
        return None
    if os.path.isdir(path):
        return f"{path} is a folder"
    if not os.path.isfile(path):
        return f"{path} is a broken link" if os.path.islink(path) else f"{path} does not exist"
    try:
        built = elf.describe(path)["architecture"]
    except (OSError, ValueError) as error:
        return f"{path} cannot be read: {getattr(error, 'strerror', 'it is empty')}"
    if built == "no machine":
        return f"{path} is not a shared library"
    if built != os.uname().machine:
        return f"{path} is built for {built}, and this host is {os.uname().machine}"
    return None


def in_folder(folder: str) -> list[str]:
    """Return the libnccl that the loader would open in a folder, or else those that it overlooks there."""
    wanted = os.path.join(folder, SONAME)
    if os.path.lexists(wanted):
        return [wanted]
    return sorted(filter(maps.is_nccl, glob.glob(os.path.join(glob.escape(folder), "libnccl*"))))


def in_packages() -> list[str]:
    return [path for folder in sys.path for path in in_folder(os.path.join(folder, "nvidia/nccl/lib"))]


def installer() -> str:
    """Return what can put a wheel into this Python."""
    if not importlib.util.find_spec("pip"):
        import shutil  # with its archive formats, it would slow every probe

        return "uv" if shutil.which("uv") else "ensurepip"
    guarded = sys.prefix == sys.base_prefix and os.path.exists(f"{os.path.dirname(os.__file__)}/EXTERNALLY-MANAGED")
    return "guarded-pip" if guarded else "pip"


def read_bytes(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def preloads(environment: Mapping[str, str]) -> list[str]:
    """Return the entries of LD_PRELOAD and /etc/ld.so.preload that are a libnccl."""
    system_wide = os.fsdecode(read_bytes("/etc/ld.so.preload"))
    entries = re.split(r"[\s:]+", f"{environment.get('LD_PRELOAD', '')} {system_wide}")
    return [entry for entry in entries if maps.is_nccl(entry) or ("/" in entry and maps.has_banner(entry))]


def library_path(environment: Mapping[str, str]) -> list[str]:
    return [entry for entry in re.split(r"[:;]", environment.get("LD_LIBRARY_PATH", "")) if entry]


def in_folders(*patterns: str) -> Iterator[str]:
    for pattern in patterns:
        for folder in sorted(glob.glob(os.path.expanduser(pattern))):
            yield from in_folder(folder)


def candidates(environment: Mapping[str, str], wheels: list[str], wide: bool) -> Iterator[tuple[str, str]]:
    """Yield each path and what leads to it, in the loader's order. `wide` adds places where the loader never looks."""
    for path in preloads(environment):
        if "/" in path:
            yield path, "LD_PRELOAD"
    for entry in library_path(environment):
        if "nccl" in entry.lower() and not os.path.isdir(entry):  # meant for NCCL, but a file or a misspelt folder
            yield entry, "LD_LIBRARY_PATH"
        else:
            for path in in_folder(entry):
                yield path, "LD_LIBRARY_PATH"
    for path in wheels:
        yield path, "wheel"
    for cached in re.findall(rb"/[^\0]*/libnccl\.so\.2(?=\0)", read_bytes("/etc/ld.so.cache")):
        if os.path.exists(cached):
            yield os.fsdecode(cached), "system"
    for path in in_folders(*SYSTEM):
        yield path, "system"
    for path in in_folders(f"{CONTAINER_FOLDER}/{IN_WHEEL}", f"~/{HOME_FOLDER}/{IN_WHEEL}"):
        yield path, "disk"
    if wide:
        prefix = os.path.dirname(os.path.dirname(children.interpreter))
        for path in in_folders(*ELSEWHERE, f"{glob.escape(prefix)}/lib"):
            yield path, "disk"


def find(environment: Mapping[str, str], wheels: list[str], wide: bool) -> list[Message]:
    """Return each copy with what leads to it, what it is, and any reason why the loader cannot use it."""
    found: dict[tuple[str, str], Message] = {}
    for path, source in candidates(environment, wheels, wide):
        real = os.path.realpath(path)
        if (real, source) in found:
            continue
        problem = obstacle(path)
        library = None if problem else elf.describe(real)
        if source == "LD_LIBRARY_PATH" and os.path.basename(path) != SONAME and not problem:
            if path in library_path(environment):
                problem = f"{path} is a file, not a folder"
            else:
                problem = f"{path} has no link named {SONAME} beside it"
        found[real, source] = {"path": path, "source": source, "library": library, "problem": problem}
    return list(found.values())
