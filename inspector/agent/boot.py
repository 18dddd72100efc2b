"""The first code to run in an agent or one of its children: makes the bundle importable, and starts a module."""

from __future__ import annotations

import functools
import gc
import importlib
import marshal
import os
import signal
import sys
import zlib
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from types import ModuleType
from typing import Any

# One line, which any Python can parse, so that an old one can say that it is too old.
FIRST_STAGE = (
    "import sys;"
    "sys.path[:]=[p for p in sys.path if p];"
    "sys.version_info<(3,9) and sys.exit('Python %d.%d is too old'%sys.version_info[:2]);"
    "import marshal,signal;"
    "signal.alarm(60);"
    "i=sys.stdin.buffer;b=i.read(int(i.readline()));"
    "g=dict(__name__='boot');exec(marshal.loads(b)['boot'],g);g['start'](b,sys.argv[1])"
)

payload = b""  # what a child must be sent to run the same code


def command(python: str, module: str, site: bool = False) -> list[str]:
    """Return the command that reads the bundle from its input and runs a module's `main`.

    Without `site`, installed packages can neither be imported nor slow the start.
    """
    flags = ["-B"] if site else ["-B", "-S"]
    return [python, *flags, "-c", FIRST_STAGE, f"inspector.agent.{module}"]


def frame(bundle: bytes) -> bytes:
    """Return the bundle behind a line with its length, as FIRST_STAGE reads it."""
    return b"%d\n%s" % (len(bundle), bundle)


def pack(value: Any) -> bytes:
    """Return the value in marshal's second format, which every Python 3 reads with no module to load."""
    return marshal.dumps(value, 2)


class Importer:
    """Imports from the bundle, which has every file's source, and some bytecode for the controller's Python."""

    def __init__(self, bundle: bytes) -> None:
        self._parts = marshal.loads(bundle)
        self._compiled = self._unpack("compiled") if self._parts["magic"] == MAGIC_NUMBER else {}

    def _unpack(self, part: str) -> dict[str, bytes]:
        files: dict[str, bytes] = marshal.loads(zlib.decompress(self._parts[part]))
        return files

    @functools.cached_property
    def sources(self) -> dict[str, bytes]:
        return self._unpack("sources")

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for file in (f"{stem}.py", f"{stem}/__init__.py"):
            if file in self._parts["files"]:
                loader: Any = self
                return ModuleSpec(name, loader, origin=file, is_package=file.endswith("__init__.py"))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        file = module.__spec__.origin
        if file in self._compiled:
            exec(marshal.loads(self._compiled[file]), module.__dict__)
        else:
            exec(compile(self.sources[file], file, "exec", dont_inherit=True), module.__dict__)


def start(bundle: bytes, module: str) -> None:
    gc.set_threshold(100_000)  # imports make no garbage
    sys.meta_path.insert(0, Importer(bundle))
    vars(importlib.import_module("inspector.agent.boot"))["payload"] = frame(bundle)
    main = importlib.import_module(module).main
    signal.alarm(0)
    main()
    os._exit(0)  # a library's exit handlers may block
