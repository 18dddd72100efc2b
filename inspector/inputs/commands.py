"""The settings that a container's command gives itself, as in `bash -c 'export NCCL_ALGO=Ring; vllm serve'`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspector.agent.settings import is_relevant
from inspector.inputs.words import split, without_comments

ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=((?:"[^"]*"|'[^']*'|\$\([^()]*\)|[^\s;&|"')])*)""")
SCRIPT = re.compile(r"(?<![\w./-])[\w./-]+\.(?:ba)?sh\b|(?<=\bsource )[\w./-]+")


@dataclass
class Command:
    env: dict[str, str] = field(default_factory=dict)
    exports: list[str] = field(default_factory=list)  # shell lines that extend a variable of the image
    extended: set[str] = field(default_factory=set)  # the names of those variables
    scripts: list[str] = field(default_factory=list)  # these may set more, unseen


def depends_on_shell(name: str, value: str) -> bool:
    """Return whether `value` uses a command, or a variable other than `name` itself."""
    without_itself = re.sub(rf"\$({name}\b|\{{{name}(:?[-+][^`(}}]{{0,999}})?\}})", "", value)
    return "$" in without_itself or "`" in without_itself


def read(words: Sequence[str]) -> Command:
    """Return what the command sets. Raises ValueError where only running it would tell a value."""
    found = Command()
    text = "\n".join(map(without_comments, words))
    for name, written in ASSIGNMENT.findall(text):
        if not is_relevant(name):
            continue
        value = "".join(split(written))
        if depends_on_shell(name, value):
            raise ValueError(f"the command works out {name} when it runs. Write its value out")
        if "$" in value:
            unquoted = value.replace('"', "")
            found.exports.append(f'export {name}="{unquoted}"')
            found.extended.add(name)
        elif found.env.setdefault(name, value) != value:
            raise ValueError(f"the command gives {name} two values. Keep the one that applies")
    found.scripts = list(dict.fromkeys(SCRIPT.findall(text)))
    return found
