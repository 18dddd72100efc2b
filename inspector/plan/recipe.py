"""A sparkrun or spark-vllm-docker recipe, as the command that it would run."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from inspector.errors import InputError
from inspector.inventory import foreign
from inspector.inventory.document import parse_document, read_document
from inspector.inventory.node import Node
from inspector.inventory.references import Expander
from inspector.inventory.text import read_text
from inspector.inventory.variables import read_env
from inspector.plan import shell

SIZES = {"tensor_parallel": "tp", "pipeline_parallel": "pp", "data_parallel": "dp", "expert_parallel": "ep"}
PLACEHOLDER = re.compile(r"\{(\w+)\}")
SWITCHES = ("enable_dp_attention", "enable_expert_parallel")
MARKS = {"model", "command", "include"}
# Any other key may hold what it likes.
PLAIN = {*SIZES, *SWITCHES, *MARKS, "runtime", "solo_only", "max_nodes", "distributed_executor_backend"}
DEEPEST = 8


@dataclass
class Recipe:
    values: dict[str, str] = field(default_factory=dict)  # the top-level keys
    defaults: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    conditional: bool = False


def is_recipe(path: Path) -> bool:
    """Goes by the content, since hosts.yaml is YAML too."""
    if not os.path.isfile(path):  # reading a pipe would consume it
        return False
    if foreign.is_host_file(path, text := read_text(path)):
        return False
    keys = parse_document(path, text).value
    return isinstance(keys, dict) and "hosts" not in keys and not MARKS.isdisjoint(keys)


def laid_over(base: Mapping[str, str], node: Node | None) -> dict[str, str]:
    """As in sparkrun's `include`, null removes what the base has."""
    entries = node.entries() if node else {}
    found = {key: value for key, value in base.items() if key not in entries}
    for key, one in entries.items():
        if not one.absent and key in (*SWITCHES, "solo_only"):
            found[key] = str(one.truth()).lower()
        elif not one.absent and (key in PLAIN or isinstance(one.value, str)):
            found[key] = one.text()
    return found


def env_over(base: Mapping[str, str], node: Node | None) -> dict[str, str]:
    if node is None or node.absent:
        return dict(base)
    removed = {key for key, one in node.value.items() if one.absent} if isinstance(node.value, dict) else set()
    kept = replace(node, value={k: one for k, one in node.entries().items() if k not in removed}) if removed else node
    own = {name: variable.value for name, variable in read_env(kept).items()}
    return {name: value for name, value in base.items() if name not in removed} | own


def load(path: Path, depth: int = 0) -> Recipe:
    root = read_document(path)
    if not isinstance(root.value, dict) or MARKS.isdisjoint(root.value):
        raise root.error(
            "this is not a sparkrun or spark-vllm-docker recipe: it has neither 'model' nor 'command'. Check the path."
        )
    base, keys = Recipe(), root.value
    if (include := keys.get("include")) and not include.absent:
        if depth == DEEPEST:
            raise include.error(f"include goes more than {DEEPEST} deep. Does a recipe include itself?")
        siblings = [path.parent / f"{include.text()}{suffix}" for suffix in ("", ".yaml", ".yml")]
        if "/" in include.text() or not any(map(os.path.isfile, siblings)):
            raise include.error("include must name another recipe in this folder. Give the flattened recipe instead.")
        base = load(next(filter(os.path.isfile, siblings)), depth + 1)
    if (command := keys.get("command")) and not isinstance(command.value, str):
        raise command.error("command must be text. Write 'command: |' and put it on the lines below.")
    conditional = base.conditional or "overrides" in keys
    defaults, env = laid_over(base.defaults, keys.get("defaults")), env_over(base.env, keys.get("env"))
    return Recipe(laid_over(base.values, root), defaults, env, conditional)


def implied(recipe: Recipe, program: str) -> list[str]:
    """The flags that `defaults` stands for. The command's own come later, and so win."""
    defaults = recipe.defaults
    words = [f"--{short}={defaults[key]}" for key, short in SIZES.items() if key in defaults]
    words += [f"--{key}" for key in SWITCHES if defaults.get(key) == "true"]
    words += [f"--{key}={defaults[key]}" for key in ("distributed_executor_backend",) if key in defaults]
    words += [f"--revision={recipe.values['model_revision']}"] if "model_revision" in recipe.values else []
    ray = program == "vllm" and recipe.values.get("runtime", "").endswith("-ray")
    return words + ["--distributed-executor-backend=ray"] * ray


def command_of(path: Path, sizes: Mapping[str, int]) -> tuple[shell.Command, str | None]:
    """The command and the model. `sizes` replace the recipe's defaults."""
    recipe = load(path)
    recipe.defaults |= {key: str(sizes[short]) for key, short in SIZES.items() if short in sizes}
    model, runtime = recipe.values.get("model"), recipe.values.get("runtime", "")
    values = ({"model": model, "resolved_model_path": model} if model else {}) | recipe.values | recipe.defaults
    text = recipe.values.get("command", "")
    try:
        for _ in range(2):  # a default may name another
            text = Expander(values).fill(PLACEHOLDER, text)
    except ValueError as error:
        raise InputError(f"{path}: command: {error}") from None
    text = text.replace("{{", "{").replace("}}", "}") if "{{" in text else text
    command = shell.Command(env=dict(recipe.env), shell=dict(recipe.env), contained=True)
    shell.scan(command, shell.split(text), path.parent)
    if not text.strip():
        command.program = next((name for name in ("vllm", "sglang") if name in (runtime or "vllm")), None)
    if command.program is None:
        raise InputError(
            f"{path}: the recipe runs neither vLLM nor SGLang, so there are no rules to check it by. "
            "`inspect cluster` checks the fabric for any job."
        )
    positional = command.words[:1] if command.words and not command.words[0].startswith("-") else []
    command.words[: len(positional)] = [*positional, *implied(recipe, command.program)]
    solo = recipe.values.get("solo_only") == "true" or recipe.values.get("max_nodes") == "1"
    command.before += ["sparkrun", *["--solo"] * solo]
    if recipe.conditional:
        command.left_out.append("the recipe's `overrides`, which depend on the hardware")
    return command, model
