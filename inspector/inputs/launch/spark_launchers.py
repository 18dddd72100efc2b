"""What spark-vllm-docker gives the engine (its launch-cluster.sh and run-cluster-node.sh)."""

import os
from dataclasses import replace
from pathlib import Path

from inspector.inputs.env_file import read_env_file
from inspector.inputs.launch import options
from inspector.inputs.launch.command import Command
from inspector.inputs.launch.options import Options, Syntax
from inspector.inputs.shell import files
from inspector.inputs.spark_env import container_settings, interface_settings

LAUNCH_CLUSTER = Syntax(
    "-d --daemon --solo --no-ray --ray --check-config --non-privileged --no-cache-dirs --setup --keep-entrypoint",
    {"-e": "--env", "-n": "--nodes"},
    joins_letters=False,
)
DEBUG_LEVELS = ("VERSION", "WARN", "INFO", "TRACE")
IMAGE = "vllm-node"


def saved_settings(command: Command, given: Options) -> dict[str, str]:
    """Return the variables of the launcher's .env, and those that stand in for them in its environment."""
    beside = os.path.join(os.path.dirname(command.words[0]) if command.words else "", ".env")
    path = files.named_file(given.last("--config") or os.path.abspath(os.path.join(command.folder, beside)), "/")
    path = path or files.named_file(given.last("--config") or "", command.folder)
    saved = {name.removeprefix("DOTENV_"): value for name, value in command.env.items() if name.startswith("DOTENV_")}
    if path:
        saved |= {name: variable.value for name, variable in read_env_file(Path(path), {}).items()}
    return saved


def in_cluster(command: Command, given: Options) -> Command:
    """Return the command in the launcher's container, which has the host's network, GPUs and devices."""
    saved = saved_settings(command, given)
    for name, flag in (("ETH_IF", "--eth-if"), ("IB_IF", "--ib-if"), ("CLUSTER_NODES", "--nodes")):
        saved[name] = given.last(flag) or saved.get(name, "")
    variables = dict(setting.split("=", 1) for setting in given.every("--env") if "=" in setting)
    if level := given.last("--nccl-debug"):
        variables["NCCL_DEBUG"] = level
    variables |= container_settings(saved)
    of_interfaces = interface_settings(saved)
    inner = command.keeping_only((), "launch-cluster").with_env(variables | of_interfaces)
    for name in variables.keys() & of_interfaces.keys():
        if variables[name] != of_interfaces[name]:
            inner = inner.doubting(f"{name} is given to launch-cluster.sh twice, and its releases differ on which wins")
    if not (saved["ETH_IF"] and saved["IB_IF"]) and not given.has("--solo"):
        inner = inner.leaving_out("the interfaces and settings that spark-vllm-docker finds for itself")
    if given.has("--no-ray"):
        inner = replace(inner, wrappers=(*inner.wrappers, "--no-ray"))
    image, hosts = given.last("-t") or IMAGE, saved["CLUSTER_NODES"]
    return replace(inner, contained=True, spread=not given.has("--solo"), image=image, hosts=hosts or None)


def launch_cluster(command: Command) -> Command:
    """Return the command after `exec`, or the script of --launch-script."""
    words = list(command.words[1:])
    end = words.index("exec") if "exec" in words else len(words)
    before = words[:end]
    if "--nccl-debug" in before:  # whose level may be left out
        position = before.index("--nccl-debug") + 1
        if not set(before[position : position + 1]) & set(DEBUG_LEVELS):
            before.insert(position, "INFO")
    given = options.split(before, LAUNCH_CLUSTER)
    script = given.last("--launch-script")
    return in_cluster(command, given).running(["bash", script] if script else words[end + 1 :])
