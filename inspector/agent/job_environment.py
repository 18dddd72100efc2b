"""In a running container, takes on the job's settings: `exec` gives none of what its entry script exported."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shutil

from . import children, prefork, processes, settings, sysfs
from .processes import JobProcess
from .wire import Message, unreadable


def interpreter(process: JobProcess, path: str) -> str | None:
    """Return the Python that a process runs, by the name it was started under: a virtual environment's is a link."""
    name = process.words[0]
    if not re.fullmatch(r"python[\d.]*", os.path.basename(name)):
        return None
    if "/" in name:
        name = os.path.join(os.readlink(f"/proc/{process.pid}/cwd"), name)
    return shutil.which(name, path=path)


def started_by_inspection(pid: str) -> bool:
    """Return whether this is the agent's shell, or something that `setup:` left running beside it."""
    return int(pid) == os.getppid() or os.getsid(int(pid)) == os.getsid(0)


def choose(table: dict[str, JobProcess], shared_pids: bool) -> JobProcess | None:
    """Return the job's process: the oldest with libnccl, else the oldest Python, else the entry script's last child."""
    in_container = []
    some_unreadable = False
    for pid, process in table.items():
        try:
            if started_by_inspection(pid) or os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
                continue
            in_container.append(process)
            if processes.nccl_in(pid, table):
                return process
        except PermissionError:
            if not shared_pids:  # or it may well be one of the host's
                some_unreadable = True
        except OSError:  # it has ended
            continue
    if some_unreadable or not in_container:
        return None
    for process in in_container:
        if os.path.basename(process.words[0]).startswith("python"):
            return process
    entry_script = in_container[0]
    return [process for process in in_container if entry_script in processes.lineage(process.pid, table)][-1]


def locked_memory(pid: str) -> int:
    limit = re.search(r"Max locked memory\s+(\d+)", sysfs.text(f"/proc/{pid}/limits"))
    return int(limit[1]) if limit else resource.RLIM_INFINITY


def adopt(shared_pids: bool, image_environment: list[str], keep_python: bool) -> Message:
    """Take on the environment, locked-memory limit and Python of the job's process, and return which that is."""
    prefork.dismiss()
    table = processes.table()
    job = choose(table, shared_pids)
    if not job:
        return unreadable("its processes belong to another user; add that one's --user to container.args")
    received, _ = processes.environment(job.pid, table)
    if received:
        # What `setup:` changed stands, as it would for a job that is started that way.
        changed = {name: value for name, value in os.environ.items() if f"{name}={value}" not in image_environment}
        changed.pop("HOME", None)
        os.environ.clear()
        os.environ.update({**received, **changed})
    with contextlib.suppress(ValueError, OSError):
        _, hard_limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (locked_memory(job.pid), hard_limit))
    if not keep_python:
        path = os.environ.get("PATH", os.defpath)
        candidates = [interpreter(process, path) for process in processes.lineage(job.pid, table)]
        candidates.append(shutil.which("python3", path=path))
        children.interpreter = next(filter(None, candidates), children.interpreter)
    return {"type": "JobProcess", "pid": int(job.pid), "name": settings.printable(job.name)}
