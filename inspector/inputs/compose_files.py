"""The files of a Compose project, and the layers that make up one service: `include`, `extends`, then overrides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspector.inputs.document import read_document
from inspector.inputs.env_file import read_env_file
from inspector.inputs.node import Node
from inspector.inputs.references import Expander

MAX_REFERENCES = 64
DEFAULT_NAME = re.compile(r"(docker-)?compose\.ya?ml")
OVERRIDES = [f"{start}compose.override.{end}" for start in ("", "docker-") for end in ("yml", "yaml")]


@dataclass(frozen=True)
class Layer:
    """A map of a Compose file. A variable that the project's `.env` lacks stays as written, for the caller to judge."""

    fields: dict[str, Node]
    folder: Path  # where its relative paths start
    expander: Expander

    def within(self, node: Node | None, short_for: str = "") -> "Layer":
        """Return the map at `node` as a layer. `short_for` is the key that a lone value stands for."""
        if node and short_for and not isinstance(node.value, dict):
            return replace(self, fields={short_for: node})
        return replace(self, fields=node.entries() if node else {})

    def section(self, *keys: str) -> "Layer":
        """Return the map under these nested keys, which is empty if one is missing."""
        layer = self
        for key in keys:
            layer = layer.within(layer.fields.get(key))
        return layer

    def items(self, key: str) -> list[Node]:
        return self.fields[key].items() if key in self.fields else []

    def expanded(self, node: Node) -> Node:
        return replace(node, value=node.parsed(self.expander.expand).text)

    def text(self, node: Node) -> str:
        return self.expanded(node).text()

    def get(self, key: str, default: str = "") -> str:
        return self.text(self.fields[key]) if self.items(key) else default

    def truth(self, key: str, default: bool = False) -> bool:
        return self.expanded(self.fields[key]).truth() if self.items(key) else default

    def path(self, node: Node) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(self.text(node))))


class Project:
    """The files of a Compose project. `roots` has the top-level map of each."""

    def __init__(self, given: Node, env_files: Sequence[Path] = (), shell: Mapping[str, str] | None = None) -> None:
        """`given` is a file, or a list of them as for `docker compose -f`.

        `env_files` are those of --env-file, which replace `.env`. The variables of the `shell` win over theirs.
        """
        self.given, self.references = given, 0
        self.has_included = False
        if not (items := given.items()):
            raise given.error(f"{given.label} is empty. Name a Compose file.")
        self.roots = self._open([(Path(item.file()), item) for item in items], None, list(env_files), dict(shell or {}))
        expander = self.roots[0].expander
        self.values, self.used = expander.values, expander.used

    def count_reference(self, reference: Node) -> None:
        """Count one more file or service, and raise InputError past the limit, which also ends a cycle."""
        self.references += 1
        if self.references > MAX_REFERENCES:
            raise reference.error(
                f"more than {MAX_REFERENCES} files and services are referred to. Does one refer to itself? "
                "Otherwise give the output of `docker compose config`."
            )

    def variables(self, path: Path, reference: Node, outer: dict[str, str]) -> dict[str, str]:
        """Return the variables of an env file, which may use the `outer` ones."""
        self.count_reference(reference)
        return {name: variable.value for name, variable in read_env_file(path, outer).items()}

    def _document(self, path: Path, reference: Node) -> dict[str, Node]:
        self.count_reference(reference)
        if not os.path.exists(path):
            raise reference.error(f"{path}: no such file. Check the path, or give `docker compose config`'s output.")
        return read_document(path).entries()

    def _open(
        self, files: Sequence[tuple[Path, Node]], folder: Path | None, env_files: list[Path], outer: dict[str, str]
    ) -> list[Layer]:
        """Return the top-level map of each file. Paths start at `folder`, or else beside the first file."""
        first, reference = files[0]
        folder = folder or first.parent
        if not env_files and os.path.isfile(folder / ".env"):
            env_files = [folder / ".env"]
        values: dict[str, str] = {}
        for path in env_files:
            values |= self.variables(path, reference, values | outer)
        expander = Expander(values | outer, compose=True)
        return [Layer(self._document(path, node), folder, expander) for path, node in files]

    def _included(self, roots: Sequence[Layer]) -> Iterator[Layer]:
        """Yield the files that `roots` include, each after those that it includes itself."""
        for root in roots:
            for include in root.items("include"):
                entry = root.within(include, "path")
                files = [(entry.path(item), item) for item in entry.items("path")]
                if not files:
                    continue
                folder = next(map(entry.path, entry.items("project_directory")), None)
                env_files = [entry.path(item) for item in entry.items("env_file")]
                opened = self._open(files, folder, env_files, dict(root.expander.values))
                yield from self._included(opened)
                yield from opened

    def _extended(self, root: Layer, name: str) -> Iterator[Layer]:
        """Yield the services that the service `name` extends, the most basic first, and then the service itself."""
        service = root.section("services", name)
        if node := service.fields.get("extends"):
            self.count_reference(node)
            base = service.within(node, "service")
            if files := base.items("file"):
                path = base.path(files[0])
                root = Layer(self._document(path, node), path.parent, root.expander)
            services = root.section("services").fields
            if base.get("service") not in services:
                raise node.error(f"`extends` must name a service of that file: {', '.join(services) or 'it has none'}.")
            yield from self._extended(root, base.get("service"))
        yield service

    def _services(self) -> dict[str, Node]:
        return {name: node for root in self.roots for name, node in root.section("services").fields.items()}

    def _refuse_override(self, name: str) -> None:
        """Raise InputError if an override file sets the service, and the user has not said whether it applies.

        `docker compose up` adds such a file, and `docker compose -f FILE up` does not.
        """
        if not isinstance(self.given.value, str):
            return
        path = Path(self.given.file())
        if not DEFAULT_NAME.fullmatch(path.name):
            return
        for other in filter(os.path.isfile, map(path.with_name, OVERRIDES)):
            override = replace(self.roots[-1], fields=self._document(other, self.given))
            if name in override.section("services").fields:
                raise self.given.error(
                    f"{other.name} also sets {name}. Write 'compose: [{path.name}, {other.name}]' if your launch "
                    f"uses it, as `docker compose up` does, and 'compose: [{path.name}]' if not."
                )

    def service_places(self) -> dict[str, Node]:
        """Return the place of every service by its name, with those of the included files."""
        if not self.has_included:
            self.roots, self.has_included = [*self._included(self.roots), *self.roots], True
        if not (services := self._services()):
            raise self.given.error("this Compose file has no services. Name the one that starts the job.")
        return services

    def service(self, chosen: Node | None) -> tuple[Node, list[Layer]]:
        """Return the place of the `chosen` service, or of the only one, and its layers, of which later ones win."""
        # An included file may be a remote one, so none is opened for a service that stands on its own.
        definitions = [root.section("services", chosen.text()).fields for root in self.roots] if chosen else []
        if not any(fields.keys() & {"image", "extends"} for fields in definitions):
            self.service_places()
        services = self._services()
        if chosen is None and len(services) > 1:
            raise self.given.error(f"name the job's service in container.service; there are: {', '.join(services)}.")
        name = chosen.choice(services) if chosen else next(iter(services))
        self._refuse_override(name)
        return services[name], [layer for root in self.roots for layer in self._extended(root, name)]
