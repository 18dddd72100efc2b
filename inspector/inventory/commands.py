"""The settings that a container's command gives itself, as in `bash -c 'export NCCL_ALGO=Ring; vllm serve'`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspector.agent.settings import is_relevant
from inspector.inventory.words import split, without_comments

ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=((?:"[^"]*"|'[^']*'|\$\([^()]*\)|[^\s;&|"')])*)""")
SCRIPT = re.compile(r"(?<![\w./-])[\w./-]+\.(?:ba)?sh\b|(?<=\bsource )[\w./-]+")


@dataclass
class Command:
    env: dict[str, str] = field(default_factory=dict)
    exports: list[str] = field(default_factory=list)  # shell lines that extend a variable of the image
    scripts: list[str] = field(default_factory=list)  # these may set more, unseen


def read(words: Sequence[str]) -> Command:
    """Raises ValueError where only running it would tell a value."""
    found, text = Command(), "\n".join(map(without_comments, words))
    for name, written in ASSIGNMENT.findall(text):
        if not is_relevant(name):
            continue
        value = "".join(split(written))
        if re.search(r"[$`]", re.sub(rf"\$({name}\b|\{{{name}(:?[-+][^`(}}]{{0,999}})?\}})", "", value)):
            raise ValueError(f"the command works out {name} when it runs. Write its value out")
        if "$" in value:
            found.exports.append(f'export {name}="{value.replace(chr(34), "")}"')
        elif found.env.setdefault(name, value) != value:
            raise ValueError(f"the command gives {name} two values. Keep the one that applies")
    found.scripts = list(dict.fromkeys(SCRIPT.findall(text)))
    return found
