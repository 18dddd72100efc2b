"""A service of a Compose file, as the `docker run` options that would start it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.inventory.compose_files import Layer, Project
from inspector.inventory.docker import SWITCHES, Option
from inspector.inventory.node import Node
from inspector.inventory.words import within_limits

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


class _Reader:
    def __init__(self, project: Project, layers: list[Layer]) -> None:
        self.project, self.layers, self.root = project, layers, project.roots[-1]

    def last(self, key: str) -> Layer:
        return next((layer for layer in reversed(self.layers) if key in layer.fields), self.layers[-1])

    def every(self, key: str) -> Iterator[tuple[Layer, Node]]:
        return ((layer, item) for layer in self.layers for item in layer.items(key))

    def declared(self, kind: str, name: str) -> Layer | None:
        """A top-level volume or network."""
        sections = (root.section(kind) for root in reversed(self.project.roots))
        return next((one.section(name) for one in sections if name in one.fields), None)

    def own_name(self, name: str) -> str:
        """What Compose calls a volume or a network that it makes."""
        folder = re.sub(r"[^a-z0-9_-]", "", self.root.folder.name.lower())
        named = next(filter(None, (root.get("name") for root in reversed(self.project.roots))), folder)
        return f"{self.root.expander.values.get('COMPOSE_PROJECT_NAME') or named}_{name}"

    def command(self) -> Iterator[str]:
        for key in ("entrypoint", "command"):
            layer = self.last(key)
            for item in layer.items(key):
                yield from layer.expanded(item).words() if item is layer.fields[key] else [layer.text(item)]

    def environment(self) -> Iterator[Placed]:
        found: dict[str, str] = {}
        for layer, item in self.every("env_file"):
            entry = layer.within(item, "path")
            if not entry.items("path") or entry.get("format"):
                raise item.error(f"{item.label} needs a 'path' and no 'format'. Give `docker compose config`'s output.")
            if os.path.exists(path := entry.path(entry.fields["path"])) or entry.truth("required", True):
                own = self.project.variables(path, item, found | dict(layer.expander.values))
                found |= own
                yield from ((("--env", f"{name}={value}"), item) for name, value in own.items())
        for layer, item in self.every("environment"):
            for name, node in item.value.items() if isinstance(item.value, dict) else [("", item)]:
                text = name if node.absent else f"{name}={layer.text(node)}" if name else layer.text(node)
                known = layer.expander.values
                yield ("--env", f"{text}={known[text]}" if text in known else text), node

    def mount(self, flag: str, layer: Layer, item: Node) -> Option:
        if isinstance(item.value, dict):
            entry = layer.within(item)
            if entry.get("type") == "tmpfs":
                size = entry.section("tmpfs").get("size")
                return "--tmpfs", entry.get("target") + f":size={size}" * bool(size)
            text = ":".join(filter(None, [entry.get("source"), entry.get("target"), "ro" * entry.truth("read_only")]))
        else:
            text = layer.text(item)
        source, colon, rest = text.partition(":")
        if colon and (own := self.declared("volumes", source)):
            source = own.get("name", source if is_external(own) else self.own_name(source))
        return flag, (os.path.abspath(layer.folder / source) if source.startswith(".") else source) + colon + rest

    def gpus(self, layer: Layer) -> Iterator[Placed]:
        for item in (*layer.items("gpus"), *layer.section("deploy", "resources", "reservations").items("devices")):
            entry = layer.within(item, "count")
            ids = [layer.text(one) for one in entry.items("device_ids")]
            if entry.get("driver") == "cdi":
                yield from ((("--device", name), item) for name in ids)
            else:
                count = entry.get("count", "all")
                yield ("--gpus", f'"device={",".join(ids)}"' if ids else "all" if count == "-1" else count), item

    def networks(self) -> Iterator[Placed]:
        """Those that Compose names itself exist only while the project is up."""
        for layer, item in self.every("networks"):
            for name in item.value if isinstance(item.value, dict) else [layer.text(item)]:
                own = self.declared("networks", name)
                if own and (is_external(own) or own.get("name") not in ("", self.own_name(name))):
                    yield ("--network", own.get("name", name)), item

    def options(self) -> Iterator[Placed]:
        for key, flag in SINGLE.items():
            for item in (layer := self.last(key)).items(key):
                value = str(layer.truth(key)).lower() if flag in SWITCHES else layer.get(key)
                if value.startswith("service:"):
                    raise item.error(f"{item.label} joins another service. Name the running one in container.name.")
                yield (flag, value), item
        for key, flag in LISTS.items():
            yield from (((flag, layer.text(item)), item) for layer, item in self.every(key))
        yield from self.networks()
        for key, flag in (("devices", "--device"), ("volumes", "--volume")):
            yield from ((self.mount(flag, layer, item), item) for layer, item in self.every(key))
        for layer in self.layers:
            for name, item in layer.section("ulimits").fields.items():
                limits = layer.within(item, "soft")
                yield ("--ulimit", f"{name}={limits.get('soft')}:{limits.get('hard', limits.get('soft'))}"), item
        for layer, item in self.every("extra_hosts"):
            if isinstance(item.value, dict):
                yield from ((("--add-host", f"{name}:{layer.text(one)}"), item) for name, one in item.value.items())
            else:
                yield ("--add-host", layer.text(item).replace("=", ":", 1)), item
        for layer in self.layers:
            yield from self.gpus(layer)
        yield from self.environment()


def is_external(resource: Layer) -> bool:
    """An older form has a map there."""
    node = resource.fields.get("external")
    return bool(node and (isinstance(node.value, dict) or resource.truth("external")))


def subject(option: Option) -> Option:
    """What an option is about. A later one on the same subject replaces it."""
    flag, value = option
    if flag in ("--env", "--ulimit"):
        return flag, value.partition("=")[0]
    return flag, re.sub(r"\$\{[^{}]*\}", "$", value).split(":")[:2][-1] if flag in ("--volume", "--device") else value


def read(files: Node, chosen: Node | None) -> Service:
    project = Project(files)
    node, layers = project.service(chosen)
    reader = _Reader(project, layers)
    if not (image := reader.last("image").get("image")):
        raise node.error(f"{node.label} names no image. Add `image:` with the name that it is built under.")
    options = {subject(option): (option, place) for option, place in reader.options()}
    with node.blamed():
        return Service(image, tuple(within_limits(list(reader.command()))), list(options.values()))
