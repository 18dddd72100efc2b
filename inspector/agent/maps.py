"""The files that a process has mapped."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from . import elf
from .settings import printable

DELETED = " (deleted)"
NCCL = re.compile(r"libnccl(-[0-9a-f]{8})?\.so(\.\d+)*")  # not its plugins; a repaired wheel adds a hash


class Mapped(NamedTuple):
    path: str
    inode: int
    deleted: bool
    ranges: list[str]


def has_banner(path: str) -> bool:
    """Return whether a file holds NCCL's version string."""
    try:
        return bool(elf.describe(path)["version"])
    except (OSError, ValueError):
        return False


def is_nccl(path: str, root: str = "") -> bool:
    """Return whether a file is a libnccl. A renamed build is told from a plugin by what is in it."""
    name = os.path.basename(path)
    return bool(NCCL.fullmatch(name)) or ("nccl" in name and ".so" in name and has_banner(root + path))


def files(pid: str = "self") -> list[Mapped]:
    found: dict[tuple[str, str], Mapped] = {}
    with open(f"/proc/{pid}/maps", encoding="utf-8", errors="replace") as file:
        for line in file:
            span, _, _, _, inode, *rest = line.rstrip("\n").split(None, 5)
            if rest and rest[0].startswith("/"):
                path = rest[0]
                mapped = Mapped(printable(path.removesuffix(DELETED)), int(inode), path.endswith(DELETED), [])
                found.setdefault((path, inode), mapped).ranges.append(span)
    return list(found.values())
