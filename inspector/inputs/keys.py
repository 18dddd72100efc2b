"""How a key of hosts.yaml is declared: once, for both the reader and the JSON Schema.

The keys form one tree that starts at `hosts.TOP_KEYS`. Each section's keys stand beside the code that uses them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.inputs.node import Node

Schema = Mapping[str, Any]

# An editor takes `on`, `010` and `1.10` for other types than strings, so each is allowed wherever text is.
SCALAR_TYPES = ("string", "number", "boolean", "null")
# These refer to the definitions in schema.py.
TEXT: Schema = {"$ref": "#/$defs/text"}
TEXT_OR_LIST: Schema = {"$ref": "#/$defs/texts"}
TRUE_OR_FALSE: Schema = {"$ref": "#/$defs/truth"}
SIZE: Schema = {"$ref": "#/$defs/size"}
MAP: Schema = {"type": ["object", "null"]}


def as_node(node: Node) -> Node:
    """Return the value unread, for a key that the code of its section reads together with others."""
    return node


@dataclass(frozen=True)
class Key:
    description: str  # what an editor shows
    schema: Schema = field(default_factory=lambda: TEXT)  # of its value, but for the `keys`
    read: Callable[[Node], Any] = as_node  # used by read_section
    examples: Sequence[object] = ()
    keys: "Mapping[str, Key]" = field(default_factory=dict)  # where the value may be a map


def read_section(node: Node, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Return the values of a map, each read as its key says. Null ones are left out, and an unknown key is an error."""
    return {name: keys[name].read(entry) for name, entry in node.fields(keys).items() if not entry.absent}


def any_case(words: Iterable[str]) -> str:
    """Return a pattern for any of `words` in upper or lower case. JSON Schema's patterns have no flag for that."""
    alternatives = []
    for word in words:
        alternatives.append("".join(f"[{char.upper()}{char}]" if char.isalpha() else char for char in word))
    return f"^({'|'.join(alternatives)})$"
