"""Other tools' lists of hosts, as the hosts.yaml that says the same."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from inspector.agent.settings import is_relevant
from inspector.errors import InputError
from inspector.inventory.env_file import read_env_file
from inspector.inventory.names import MAX_HOSTS, TOO_MANY
from inspector.inventory.node import Node
from inspector.inventory.references import Expander
from inspector.inventory.settings import KEYS

# core/cluster_manager.py of sparkrun 0.4.2
SPARKRUN_KEYS = (
    "name", "hosts", "description", "user", "topology", "fabric_interfaces", "mgmt_interface", "env", "env_file",
    "transfer_mode", "transfer_interface", "hosts_hardware", "cache_dir", "sparkrun_cache_dir", "executor",
    "executor_config", "scheduler", "distribution", "runtime_cache", "transport", "provider_ref", "sync_source",
    "offline", "plugins", "max_gpu_memory_utilization", "accelerator_memory_limits",
)  # fmt: skip
YAML = re.compile(r"""(?m)^[ \t]*([\[{]|-(\s|--|$)|["']?[\w-]+["']?[ \t]*:(\s|$)|hosts:)""")
MOST_SLOTS = 512
REFERENCE = re.compile(r"\$\{(\w+)\}")


def is_host_file(path: Path, text: str) -> bool:
    return path.suffix not in (".yaml", ".yml", ".json") and not YAML.search(text)


def host_file(path: Path, text: str) -> Node:
    """Open MPI's, MPICH's, DeepSpeed's or a scheduler's. Slots are passed over, since every GPU gets a rank."""
    found: dict[str, Node] = {}
    lines: dict[str, int] = {}  # a scheduler repeats a host for each slot
    for number, line in enumerate(text.split("\n"), 1):
        lines.setdefault(line, number)
    for line, number in lines.items():
        if not (words := re.sub("[\"']", "", line.partition("#")[0]).split()):
            continue
        name, *options = re.sub(" ?([=,]) ?", r"\1", " ".join(words)).split()
        if "=" in name.partition(":")[0] or any("=" not in option for option in options):
            raise InputError(f"{path}:{number}: expected one host a line, as in 'node01 slots=8', or a hosts.yaml.")
        if counted := re.fullmatch(r"([^:]+):(\d{1,9})(:[\w.=]+)?", name):
            if int(counted[2]) == 22 or int(counted[2]) > MOST_SLOTS:
                raise InputError(f"{path}:{number}: in a host file ':N' counts slots. Write a port as 'port=N'.")
            name = counted[1]
        given = dict(option.partition("=")[::2] for option in options)
        user, port = given.get("username") or given.get("user"), given.get("port")
        name = (f"{user}@" if user else "") + name + (f":{port}" if port else "")
        found.setdefault(name, Node(name, path, number, "the host"))
        if len(found) > MAX_HOSTS:
            raise InputError(f"{path}:{number}: {TOO_MANY}")
    return Node({"hosts": Node(list(found.values()), path, 1, "hosts")}, path, 1, "the file")


def is_sparkrun(root: Node) -> bool:
    return isinstance(root.value, dict) and "name" in root.value and "hosts" in root.value


def sparkrun(root: Node) -> Node:
    """Its `env_file` sets nothing: it only serves the references in `env`."""
    if own := next((key for key in KEYS if key in root.entries() and key not in SPARKRUN_KEYS), None):
        raise root.entries()["name"].error(
            f"unknown key 'name'. It marks a sparkrun cluster, and that has no {own!r}. Remove one of the two."
        )
    fields = {key: node for key, node in root.fields(SPARKRUN_KEYS).items() if node.value and not node.absent}
    kept: dict[str, Node] = {key: fields[key] for key in ("hosts", "env") if key in fields}

    @cache
    def expander() -> Expander:
        found = read_env_file(Path(fields["env_file"].file()), {}) if "env_file" in fields else {}
        return Expander({name: variable.value for name, variable in found.items()})

    def resolved(name: str, node: Node) -> Node:
        if not (references := REFERENCE.findall(node.text())):
            return node
        for reference in references:
            if (value := expander().values.get(reference)) is None:
                raise node.error(f"{node.label} refers to {reference}. Set that in the cluster's env_file.")
            if "$" in value and is_relevant(name):
                raise node.error(f"{node.label}: {reference} uses a shell variable or command. Write its value out.")
        return replace(node, value=node.parsed(partial(expander().fill, REFERENCE)), quoted=True)

    if (env := kept.get("env")) and isinstance(env.value, dict):
        kept["env"] = replace(env, value={name: resolved(name, node) for name, node in env.value.items()})
    if user := fields.get("user"):
        kept["ssh"] = replace(user, value={"user": user})
    return replace(root, value=kept)
