"""PyTorch's CUDA wheel for the lab's hosts. It is a download of gigabytes, so only the slow tier asks for it."""

import subprocess
import sys
from pathlib import Path

from . import cache

VERSION = "2.14.1"


def _install(target: Path) -> None:
    print(f"lab: fetching torch {VERSION}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", target], check=True)
    pip = [sys.executable, "-m", "pip", "--python", target / "bin/python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", f"torch=={VERSION}"], check=True)


def python() -> Path:
    """Return the interpreter of a virtual environment that holds torch and the NVIDIA wheels that it requires."""
    return cache.entry(f"torch-{VERSION}-{sys.implementation.cache_tag}", _install) / "bin/python"
