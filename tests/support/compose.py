"""Compose itself, as the reference for what a service gets."""

import json
import os
import shutil
import subprocess

from tests.lab import cache


def program():
    """The `docker-compose` on the PATH, or else conda-forge's, which micromamba puts into the lab's cache."""

    def install(folder):
        command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix", folder / "env"]
        subprocess.run([*command, "docker-compose"], check=True, capture_output=True)

    return shutil.which("docker-compose") or cache.entry("compose", install) / "env/bin/docker-compose"


def service(folder, name="llm"):
    """The service as `config` resolves it, in an environment that has no variables."""
    command = [program(), "config", "--format", "json"]
    result = subprocess.run(command, cwd=folder, env={"PATH": os.defpath}, capture_output=True, text=True, check=True)
    # `config` prints a file that Compose could read again, in which each dollar is doubled.
    return json.loads(result.stdout.replace("$$", "$"))["services"][name]
