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
ELSEWHERE = ("/usr/local/lib", "/usr/local/cuda/lib64", "/opt/nccl*/lib", "/opt/nccl*/build/lib", "~/nccl*/build/lib")


def obstacle(path: str) -> str | None:
    """Why this file cannot load. The loader's own message for another architecture is "No such file"."""
    if "/" not in path:
        return None
    if not os.path.isfile(path):
        state = (
            "is a folder" if os.path.isdir(path) else "is a broken link" if os.path.islink(path) else "does not exist"
        )
        return f"{path} {state}"
    try:
        built = elf.describe(path)["architecture"]
    except (OSError, ValueError) as error:
        return f"{path} cannot be read: {getattr(error, 'strerror', 'it is empty')}"
    if built == "no machine":
        return f"{path} is not a shared library"
    return (
        f"{path} is built for {built}, and this host is {os.uname().machine}" if built != os.uname().machine else None
    )


def in_folder(folder: str) -> list[str]:
    """The one that the loader would open, or else those that it overlooks."""
    if os.path.lexists(wanted := os.path.join(folder, SONAME)):
        return [wanted]
    return sorted(filter(maps.is_nccl, glob.glob(os.path.join(glob.escape(folder), "libnccl*"))))


def in_packages() -> list[str]:
    return [path for folder in sys.path for path in in_folder(os.path.join(folder, "nvidia/nccl/lib"))]


def installer() -> str:
    """What can put a wheel into this Python."""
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
    entries = re.split(
        r"[\s:]+", f"{environment.get('LD_PRELOAD', '')} {os.fsdecode(read_bytes('/etc/ld.so.preload'))}"
    )
    return [entry for entry in entries if maps.is_nccl(entry) or ("/" in entry and maps.has_banner(entry))]


def candidates(environment: Mapping[str, str], wheels: list[str], wide: bool) -> Iterator[tuple[str, str]]:
    """Each path and what leads to it, in the loader's order."""
    yield from ((path, "LD_PRELOAD") for path in preloads(environment) if "/" in path)
    for folder in filter(None, re.split(r"[:;]", environment.get("LD_LIBRARY_PATH", ""))):
        meant = "nccl" in folder.lower() and not os.path.isdir(folder)
        yield from ((path, "LD_LIBRARY_PATH") for path in ([folder] if meant else in_folder(folder)))
    yield from ((path, "wheel") for path in wheels)
    cached = re.findall(rb"/[^\0]*/libnccl\.so\.2(?=\0)", read_bytes("/etc/ld.so.cache"))
    yield from ((path, "system") for path in map(os.fsdecode, cached) if os.path.exists(path))
    prefix = os.path.dirname(os.path.dirname(children.interpreter))
    for source, patterns in (("system", SYSTEM), ("disk", (*ELSEWHERE, f"{glob.escape(prefix)}/lib") if wide else ())):
        for folder in (folder for pattern in patterns for folder in sorted(glob.glob(os.path.expanduser(pattern)))):
            yield from ((path, source) for path in in_folder(folder))


def find(environment: Mapping[str, str], wheels: list[str], wide: bool) -> list[Message]:
    found: dict[tuple[str, str], Message] = {}
    for path, source in candidates(environment, wheels, wide):
        real = os.path.realpath(path)
        if (real, source) not in found:
            problem = obstacle(path)
            library = None if problem else elf.describe(real)
            if source == "LD_LIBRARY_PATH" and os.path.basename(path) != SONAME and not problem:
                listed = path in re.split(r"[:;]", environment["LD_LIBRARY_PATH"])
                problem = (
                    f"{path} is a file, not a folder" if listed else f"{path} has no link named {SONAME} beside it"
                )
            found[real, source] = {"path": path, "source": source, "library": library, "problem": problem}
    return list(found.values())
