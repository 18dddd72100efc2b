"""A service of a Compose file, as the `docker run` options that would start it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.inputs.compose_files import Layer, Project
from inspector.inputs.docker import SWITCHES, Option
from inspector.inputs.node import Node
from inspector.inputs.words import within_limits

# The option of `docker run` for each key that holds one value, and for each that holds a list.
SINGLE = {
    "network_mode": "--network", "ipc": "--ipc", "pid": "--pid", "uts": "--uts", "shm_size": "--shm-size",
    "privileged": "--privileged", "read_only": "--read-only", "runtime": "--runtime", "user": "--user",
    "hostname": "--hostname", "working_dir": "--workdir", "userns_mode": "--userns", "mem_limit": "--memory",
}  # fmt: skip
LISTS = {
    "cap_add": "--cap-add", "cap_drop": "--cap-drop", "group_add": "--group-add", "security_opt": "--security-opt",
    "device_cgroup_rules": "--device-cgroup-rule", "tmpfs": "--tmpfs",
}  # fmt: skip

Placed = tuple[Option, Node]  # with the place that gives it


@dataclass(frozen=True)
class Service:
    image: str
    command: tuple[str, ...]
    options: list[Placed]
    own_entry_point: bool  # `command` starts with one that replaces the image's
    profiles: list[str]
    absent_env_files: list[str]


class _Reader:
    """Reads one service from its layers, of which later ones win."""

    def __init__(self, project: Project, layers: list[Layer], must_run: bool) -> None:
        self.project, self.layers, self.root = project, layers, project.roots[-1]
        self.must_run = must_run
        self.absent_env_files: list[str] = []

    def last(self, key: str) -> Layer:
        """Return the last layer that has `key`, or the last of all if none has it."""
        return next((layer for layer in reversed(self.layers) if key in layer.fields), self.layers[-1])

    def every(self, key: str) -> Iterator[tuple[Layer, Node]]:
        """Yield the items of `key` in all layers, each with its layer."""
        for layer in self.layers:
            for item in layer.items(key):
                yield layer, item

    def declared(self, kind: str, name: str) -> Layer | None:
        """Return the declaration of `name` in the top-level "volumes" or "networks", if it has one."""
        for root in reversed(self.project.roots):
            section = root.section(kind)
            if name in section.fields:
                return section.section(name)
        return None

    def default_name(self, name: str) -> str:
        """Return what Compose calls a volume or a network that it makes."""
        folder = re.sub(r"[^a-z0-9_-]", "", self.root.folder.name.lower())
        names_in_files = (root.get("name") for root in reversed(self.project.roots))
        project = next(filter(None, names_in_files), folder)
        project = self.root.expander.values.get("COMPOSE_PROJECT_NAME") or project
        return f"{project}_{name}"

    def command(self) -> Iterator[str]:
        """Yield the words of the entrypoint and of the command."""
        for key in ("entrypoint", "command"):
            layer = self.last(key)
            for item in layer.items(key):
                if item is layer.fields[key]:  # one line, and not a list
                    yield from layer.expanded(item).words()
                else:
                    yield layer.text(item)

    def env_files(self) -> Iterator[Placed]:
        earlier: dict[str, str] = {}
        # A file may use the service's own `environment` too, where the project has no variable of that name.
        own = dict(setting.split("=", 1) for (_, setting), _ in self.environment() if "=" in setting)
        for layer, item in self.every("env_file"):
            entry = layer.within(item, "path")
            if not entry.items("path") or entry.get("format"):
                raise item.error(f"{item.label} needs a 'path' and no 'format'. Give `docker compose config`'s output.")
            path = entry.path(entry.fields["path"])
            is_required = entry.truth("required", True)
            if is_required and not self.must_run and not os.path.exists(path):
                self.absent_env_files.append(os.path.basename(path))
            elif os.path.exists(path) or is_required:
                variables = self.project.variables(path, item, earlier | own | dict(layer.expander.values))
                earlier |= variables
                for name, value in variables.items():
                    yield ("--env", f"{name}={value}"), item

    def environment(self) -> Iterator[Placed]:
        """Yield the variables of `environment`. A name with no value takes that of the project's `.env`."""
        for layer, item in self.every("environment"):
            entries = item.value if isinstance(item.value, dict) else {"": item}  # a list's item is NAME=VALUE
            for name, node in entries.items():
                if node.absent:
                    text = name
                elif name:
                    text = f"{name}={layer.text(node)}"
                else:
                    text = layer.text(node)
                if text in layer.expander.values:
                    text = f"{text}={layer.expander.values[text]}"
                yield ("--env", text), node

    def mount(self, flag: str, layer: Layer, item: Node) -> Option:
        """Return the option for an item of `volumes` or `devices`, in the short syntax or the long."""
        if isinstance(item.value, dict):
            entry = layer.within(item)
            if entry.get("type") == "tmpfs":
                size, target = entry.section("tmpfs").get("size"), entry.get("target")
                return "--tmpfs", (f"{target}:size={size}" if size else target)
            parts = [entry.get("source"), entry.get("target")]
            if entry.truth("read_only"):
                parts.append("ro")
            text = ":".join(filter(None, parts))
        else:
            text = layer.text(item)
        source, colon, rest = text.partition(":")
        if colon and (volume := self.declared("volumes", source)):
            source = volume.get("name", source if is_external(volume) else self.default_name(source))
        if source.startswith("."):
            source = os.path.abspath(layer.folder / source)
        return flag, source + colon + rest

    def gpus(self) -> Iterator[Placed]:
        for layer in self.layers:
            requests = layer.items("gpus") + layer.section("deploy", "resources", "reservations").items("devices")
            for item in requests:
                entry = layer.within(item, "count")
                ids = [layer.text(node) for node in entry.items("device_ids")]
                if entry.get("driver") == "cdi":
                    for name in ids:
                        yield ("--device", name), item
                    continue
                count = entry.get("count", "all")
                if ids:
                    yield ("--gpus", f'"device={",".join(ids)}"'), item
                else:
                    yield ("--gpus", "all" if count == "-1" else count), item

    def networks(self) -> Iterator[Placed]:
        """Yield the networks that the user named. Those that Compose names exist only while the project is up."""
        for layer, item in self.every("networks"):
            names = list(item.value) if isinstance(item.value, dict) else [layer.text(item)]
            for name in names:
                network = self.declared("networks", name)
                if network and (is_external(network) or network.get("name") not in ("", self.default_name(name))):
                    yield ("--network", network.get("name", name)), item

    def ulimits(self) -> Iterator[Placed]:
        for layer in self.layers:
            for name, item in layer.section("ulimits").fields.items():
                limits = layer.within(item, "soft")
                soft = limits.get("soft")
                yield ("--ulimit", f"{name}={soft}:{limits.get('hard', soft)}"), item

    def extra_hosts(self) -> Iterator[Placed]:
        for layer, item in self.every("extra_hosts"):
            if isinstance(item.value, dict):
                for name, address in item.value.items():
                    yield ("--add-host", f"{name}:{layer.text(address)}"), item
            else:
                yield ("--add-host", layer.text(item).replace("=", ":", 1)), item

    def options(self) -> Iterator[Placed]:
        """Yield all the service's options. Of two on the same subject, the later one wins."""
        for key, flag in SINGLE.items():
            layer = self.last(key)
            for item in layer.items(key):
                value = str(layer.truth(key)).lower() if flag in SWITCHES else layer.get(key)
                if value.startswith("service:"):
                    raise item.error(f"{item.label} joins another service. Name the running one in container.name.")
                yield (flag, value), item
        for key, flag in LISTS.items():
            for layer, item in self.every(key):
                yield (flag, layer.text(item)), item
        yield from self.networks()
        for key, flag in (("devices", "--device"), ("volumes", "--volume")):
            for layer, item in self.every(key):
                yield self.mount(flag, layer, item), item
        yield from self.ulimits()
        yield from self.extra_hosts()
        yield from self.gpus()
        yield from self.env_files()
        yield from self.environment()


