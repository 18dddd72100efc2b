"""A sparkrun or spark-vllm-docker recipe, as the command that it would run."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from inspector.errors import InputError
from inspector.inputs import host_lists
from inspector.inputs.document import parse_document, read_document
from inspector.inputs.node import Node
from inspector.inputs.references import Expander
from inspector.inputs.text import read_text
from inspector.inputs.variables import read_env
from inspector.model.parallelism import shell

SIZES = {"tensor_parallel": "tp", "pipeline_parallel": "pp", "data_parallel": "dp", "expert_parallel": "ep"}
PLACEHOLDER = re.compile(r"\{(\w+)\}")
SWITCHES = ("enable_dp_attention", "enable_expert_parallel")
RECIPE_KEYS = {"model", "command", "include"}  # a file with none of these is no recipe
# These must hold one value. Any other key may hold what it likes.
SCALAR_KEYS = {*SIZES, *SWITCHES, *RECIPE_KEYS, "runtime", "solo_only", "max_nodes", "distributed_executor_backend"}
MAX_INCLUDE_DEPTH = 8


@dataclass
class Recipe:
    values: dict[str, str] = field(default_factory=dict)  # the top-level keys
    defaults: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    conditional: bool = False  # it has `overrides`, which depend on the hardware


def is_recipe(path: Path) -> bool:
    """Return whether the file is a recipe, going by its content, since hosts.yaml is YAML too."""
    if not os.path.isfile(path):  # reading a pipe would consume it
        return False
    text = read_text(path)
    if host_lists.is_host_file(path, text):
        return False
    keys = parse_document(path, text).value
    return isinstance(keys, dict) and "hosts" not in keys and not RECIPE_KEYS.isdisjoint(keys)


def merged_values(base: Mapping[str, str], node: Node | None) -> dict[str, str]:
    """Return `base` with the single values of a map laid over it. As in sparkrun's `include`, null removes one."""
    entries = node.entries() if node else {}
    found = {key: value for key, value in base.items() if key not in entries}
    for key, entry in entries.items():
        if entry.absent:
            continue
        if key in (*SWITCHES, "solo_only"):
            found[key] = str(entry.truth()).lower()
        elif key in SCALAR_KEYS or isinstance(entry.value, str):
            found[key] = entry.text()
    return found


def merged_env(base: Mapping[str, str], node: Node | None) -> dict[str, str]:
    """Return `base` with the variables of a recipe's `env` laid over it. Null removes one."""
    if node is None or node.absent:
        return dict(base)
    removed = set()
    if isinstance(node.value, dict):
        removed = {name for name, entry in node.value.items() if entry.absent}
        node = replace(node, value={name: entry for name, entry in node.value.items() if name not in removed})
    inherited = {name: value for name, value in base.items() if name not in removed}
    return inherited | {name: variable.value for name, variable in read_env(node).items()}


def load(path: Path, depth: int = 0) -> Recipe:
    """Return the recipe, laid over the one that it includes."""
    root = read_document(path)
    if not isinstance(root.value, dict) or RECIPE_KEYS.isdisjoint(root.value):
        raise root.error(
            "this is not a sparkrun or spark-vllm-docker recipe: it has neither 'model' nor 'command'. Check the path."
        )
    base, keys = Recipe(), root.value
    if (include := keys.get("include")) and not include.absent:
        if depth == MAX_INCLUDE_DEPTH:
            raise include.error(f"include goes more than {MAX_INCLUDE_DEPTH} deep. Does a recipe include itself?")
        siblings = [path.parent / f"{include.text()}{suffix}" for suffix in ("", ".yaml", ".yml")]
        if "/" in include.text() or not any(map(os.path.isfile, siblings)):
            raise include.error("include must name another recipe in this folder. Give the flattened recipe instead.")
        base = load(next(filter(os.path.isfile, siblings)), depth + 1)
    if (command := keys.get("command")) and not isinstance(command.value, str):
        raise command.error("command must be text. Write 'command: |' and put it on the lines below.")
    conditional = base.conditional or "overrides" in keys
    defaults, env = merged_values(base.defaults, keys.get("defaults")), merged_env(base.env, keys.get("env"))
    return Recipe(merged_values(base.values, root), defaults, env, conditional)


def default_flags(recipe: Recipe, program: str) -> list[str]:
    """Return the flags that `defaults` stands for. The command's own come later, and so win."""
    defaults = recipe.defaults
    words = [f"--{short}={defaults[key]}" for key, short in SIZES.items() if key in defaults]
    words += [f"--{key}" for key in SWITCHES if defaults.get(key) == "true"]
    if "distributed_executor_backend" in defaults:
        words.append(f"--distributed_executor_backend={defaults['distributed_executor_backend']}")
    if "model_revision" in recipe.values:
        words.append(f"--revision={recipe.values['model_revision']}")
    if program == "vllm" and recipe.values.get("runtime", "").endswith("-ray"):
        words.append("--distributed-executor-backend=ray")
    return words


def command_text(recipe: Recipe, path: Path) -> str:
    """Return the recipe's `command` with its {placeholders} filled in."""
    values = recipe.values | recipe.defaults
    if model := recipe.values.get("model"):
        values.setdefault("resolved_model_path", model)
    text = recipe.values.get("command", "")
    try:
        for _ in range(2):  # a default may name another
            text = Expander(values).fill(PLACEHOLDER, text)
    except ValueError as error:
        raise InputError(f"{path}: command: {error}") from None
    if "{{" in text:  # the braces are doubled, as for str.format
        text = text.replace("{{", "{").replace("}}", "}")
    return text


def command_of(path: Path, sizes: Mapping[str, int]) -> tuple[shell.Command, str | None]:
    """Return the recipe's command and its model. `sizes` replace the recipe's defaults."""
    recipe = load(path)
    recipe.defaults |= {key: str(sizes[short]) for key, short in SIZES.items() if short in sizes}
    text = command_text(recipe, path)
    command = shell.Command(env=dict(recipe.env), shell=dict(recipe.env), contained=True)
    shell.scan(command, shell.split(text), path.parent)
    if not text.strip():
        runtime = recipe.values.get("runtime") or "vllm"
        command.program = next((name for name in ("vllm", "sglang") if name in runtime), None)
    if command.program is None:
        raise InputError(
            f"{path}: the recipe runs neither vLLM nor SGLang, so there are no rules to check it by. "
            "`inspect cluster` checks the fabric for any job."
        )
    # The model stays the first word, where it is given without a flag.
    first_flag = 1 if command.words and not command.words[0].startswith("-") else 0
    command.words[first_flag:first_flag] = default_flags(recipe, command.program)
    command.before.append("sparkrun")
    if recipe.values.get("solo_only") == "true" or recipe.values.get("max_nodes") == "1":
        command.before.append("--solo")
    if recipe.conditional:
        command.left_out.append("the recipe's `overrides`, which depend on the hardware")
    return command, recipe.values.get("model")
