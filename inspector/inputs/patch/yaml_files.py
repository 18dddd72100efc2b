"""Settings in a Compose file or a recipe. The text is edited where the parser says that each value is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from inspector.inputs.patch import script
from inspector.inputs.patch.edits import (
    Edits,
    Replacement,
    line_end,
    line_start,
    with_last_line_ended,
    with_replacements,
)

REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-?][^{}]*)?\})")
COMMAND_KEYS = ("command", "entrypoint")


def parse(text: str) -> Node | None:
    root: Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    return root


def child(node: Node | None, key: str) -> Node | None:
    """Return the value of a key, also of one that `<<` merges in."""
    if not isinstance(node, MappingNode):
        return None
    entries = {name.value: value for name, value in node.value if isinstance(name, ScalarNode)}
    merged = entries.get("<<")
    bases = merged.value if isinstance(merged, SequenceNode) else [merged]
    return entries.get(key) or next(filter(None, (child(base, key) for base in bases)), None)


def descend(node: Node | None, keys: Sequence[str]) -> Node | None:
    for key in keys:
        node = child(node, key)
    return node


def entries_of(section: Node | None) -> Iterator[tuple[str, str | None, Node, Node]]:
    """Yield each variable of a map or a list with its value, and with the first and the last node of its entry."""
    if isinstance(section, SequenceNode):
        for item in section.value:
            if isinstance(item, ScalarNode):
                name, equals, value = item.value.partition("=")
                yield name, value if equals else None, item, item
            else:
                yield from entries_of(item)  # one of several maps that are merged
    elif isinstance(section, MappingNode):
        for key, value in section.value:
            if key.value == "<<":
                yield from entries_of(value)
            elif isinstance(value, ScalarNode):
                yield key.value, None if value.tag.endswith(":null") else value.value, key, value


def entry_text(name: str, value: str, in_list: bool, is_compose: bool) -> str:
    if is_compose:
        value = value.replace("$", "$$")
    if not in_list:
        return f"{name}: {json.dumps(value)}"
    is_plain = re.fullmatch(r"[\w=^./+-]*", value, re.ASCII)
    return f"{name}={value}" if is_plain else json.dumps(f"{name}={value}")


def removal(text: str, first: Node, last: Node) -> Replacement:
    start, end = first.start_mark.index, last.end_mark.index
    if re.fullmatch(r"\s*(-\s+)?", text[line_start(text, start) : start]):
        return line_start(text, start), line_end(text, max(end - 1, start)), ""
    comma = re.compile(r"\s*,\s*").match(text, end)  # between brackets or braces
    return start, comma.end() if comma else end, ""


def feeding_variables(text: str, keys: Sequence[str]) -> dict[str, str]:
    """Return, for each entry that only passes on a variable of Compose's .env, that variable's name."""
    feeding = {}
    for name, value, _, _ in entries_of(descend(parse(text), keys)):
        if value is None:
            feeding[name] = name
        elif reference := REFERENCE.fullmatch(value):
            feeding[name] = reference[1] or reference[2]
    return feeding


def changed(text: str, keys: Sequence[str], edits: Edits, is_compose: bool) -> str:
    """Return the text with new values for the variables that the section under these keys has."""
    replacements = []
    for name, value, first, last in entries_of(descend(parse(text), keys)):
        new = edits.get(name, value)
        if name in edits and new is None:
            replacements.append(removal(text, first, last))
        elif new is not None and new != value:
            entry = entry_text(name, new, first is last, is_compose)
            replacements.append((first.start_mark.index, last.end_mark.index, entry))
    return with_replacements(text, replacements)


def changed_in_commands(text: str, keys: Sequence[str], edits: Edits) -> str:
    """Return the text with new values where the command beside the section sets these variables itself."""
    replacements = []
    for key in COMMAND_KEYS:
        if command := descend(parse(text), [*keys[:-1], key]):
            start, end = command.start_mark.index, command.end_mark.index
            replacements.append((start, end, script.changed(text[start:end], edits)))
    return with_replacements(text, replacements)


def last_offset(node: Node) -> int:
    """Return where the node's own text ends. A block's end mark is at whatever follows it, past any comments."""
    while isinstance(node, MappingNode | SequenceNode) and node.value and not node.flow_style:
        last = node.value[-1]
        if isinstance(last, tuple):
            is_alias = last[1].start_mark.index < last[0].start_mark.index
            last = last[0] if is_alias else last[1]
        node = last
    return int(node.end_mark.index)


def added(text: str, keys: Sequence[str], values: Mapping[str, str], is_compose: bool) -> str:
    """Return the text with these variables added to the section, which is made if it is not there."""
    if not values:
        return text
    text = with_last_line_ended(text)
    parent = descend(parse(text), keys[:-1])
    section = child(parent, keys[-1])
    if not isinstance(parent, MappingNode):
        return text
    in_list = isinstance(section, SequenceNode)
    entries = [entry_text(name, value, in_list, is_compose) for name, value in values.items()]
    if isinstance(section, MappingNode | SequenceNode):
        if section.flow_style:
            opening = text.index("[" if in_list else "{", section.start_mark.index) + 1
            return text[:opening] + ", ".join(entries) + (", " if section.value else "") + text[opening:]
        first = section.value[0] if in_list else section.value[0][0]
        prefix = text[line_start(text, first.start_mark.index) : first.start_mark.index]
        position = line_end(text, last_offset(section) - 1)
        return text[:position] + "".join(f"{prefix}{entry}\n" for entry in entries) + text[position:]
    if parent.flow_style:
        opening = text.index("{", parent.start_mark.index) + 1
        return f"{text[:opening]}{keys[-1]}: {{{', '.join(entries)}}}, {text[opening:]}"
    indent = " " * parent.value[0][0].start_mark.column
    block = f"{indent}{keys[-1]}:\n" + "".join(f"{indent}  {entry}\n" for entry in entries)
    own_keys = {key.value: key.start_mark.index for key, _ in parent.value}
    if keys[-1] in own_keys:  # it is there, and empty
        start = line_start(text, own_keys[keys[-1]])
        return text[:start] + block + text[line_end(text, start) :]
    position = line_start(text, own_keys.get("command", max(own_keys.values())))
    return text[:position] + block + text[position:]
