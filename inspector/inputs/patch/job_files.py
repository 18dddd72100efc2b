"""Edits a job's files until reading them again shows that the engine gets the settings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from inspector.errors import InputError
from inspector.inputs.launch.command import Command
from inspector.inputs.launch.kinds import kind_of
from inspector.inputs.patch import dotenv, script, yaml_files
from inspector.inputs.patch.edits import Edits, additions
from inspector.inputs.text import read_text, with_texts

Texts = Mapping[Path, str]  # by absolute path
FindEngines = Callable[[], list[Command]]


class Patcher:
    """`path` is the file that the user wants patched. `find` reads the job, and returns the commands of its engines."""

    def __init__(self, path: Path, edits: Edits, find: FindEngines) -> None:
        self.path, self.edits, self.find = path, edits, find
        with with_texts({}) as self.originals:
            self.engines = find()
        self.kinds = {file: kind_of(file) for file in self.originals}

    def unmet(self, texts: Texts) -> dict[str, str | None]:
        """Return the edits that some engine would still lack with these texts."""
        try:
            with with_texts(texts):
                engines = self.find()
        except InputError:
            return dict(self.edits)
        if len(engines) != len(self.engines):
            return dict(self.edits)
        return {
            name: value
            for name, value in self.edits.items()
            if any(not has_setting(engine, name, value) for engine in engines)
        }

    def sections(self, file: Path) -> list[list[str]]:
        """Return the keys of each place in a YAML file that gives an engine its variables."""
        if self.kinds[file] == "recipe":
            return [["env"]]
        services = dict.fromkeys(engine.service for engine in self.engines if engine.service)
        return [["services", service, "environment"] for service in services]

    def in_env_file(self, text: str) -> str:
        if dotenv.is_spark_vllm_dockers(text):
            text = dotenv.changed(text, dotenv.as_spark_vllm_docker_takes(self.edits))
        return dotenv.changed(text, self.edits)

    def through_env_files(self, texts: Texts) -> Texts:
        """Return the texts with the variables changed that a Compose file's entries pass on from its .env."""
        edits: dict[str, str | None] = {}
        for file in (file for file, kind in self.kinds.items() if kind == "compose"):
            for keys in self.sections(file):
                feeding = yaml_files.feeding_variables(texts[file], keys)
                edits |= {feeding[name]: value for name, value in additions(self.edits).items() if name in feeding}
        return {
            file: dotenv.changed(text, edits) if self.kinds[file] == "env" else text for file, text in texts.items()
        }

    def with_values_changed(self, texts: Texts, edits: Edits) -> Texts:
        """Return the texts with a new value in every place that gives one of these variables one."""
        new = dict(texts)
        for file, kind in self.kinds.items():
            if kind == "script":
                new[file] = script.changed(new[file], edits)
            elif kind in ("compose", "recipe"):
                for keys in self.sections(file):
                    new[file] = yaml_files.changed(new[file], keys, edits, kind == "compose")
                    new[file] = yaml_files.changed_in_commands(new[file], keys, edits)
        return new

    def ways_to_add(self, texts: Texts, edits: Edits) -> Iterator[Texts]:
        """Yield the texts with these variables added, in one place after another."""
        if self.kinds.get(self.path) == "env":  # which serves if the service names it as its env_file
            yield {**texts, self.path: dotenv.patched(texts[self.path], edits)}
        in_order = sorted(self.kinds, key=lambda file: file != self.path)
        for file in in_order:
            if self.kinds[file] in ("compose", "recipe"):
                text = texts[file]
                for keys in self.sections(file):
                    text = yaml_files.added(text, keys, additions(edits), self.kinds[file] == "compose")
                yield {**texts, file: text}
            elif self.kinds[file] == "env" and dotenv.is_spark_vllm_dockers(texts[file]):
                yield {**texts, file: dotenv.patched(texts[file], dotenv.as_spark_vllm_docker_takes(edits))}
        for file in in_order:
            if self.kinds[file] == "script":
                for add in script.ways_to_add(edits, self.engine_lines(texts, file)):
                    yield {**texts, file: add(texts[file])}

    def engine_lines(self, texts: Texts, file: Path) -> list[int]:
        """Return the lines of this script that start an engine, or Ray, whose workers need the settings too."""
        with with_texts(texts):
            places = [re.fullmatch(rf"{re.escape(file.name)}:(\d+)", engine.place) for engine in self.find()]
        lines = {int(place[1]) for place in places if place}
        if lines and (ray := re.search(r"^[^#\n]*\bray start\b", texts[file], re.MULTILINE)):
            lines.add(texts[file].count("\n", 0, ray.start()) + 1)
        return sorted(lines)

    def patched(self) -> Texts:
        """Return the new text of every file that was read. Raises InputError if the settings cannot be put in."""
        texts: Texts = {
            file: self.in_env_file(text) if self.kinds[file] == "env" else text for file, text in self.originals.items()
        }
        fed = self.through_env_files(texts)
        if self.others(fed) == self.others(texts):  # or else that variable feeds another setting too
            texts = fed
        is_indirect = "compose" in self.kinds.values()
        texts = self.with_values_changed(texts, self.unmet(texts) if is_indirect else self.edits)
        unmet = self.unmet(texts)
        if not unmet:
            return texts
        if self.others(texts) is not None:
            for trial in self.ways_to_add(texts, unmet):
                if not self.unmet(trial) and self.others(trial) == self.others(texts):
                    return trial
        raise InputError(
            f"{self.path.name}: found no place from which {', '.join(unmet)} would reach the engine. "
            "Print the block with --format, and add it by hand."
        )

    def others(self, texts: Texts) -> object:
        """Return what no edit may change: each engine's arguments and other settings. None if it cannot be read."""
        try:
            with with_texts(texts):
                engines = self.find()
        except InputError:
            return None
        return [
            (engine.words, {name: value for name, value in engine.env.items() if self.is_other_setting(name)})
            for engine in engines
        ]

    def is_other_setting(self, name: str) -> bool:
        return name.startswith(("NCCL_", "GLOO_")) and name not in self.edits


def has_setting(engine: Command, name: str, value: str | None) -> bool:
    given = engine.env.get(name)
    if value and given and name.endswith("_IFNAME"):  # a launcher takes the interface's name without NCCL's =
        return given.removeprefix("=") == value.removeprefix("=")
    return given == value


def changed_texts(path: Path, edits: Edits, find: FindEngines | None) -> dict[Path, str]:
    """Return the new text of each file that must change. `find` is None for a .env that no known job reads."""
    path = Path(os.path.abspath(path))
    if find:
        patcher = Patcher(path, edits, find)
        return {file: text for file, text in patcher.patched().items() if text != patcher.originals[file]}
    text = read_text(path)
    if dotenv.is_spark_vllm_dockers(text):
        new = dotenv.patched(dotenv.changed(text, edits), dotenv.as_spark_vllm_docker_takes(edits))
    else:
        new = dotenv.patched(text, edits)
    return {path: new} if new != text else {}
