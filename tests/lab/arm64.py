"""Hosts that are arm64, as a Spark is: Debian's arm64 Python and NVIDIA's aarch64 libnccl, under qemu's user emulation.

Only `python3` and what it loads are emulated. sshd, the shell and every other program stay the machine's own. Nothing
is installed: packages are unpacked into the lab's cache, and qemu is called by name, with no binfmt handler.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import accounts, cache
from .lab import Lab
from .scenario import Host, load

TOOLS = ("gcc-aarch64-linux-gnu", "qemu-user-static")
SYSTEM = ("python3", "libstdc++6", "libc6-dev", "libibverbs-dev")
WHEEL_PLATFORMS = ("manylinux_2_18_aarch64", "manylinux_2_27_aarch64", "manylinux_2_28_aarch64")

# Python takes sys.executable from its first argument, so the agent's children come through this script as well.
LAUNCHER = """#!/bin/sh
exec '{qemu}' -L '{system}' -0 '{system}/usr/bin/python3' '{system}/usr/bin/{interpreter}' "$@"
"""


def _unpack_with_dependencies(packages: Sequence[str], architecture: str, target: Path) -> None:
    """Put Debian packages and all that they depend on under `target`.

    apt gets lists and an empty package database of its own, so the machine's stay as they are.
    """
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        (state / "archives/partial").mkdir(parents=True)
        (state / "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Dir::Cache": state,
            "Dir::State": state,
            "Dir::State::status": state / "status",
        }
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--download-only", *packages], check=True)
        for archive in state.glob("archives/*.deb"):
            subprocess.run(["dpkg", "-x", archive, target], check=True)


def _tools() -> Path:
    """Return the root of the cross compiler and of qemu, which run on this machine."""
    name = f"arm64-tools-{cache.digest(repr(TOOLS).encode())}"
    return cache.entry(name, lambda target: _unpack_with_dependencies(TOOLS, "amd64", target))


def _system() -> Path:
    """Return the root of the arm64 packages, in which usr/bin/python3 starts the emulator."""
    qemu = _tools() / "usr/bin/qemu-aarch64-static"
    name = f"arm64-system-{cache.digest(repr((SYSTEM, LAUNCHER, qemu)).encode())}"

    def make(target: Path) -> None:
        _unpack_with_dependencies(SYSTEM, "arm64", target)
        # qemu looks for every absolute path under this root first, and the lab's /etc must not be hidden.
        for folder in ("etc", "var"):
            shutil.rmtree(target / folder)
        python3 = target / "usr/bin/python3"
        interpreter = python3.readlink()
        python3.unlink()
        accounts.put(python3, LAUNCHER.format(qemu=qemu, system=cache.root() / name, interpreter=interpreter))

    return cache.entry(name, make)


def doubles() -> Path:
    """Return the directory of the stand-in libraries, built for arm64."""
    tools = _tools()
    compiler = [
        "env",
        f"LD_LIBRARY_PATH={tools}/usr/lib/x86_64-linux-gnu",  # the assembler's and the linker's own libraries
        f"{tools}/usr/bin/aarch64-linux-gnu-gcc",
        f"--sysroot={_system()}",
    ]
    return cache.doubles(compiler)


def library(version: str) -> Path:
    """Return NVIDIA's unmodified aarch64 libnccl.so.2 of this version."""
    platforms = [f"--platform={platform}" for platform in WHEEL_PLATFORMS]
    wheel = cache.wheels(f"nccl-{version}-aarch64", f"nvidia-nccl-cu13=={version}", *platforms)
    return wheel / "nvidia/nccl/lib/libnccl.so.2"


class Arm64Lab(Lab):
    """A lab whose hosts are arm64. The controller is not."""

    def __init__(self, source: str | dict, *overlays: dict) -> None:
        super().__init__(load(source, *overlays, {"python": str(_system() / "usr/bin/python3")}))

    def _login_environment(self, host: Host) -> dict[str, str]:
        environment = accounts.environment(host, doubles(), library(host.nccl) if host.nccl else None)
        # Programs of both architectures get these variables. Each loader passes over the other's libraries, so a
        # name without a directory preloads the right build.
        environment["LD_PRELOAD"] = cache.PRELOAD
        environment["LD_LIBRARY_PATH"] += f":{cache.doubles()}"
        return environment
