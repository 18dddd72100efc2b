"""What a process is called. Its arguments may hold secrets, and never leave the host."""

from __future__ import annotations

import os

from . import sysfs

COMM_LENGTH = 15  # the kernel cuts /proc/PID/comm here
LONGEST_NAME = 64


def command_line(pid: int) -> list[str]:
    """Return the first words of a process's command line, or none if it cannot be read."""
    return (sysfs.optional(f"/proc/{pid}/cmdline") or "").replace("\0", " ").split()


def name_of(pid: int) -> str:
    """Return a process's name, or "" if it cannot be seen from here.

    A name that the kernel has cut is completed from the program, or from the script that follows an interpreter.
    """
    name = sysfs.optional(f"/proc/{pid}/comm") or ""
    if len(name) == COMM_LENGTH:
        files = [os.path.basename(word) for word in command_line(pid)[:2]]
        name = next((file for file in files if file.startswith(name)), name)
    return "".join(character if character.isprintable() else "?" for character in name[:LONGEST_NAME])
