"""The environment of the job's processes: the agent's own, the inventory's variables, and what its start adds."""

from __future__ import annotations

import os
from collections.abc import Mapping

from . import prefork

# Search paths that the inventory gives and the job's start extends: by name and given value, the extended value.
_extended: dict[tuple[str, str], str] = {}


def environment(env: Mapping[str, str | None]) -> dict[str, str]:
    """Return the environment of a process that is given the variables `env`. None removes a variable."""
    merged = {**os.environ, **env}
    return {name: _extended.get((name, value), value) for name, value in merged.items() if value is not None}


def change(name: str, value: str | None, env: Mapping[str, str]) -> None:
    """Give a variable a new value, or with None remove it, for all later processes that are given `env`."""
    if name in env and value is not None:
        _extended[name, env[name]] = value
        return
    prefork.dismiss()
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
