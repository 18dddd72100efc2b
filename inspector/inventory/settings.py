"""The keys that hosts.yaml takes both at the top and for one host."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inspector.agent.settings import is_relevant
from inspector.inventory import containers
from inspector.inventory.env_file import read_env_file
from inspector.inventory.job import Job, read_job
from inspector.inventory.model import Container, Host, Ssh, Variable
from inspector.inventory.names import Target, parse_port, parse_target, parse_user
from inspector.inventory.node import Node
from inspector.inventory.variables import read_env
from inspector.versions import Requirement

MAX_HOPS = 16
KEYS = ("ssh", "python", "setup", "container", "nccl", "env", "env_file", "job")


@dataclass
class Settings:
    """The settings so far, for all hosts or for one. Every copy shares the caches `containers` and `env_files`."""

    ssh: dict[str, Any] = field(default_factory=dict)
    python: str | None = None
    container: dict[str, Node] = field(default_factory=dict)
    container_node: Node | None = None
    containers: dict[object, tuple[Container, dict[str, Variable]]] = field(default_factory=dict)
    setup: str | None = None
    nccl: dict[str, str] = field(default_factory=dict)
    env: dict[str, Variable] = field(default_factory=dict)
    env_file: dict[str, Variable] = field(default_factory=dict)
    env_files: dict[str, dict[str, Variable]] = field(default_factory=dict)  # each is read once
    job: dict[str, Any] = field(default_factory=dict)

    def merged(self, fields: dict[str, Node]) -> "Settings":
        """Return these settings with `fields` laid over them."""
        new = Settings(**vars(self))
        given = {key: node for key, node in fields.items() if not node.absent}
        if node := given.get("ssh"):
            new.ssh = self.ssh | _section(node, SSH)
        if node := given.get("python"):
            new.python = node.word()
        if node := given.get("setup"):
            new.setup = " && ".join(item.text() for item in node.items())
        if node := given.get("nccl"):
            new.nccl = self.nccl | _section(node, NCCL)
        if node := given.get("env"):
            new.env = self.env | read_env(node)
        if node := given.get("job"):
            new.job = self.job | read_job(node)
        if node := given.get("env_file"):
            path = node.file()
            if path not in self.env_files:
                self.env_files[path] = _with_container_settings(read_env_file(Path(path)))
            new.env_file = self.env_files[path]
        node = fields.get("container")
        if node and node.value != "":  # `container: null` exempts a host, and an empty value does not
            new.container_node = node
            new.container = containers.merged(self.container, node)
        return new

    def _resolved(self, node: Node) -> tuple[Container, dict[str, Variable]]:
        """Return the container and its variables. Hosts that share a Compose file read it once."""
        key = tuple(map(id, self.container.values()))
        if key not in self.containers:
            self.containers[key] = containers.resolve(self.container, node)
        return self.containers[key]

    def host(self, name: str, target: Target, local: bool, overrides: dict[str, Variable]) -> Host:
        """Return the host at `target` with these settings. `overrides` are the variables of `--env`."""
        container = None
        container_env: dict[str, Variable] = {}
        if self.container and self.container_node:
            container, container_env = self._resolved(self.container_node)
        ssh = dict(self.ssh)
        if target.user:
            ssh["user"] = target.user
        if target.port:
            ssh["port"] = target.port
        return Host(
            name=name,
            address=target.address,
            local=local,
            ssh=Ssh(**ssh),
            python=self.python,
            setup=self.setup,
            job=Job(**self.job) if self.job else None,
            container=container,
            library=self.nccl.get("library"),
            require=self.nccl.get("require"),
            env=container_env | self.env_file | self.env | overrides,
        )


def _with_container_settings(env: dict[str, Variable]) -> dict[str, Variable]:
    """Return `env` with NAME added for each CONTAINER_NAME, as spark-vllm-docker gives them to its container."""
    unprefixed = {name.removeprefix("CONTAINER_"): variable for name, variable in env.items()}
    return {name: variable for name, variable in unprefixed.items() if is_relevant(name)} | env


def _section(node: Node, readers: dict[str, Callable[[Node], Any]]) -> dict[str, Any]:
    return {key: readers[key](item) for key, item in node.fields(readers).items() if not item.absent}


def _requirement(node: Node) -> str:
    node.parsed(Requirement.parse)
    return node.text()


def _jump(node: Node) -> str:
    """Return the jump hosts as `ssh -J` takes them, or "none"."""
    hops = [part.strip() for item in node.items() for part in item.text().split(",")]
    with node.blamed():
        if len(hops) > MAX_HOPS:
            raise ValueError(f"more than {MAX_HOPS} jump hosts. List only those on the way, in order.")
        for hop in hops:
            parse_target(hop)
    return ",".join(hops) or "none"


SSH: dict[str, Callable[[Node], Any]] = {
    "user": lambda node: node.parsed(parse_user),
    "port": lambda node: node.parsed(parse_port),
    "key": Node.file,
    "config": Node.file,
    "jump": _jump,
    "client": lambda node: node.choice(("auto", "paramiko", "openssh")),
}
NCCL: dict[str, Callable[[Node], Any]] = {"library": Node.word, "require": _requirement}