def is_external(resource: Layer) -> bool:
    """Return whether a volume or a network is made outside Compose. An older form says so with a map."""
    node = resource.fields.get("external")
    return bool(node and (isinstance(node.value, dict) or resource.truth("external")))


def subject(option: Option) -> Option:
    """Return what an option is about, such as a variable's name or a mount's target."""
    flag, value = option
    if flag in ("--env", "--ulimit"):
        return flag, value.partition("=")[0]
    if flag in ("--volume", "--device"):
        parts = re.sub(r"\$\{[^{}]*\}", "$", value).split(":")  # the colon of ${NAME:-default} separates nothing
        target = parts[1] if len(parts) > 1 else parts[0]
        return flag, target
    return option


def read(files: Node, chosen: Node | None) -> Service:
    """Return the `chosen` service of the Compose files, or their only one."""
    return read_service(Project(files), chosen)


def read_service(project: Project, chosen: Node | None, must_run: bool = True) -> Service:
    """Return the service. Unless it `must_run`, it may lack its image and env files, as in a fresh clone."""
    node, layers = project.service(chosen)
    reader = _Reader(project, layers, must_run)
    image = reader.last("image").get("image")
    if must_run and not image:
        raise node.error(f"{node.label} names no image. Add `image:` with the name that it is built under.")
    options = {subject(option): (option, place) for option, place in reader.options()}
    with node.blamed():
        command = tuple(within_limits(list(reader.command())))
    profiles = [layer.text(item) for layer, item in reader.every("profiles")]
    own_entry_point = "entrypoint" in reader.last("entrypoint").fields
    return Service(image, command, list(options.values()), own_entry_point, profiles, reader.absent_env_files)
