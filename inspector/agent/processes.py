"""The processes of a job that is up. Their command lines and most of their environment never leave the host."""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import NamedTuple

from . import elf, maps, secrecy, settings, sysfs
from .resolution import ENGINE_VARIABLES
from .wire import Message

MOST_MEMORY = 512 << 20
CLOCK_SLACK = 0.02  # a start time is cut to whole ticks, so a file written just before can look newer
WRAPPERS = ("sh", "dash", "bash", "sleep", "tail", "tee", "timeout", "tini")


class Process(NamedTuple):
    pid: str
    parent: str
    name: str
    started: float
    words: list[str]


def read_list(pid: str, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0") if word]


def table() -> dict[str, Process]:
    """Oldest first, without the kernel's threads and the agents of any inspection."""
    booted, found = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            name, _, rest = sysfs.text(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
            fields, words = rest.split(), read_list(pid, "cmdline")
            if words and not words[-1].startswith("inspector.agent."):
                found.append(Process(pid, fields[1], name, booted + int(fields[19]) / os.sysconf("SC_CLK_TCK"), words))
    return {one.pid: one for one in sorted(found, key=lambda one: (one.started, int(one.pid)))}


def lineage(pid: str, processes: dict[str, Process]) -> list[Process]:
    """A process and its ancestors."""
    line: list[Process] = []
    while pid in processes and processes[pid] not in line:
        line.append(processes[pid])
        pid = processes[pid].parent
    return line


def environment(pid: str, processes: dict[str, Process]) -> tuple[dict[str, str], Process | None]:
    """And whose it is: a process that sets its title overwrites this record, and then its parent's must serve."""
    for process in lineage(pid, processes):
        entries = [entry.partition("=") for entry in read_list(process.pid, "environ")]
        if entries and all(equals for _, equals, _ in entries):
            return {name: value for name, _, value in entries if name}, process
    return {}, None


def program(pid: str) -> str:
    return os.path.basename(os.readlink(f"/proc/{pid}/exe"))


def named_files(pid: str, received: dict[str, str]) -> list[tuple[str, str]]:
    """Each variable that can select a libnccl, and a file that it names, with links resolved where they can be."""
    here = os.path.samefile(f"/proc/{pid}/root", "/")
    entries = (
        (name, entry)
        for name in (*ENGINE_VARIABLES, "LD_PRELOAD")
        for entry in re.split(r"[\s:]+", received.get(name, ""))
    )
    return [
        (name, os.path.realpath(entry) if here and entry.startswith("/") else entry) for name, entry in entries if entry
    ]


def nccl_in(pid: str, processes: dict[str, Process]) -> list[tuple[maps.Mapped, str | None]]:
    """Each copy, and the variable that chose it. A preload reaches shells and the like too, which do not count."""
    files, root = maps.files(pid), f"/proc/{pid}/root"
    named = named_files(pid, environment(pid, processes)[0]) if files else []

    def chosen_by(mapped: maps.Mapped) -> str | None:
        for name, entry in named:
            beside = os.path.dirname(entry) == os.path.dirname(mapped.path) and maps.is_nccl(entry, root)
            bare = name == "LD_PRELOAD" and "/" not in entry and maps.is_nccl(entry) and mapped is first
            if entry == mapped.path or (beside and not any(entry == one.path for one in files)) or bare:
                return name
        return None

    paths = {entry for _, entry in named}
    own = [
        one for one in files if maps.is_nccl(one.path, root) or (one.path in paths and maps.has_banner(root + one.path))
    ]
    first = own[-1] if own else None  # libraries are mapped downwards, so this one was loaded first
    found = [(one, chosen_by(one)) for one in own]
    computes = any(os.path.basename(one.path).startswith(("libcuda.so", "libtorch")) for one in files)
    preloaded = all(name == "LD_PRELOAD" for _, name in found)
    idle = found and preloaded and (program(pid) in WRAPPERS or not (computes or program(pid).startswith("python")))
    return [] if idle else found


def version_in_memory(pid: str, mapped: maps.Mapped) -> str:
    """For a file that is gone. It takes the right to trace the process."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        spans = [[int(end, 16) for end in span.split("-")] for span in mapped.ranges]
        for start, stop in sorted(spans, key=lambda span: span[1] - span[0]):
            with contextlib.suppress(OSError):
                memory.seek(start)
                if banner := elf.BANNER.search(memory.read(min(stop - start, MOST_MEMORY))):
                    return banner[1].decode()
    return ""


def state(root: str, mapped: maps.Mapped, started: float) -> str:
    try:
        now = os.stat(root + mapped.path)
    except FileNotFoundError:
        return "deleted"
    # An overlay file system marks nothing as deleted, and its inode numbers need not be those of the map.
    if mapped.deleted or now.st_mtime > started or (now.st_ino != mapped.inode and now.st_ctime > started):
        return "replaced"
    link = os.path.join(root + os.path.dirname(mapped.path), "libnccl.so.2")
    moved = os.path.islink(link) and os.lstat(link).st_ctime > started and os.path.exists(link)
    return "replaced" if moved and not os.path.samefile(link, root + mapped.path) else "current"


def describe(process: Process, mapped: maps.Mapped, variable: str | None) -> Message:
    root = f"/proc/{process.pid}/root"
    found = state(root, mapped, process.started + CLOCK_SLACK)
    if found == "current":
        library = elf.describe(root + mapped.path)
    else:
        library = {"type": "Library", "version": version_in_memory(process.pid, mapped), "parameters": []}
    return {"library": {**library, "path": mapped.path}, "state": found, "chosen_by": variable}


def read_process(
    process: Process, mapped: list[tuple[maps.Mapped, str | None]], processes: dict[str, Process]
) -> Message:
    (received, owner), root = environment(process.pid, processes), f"/proc/{process.pid}/root"
    return {
        "pid": int(process.pid),
        "name": settings.printable(process.name),
        "mapped": [describe(process, *one) for one in mapped],
        "ancestors": [int(one.pid) for one in lineage(process.parent, processes)],
        "environment_of": None if owner is process else settings.printable(owner.name) if owner else "",
        **secrecy.settings_of(received, settings.conf_files(received, root)),
    }


def running(pattern: str) -> Message:
    """Those with libnccl mapped whose command line, or an ancestor's, matches: workers have titles of their own."""
    processes, found, hidden = table(), [], 0
    # The inspection's own command line holds the pattern.
    own = {one.pid for one in lineage(str(os.getppid()), processes)}
    matching = {pid for pid, one in processes.items() if pid not in own and re.search(pattern, " ".join(one.words))}
    for pid, process in processes.items():
        if any(one.pid in matching for one in lineage(pid, processes)):
            try:
                if mapped := nccl_in(pid, processes):
                    found.append(read_process(process, mapped, processes))
            except PermissionError:
                hidden += 1
            except OSError:  # it has ended
                continue
    return {"type": "Running", "processes": found, "hidden": hidden, "pattern": bool(pattern)}
