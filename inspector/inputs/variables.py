"""Environment variables from `--env` and `env`. Messages never show a value, which may be a token."""

import re
from collections.abc import Iterator, Sequence

from inspector.errors import InputError
from inspector.inputs.inventory import Variable
from inspector.inputs.node import Node
from inspector.inputs.references import checked

MAX_VARIABLES = 2000
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def parse_overrides(items: Sequence[str]) -> dict[str, Variable]:
    """Return the variables of `--env NAME=VALUE`. The last one of a name wins."""
    pairs = (_assignment(unexported(item), "--env") for item in items)
    return {name: Variable(value, "--env") for name, value in pairs}


def _assignment(text: str, place: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not NAME.fullmatch(name):
        start = re.split(r"[\s:=]", text)[0][:40]
        raise InputError(f"{place}: expected NAME=VALUE at {start!r}, as in NCCL_IB_GID_INDEX=3.")
    return name, value


def read_env(node: Node) -> dict[str, Variable]:
    """Return the variables of an `env` that is a map, or a list of NAME=VALUE."""
    if isinstance(node.value, str):
        raise node.error(
            "env must be a map of 'NAME: value' or a list of NAME=VALUE. Start each line with '- ', or use env_file."
        )
    if len(node.value) > MAX_VARIABLES:
        raise node.error(f"more than {MAX_VARIABLES} variables. Keep those that the job needs.")
    found: dict[str, Variable] = {}
    variables = _listed(node.value) if isinstance(node.value, list) else _mapped(node.value)
    for name, value, item in variables:
        if name in found:
            raise item.error(f"{name} is already given at {found[name].origin}. Keep one of the two.")
        with item.blamed():
            found[name] = Variable(checked(value), f"{item.path.name}:{item.line}")
    return found


def unexported(text: str) -> str:
    return re.sub(r"^export\s+", "", text)


def _listed(items: list[Node]) -> Iterator[tuple[str, str, Node]]:
    for item in items:
        if isinstance(item.value, dict):
            raise item.error("an entry of a list is NAME=VALUE. Write that, or remove the '-' before 'NAME: value'.")
        name, value = _assignment(unexported(item.text()), f"{item.path}:{item.line}")
        if re.fullmatch(r"""(["']).*\1""", value):
            raise item.error(f"the quotes would be part of {name}'s value. Remove them, or write env as a map.")
        yield name, value, item


def _mapped(entries: dict[str, Node]) -> Iterator[tuple[str, str, Node]]:
    for key, item in entries.items():
        name = unexported(key)
        # Inside braces, `A: x,y` is two entries, and the second has no value.
        if not NAME.fullmatch(name) or (item.value == "" and not item.quoted):
            start = re.split(r"[:=]", name)[0][:40]
            raise item.error(
                f"expected 'NAME: value' at {start!r}. Put a space after the colon, "
                'quote a value that holds commas, and write "" for an empty one.'
            )
        yield name, item.text(), item
