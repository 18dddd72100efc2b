"""In a running container, takes on the job's settings: `exec` gives none of what its entry script exported."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shutil

from . import children, processes, settings, spares, sysfs
from .processes import Process
from .wire import Message, unreadable


def interpreter(process: Process, path: str) -> str | None:
    """By the name that it was started under, because a virtual environment's Python is a link."""
    name = process.words[0]
    if not re.fullmatch(r"python[\d.]*", os.path.basename(name)):
        return None
    return shutil.which(os.path.join(os.readlink(f"/proc/{process.pid}/cwd"), name) if "/" in name else name, path=path)


def choose(table: dict[str, Process], shared_pids: bool) -> Process | None:
    """The oldest that has libnccl, else the oldest Python, else the last that the entry script started."""
    ours, users, hidden = [], [], False
    for pid, process in table.items():
        try:
            if os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
                ours.append(process)
                users += [process] if processes.nccl_in(pid, table) else []
        except PermissionError:
            hidden = hidden or not shared_pids
        except OSError:
            continue
    if users or hidden or not ours:
        return users[0] if users else None
    pythons = [one for one in ours if os.path.basename(one.words[0]).startswith("python")]
    return pythons[0] if pythons else [one for one in ours if ours[0] in processes.lineage(one.pid, table)][-1]


def locked_memory(pid: str) -> int:
    limit = re.search(r"Max locked memory\s+(\d+)", sysfs.text(f"/proc/{pid}/limits"))
    return int(limit[1]) if limit else resource.RLIM_INFINITY


def adopt(shared_pids: bool, image_environment: list[str], keep_python: bool) -> Message:
    spares.dismiss()
    table = processes.table()
    if not (job := choose(table, shared_pids)):
        return unreadable("its processes belong to another user; add that one's --user to container.args")
    if received := processes.environment(job.pid, table)[0]:
        # What `setup:` changed stands, as it would for a job that is started that way.
        changed = {k: v for k, v in os.environ.items() if f"{k}={v}" not in image_environment and k != "HOME"}
        os.environ.clear()
        os.environ.update({**received, **changed})
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_MEMLOCK, (locked_memory(job.pid), resource.getrlimit(resource.RLIMIT_MEMLOCK)[1])
        )
    if not keep_python:
        path = os.environ.get("PATH", os.defpath)
        named = (interpreter(one, path) for one in processes.lineage(job.pid, table))
        children.interpreter = next(filter(None, (*named, shutil.which("python3", path=path), children.interpreter)))
    return {"type": "JobProcess", "pid": int(job.pid), "name": settings.printable(job.name)}
