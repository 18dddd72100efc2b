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


class JobProcess(NamedTuple):
    pid: str
    parent: str
    name: str
    started: float
    words: list[str]


def read_list(pid: str, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0") if word]


def table() -> dict[str, JobProcess]:
    """Return the processes by pid, oldest first, without the kernel's threads and the agents of any inspection."""
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            name, _, rest = sysfs.text(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
            fields = rest.split()  # from the third of proc_pid_stat(5)
            words = read_list(pid, "cmdline")
            if words and not words[-1].startswith("inspector.agent."):
                started = booted + int(fields[19]) / os.sysconf("SC_CLK_TCK")
                found.append(JobProcess(pid, fields[1], name, started, words))
    found.sort(key=lambda process: (process.started, int(process.pid)))
    return {process.pid: process for process in found}


def lineage(pid: str, processes: dict[str, JobProcess]) -> list[JobProcess]:
    """Return a process and its ancestors, nearest first."""
    line: list[JobProcess] = []
    while pid in processes and processes[pid] not in line:
        line.append(processes[pid])
        pid = processes[pid].parent
    return line


def environment(pid: str, processes: dict[str, JobProcess]) -> tuple[dict[str, str], JobProcess | None]:
    """Return a process's environment, and the process that it was read from.

    A process that sets its title overwrites this record, and then its parent's must serve.
    """
    for process in lineage(pid, processes):
        entries = [entry.partition("=") for entry in read_list(process.pid, "environ")]
        if entries and all(equals for _, equals, _ in entries):
            return {name: value for name, _, value in entries if name}, process
    return {}, None


def program(pid: str) -> str:
    return os.path.basename(os.readlink(f"/proc/{pid}/exe"))


def named_files(pid: str, received: dict[str, str]) -> list[tuple[str, str]]:
    """Return each variable that can select a libnccl with each file that it names, links resolved where possible."""
    same_root = os.path.samefile(f"/proc/{pid}/root", "/")
    named = []
    for variable in (*ENGINE_VARIABLES, "LD_PRELOAD"):
        for entry in re.split(r"[\s:]+", received.get(variable, "")):
            if same_root and entry.startswith("/"):
                named.append((variable, os.path.realpath(entry)))
            elif entry:
                named.append((variable, entry))
    return named


def can_call_nccl(pid: str, files: list[maps.Mapped]) -> bool:
    """Return whether a process may use a libnccl that was preloaded, as it is into shells and the like too."""
    if program(pid) in WRAPPERS:
        return False
    computes = any(os.path.basename(file.path).startswith(("libcuda.so", "libtorch")) for file in files)
    return computes or program(pid).startswith("python")


def nccl_in(pid: str, processes: dict[str, JobProcess]) -> list[tuple[maps.Mapped, str | None]]:
    """Return each copy of libnccl that a process uses, and the variable that chose it."""
    files = maps.files(pid)
    if not files:
        return []
    root = f"/proc/{pid}/root"
    named = named_files(pid, environment(pid, processes)[0])
    named_paths = {entry for _, entry in named}
    mapped_paths = {file.path for file in files}
    copies = [
        file
        for file in files
        if maps.is_nccl(file.path, root) or (file.path in named_paths and maps.has_banner(root + file.path))
    ]

    def chosen_by(copy: maps.Mapped) -> str | None:
        for variable, entry in named:
            if entry == copy.path:
                return variable
            # A link that could not be resolved usually stands beside its target.
            beside = os.path.dirname(entry) == os.path.dirname(copy.path)
            if beside and entry not in mapped_paths and maps.is_nccl(entry, root):
                return variable
            # Libraries are mapped downwards, so the last copy is the one that was loaded first.
            if variable == "LD_PRELOAD" and "/" not in entry and maps.is_nccl(entry) and copy is copies[-1]:
                return variable
        return None

    found = [(copy, chosen_by(copy)) for copy in copies]
    only_preloaded = {variable for _, variable in found} == {"LD_PRELOAD"}
    if only_preloaded and not can_call_nccl(pid, files):
        return []
    return found


def version_in_memory(pid: str, mapped: maps.Mapped) -> str:
    """Return the version of a library whose file is gone, or "" without the right to trace the process."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        spans = [[int(end, 16) for end in span.split("-")] for span in mapped.ranges]
        for start, stop in sorted(spans, key=lambda span: span[1] - span[0]):
            with contextlib.suppress(OSError):
                memory.seek(start)
                if banner := elf.BANNER.search(memory.read(min(stop - start, MOST_MEMORY))):
                    return banner[1].decode()
    return ""


def state(root: str, mapped: maps.Mapped, started: float) -> str:
    """Return whether a mapped file is still "current" on disk, or was "replaced" or "deleted" since `started`."""
    try:
        on_disk = os.stat(root + mapped.path)
    except FileNotFoundError:
        return "deleted"
    # An overlay file system marks nothing as deleted, and its inode numbers need not be those of the map.
    if mapped.deleted or on_disk.st_mtime > started or (on_disk.st_ino != mapped.inode and on_disk.st_ctime > started):
        return "replaced"
    link = os.path.join(root + os.path.dirname(mapped.path), "libnccl.so.2")
    moved = os.path.islink(link) and os.lstat(link).st_ctime > started and os.path.exists(link)
    return "replaced" if moved and not os.path.samefile(link, root + mapped.path) else "current"


def describe(process: JobProcess, mapped: maps.Mapped, variable: str | None) -> Message:
    root = f"/proc/{process.pid}/root"
    found = state(root, mapped, process.started + CLOCK_SLACK)
    if found == "current":
        library = elf.describe(root + mapped.path)
    else:
        library = {"type": "Library", "version": version_in_memory(process.pid, mapped), "parameters": []}
    return {"library": {**library, "path": mapped.path}, "state": found, "chosen_by": variable}


def read_process(
    process: JobProcess, mapped: list[tuple[maps.Mapped, str | None]], processes: dict[str, JobProcess]
) -> Message:
    received, owner = environment(process.pid, processes)
    if owner is process:
        environment_of = None
    elif owner:
        environment_of = settings.printable(owner.name)
    else:
        environment_of = ""
    copies = [describe(process, copy, variable) for copy, variable in mapped]
    version = copies[0]["library"]["version"] if copies else ""
    uid = os.stat(f"/proc/{process.pid}").st_uid
    return {
        "pid": int(process.pid),
        "name": settings.printable(process.name),
        "mapped": copies,
        "ancestors": [int(ancestor.pid) for ancestor in lineage(process.parent, processes)],
        "environment_of": environment_of,
        **secrecy.settings_of(received, settings.conf_files(received, f"/proc/{process.pid}/root", version, uid)),
    }


def running(pattern: str) -> Message:
    """Return the processes with libnccl whose command line matches, or an ancestor's: workers set their own titles."""
    processes = table()
    # The inspection's own command line holds the pattern.
    inspection = {process.pid for process in lineage(str(os.getppid()), processes)}
    matching = {pid for pid in processes.keys() - inspection if re.search(pattern, " ".join(processes[pid].words))}
    found = []
    hidden = 0
    for pid, process in processes.items():
        if not any(ancestor.pid in matching for ancestor in lineage(pid, processes)):
            continue
        try:
            if mapped := nccl_in(pid, processes):
                found.append(read_process(process, mapped, processes))
        except PermissionError:
            hidden += 1
        except OSError:  # it has ended
            continue
    return {"type": "Running", "processes": found, "hidden": hidden, "pattern": bool(pattern)}
