"""The `job:` block of hosts.yaml, which says the same as the options of `inspect plan`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from inspector.inventory.node import Node

ENGINES = ("vllm", "sglang", "megatron", "deepseek", "torchrun")
SIZES = ("tp", "pp", "dp", "ep", "attn_dp")
LARGEST = 1 << 16  # the limit on a parallel size, and on the ranks of a launch


class Job(Struct, frozen=True):
    """A launch as the user wrote it, so it may hold tokens. It is never shown or saved."""

    command: tuple[str, ...] = ()
    recipe: str | None = None
    engine: str | None = None
    model: str | None = None
    tp: int | None = None
    pp: int | None = None
    dp: int | None = None
    ep: int | None = None
    attn_dp: int | None = None
    folder: str = "."  # where relative paths start
    place: str = ""  # "hosts.yaml:12"


def _size(node: Node) -> int:
    text = node.text()
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and 1 <= int(text) <= LARGEST):
        raise node.error(f"{node.label} must be a whole number from 1 to {LARGEST}, not {text[:12]!r}.")
    return int(text)


def _model(node: Node) -> str:
    """Return the model's path beside hosts.yaml, or else what was written: a cached name or a first host's path."""
    path = Path(os.path.abspath(node.path.parent), node.text())
    return str(path) if os.path.exists(path) else node.text()


def _engine(node: Node) -> str:
    """Return the engine's name, which may be written in any case."""
    name = node.text().lower()
    return name if name in ENGINES else node.choice(ENGINES)


READERS: dict[str, Callable[[Node], Any]] = {
    "command": lambda node: tuple(node.words()),
    "recipe": Node.text,
    "engine": _engine,
    "model": _model,
    **dict.fromkeys(SIZES, _size),
}


def read_job(node: Node) -> dict[str, Any]:
    """Return the fields of a Job. `job: COMMAND` is short for `job: {command: COMMAND}`."""
    fields = node.fields(READERS) if isinstance(node.value, dict) else {"command": node}
    given = {key: READERS[key](item) for key, item in fields.items() if not item.absent}
    return given | {"folder": os.path.abspath(node.path.parent), "place": f"{node.path}:{node.line}"}
