"""Imports paramiko without invoke, which takes as long as the rest and serves only `Match exec` without OpenSSH."""

import importlib
import sys
from types import SimpleNamespace
from typing import Any


def import_paramiko() -> None:
    def run(*arguments: Any, **options: Any) -> Any:
        return importlib.import_module("invoke").run(*arguments, **options)

    if not {"paramiko", "invoke"} & sys.modules.keys():
        sys.modules["invoke"] = SimpleNamespace(run=run)  # type: ignore[assignment]
        try:
            importlib.import_module("paramiko")
        finally:
            del sys.modules["invoke"]
