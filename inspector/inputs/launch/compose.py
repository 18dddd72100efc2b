"""A Compose file as a launch: the command of each service, in its container."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inspector.inputs import compose
from inspector.inputs.compose_files import DEFAULT_NAME, OVERRIDES, Project
from inspector.inputs.docker import DockerRun
from inspector.inputs.launch import containers, options
from inspector.inputs.launch.command import Command
from inspector.inputs.launch.options import Syntax
from inspector.inputs.node import Node
from inspector.inputs.shell import files
from inspector.inputs.shell.unknowns import filled, inherited, is_known

COMPOSE = Syntax("--compatibility --dry-run --all-resources --verbose", {"-f": "--file"})
UP = Syntax(
    "-d --detach --build --no-build --force-recreate --no-recreate --remove-orphans --wait --no-deps --quiet-pull -V "
    "--abort-on-container-exit --no-color --no-log-prefix --renew-anon-volumes -y"
)
RUN = Syntax(
    "-d --detach --build --rm --no-deps -P --service-ports --use-aliases --remove-orphans -T --no-TTY -i --interactive "
    "-t --tty -q --quiet --quiet-pull",
    {"-e": "--env", "-v": "--volume"},
)
DEFAULT_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")


def with_override(path: Path) -> list[Path]:
    """Return the files that `docker compose up` reads in the folder of this one."""
    overrides = map(path.with_name, OVERRIDES) if DEFAULT_NAME.fullmatch(path.name) else ()
    return [path, *list(filter(os.path.isfile, overrides))[:1]]


def with_marks(text: str, project: Project) -> str:
    """Return the text with a mark for each variable that Compose would take from the shell that runs it."""

    def mark(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        if name not in project.used:  # it was written with $$
            return reference[0]
        return filled(name) if name == "HOME" or "?" in reference[0] else inherited(name)

    return re.sub(r"\$(\w+)|\$\{(\w+)(?::?\?[^}]*)?\}", mark, text)


def as_run_once(command: Command, run: DockerRun, once: options.Options) -> DockerRun:
    """Return the service's container with the options and the command that `docker compose run` gives it."""
    words = tuple(once.rest[1:])
    if once.unknown or once.has("--entrypoint", "--env-from-file") or (words and "--entrypoint" in dict(run.options)):
        raise command.error("this `docker compose run` could not be followed. Give the Compose file, or what it runs.")
    added = [(flag, value) for flag, value in once.given if flag in ("--env", "--volume")]
    return replace(run, options=(*run.options, *added), command=words or run.command)


def services(
    command: Command,
    paths: Sequence[Path],
    env_files: Sequence[Path] = (),
    chosen: Sequence[str] = (),
    profiles: Collection[str] | None = None,
    once: options.Options | None = None,
) -> Iterator[Command]:
    """Yield the command of each service that `docker compose up` starts. With no `profiles` known, all count.

    `once` is the arguments of a `docker compose run`.
    """
    nodes = [Node(os.path.abspath(path), path, 1, "the Compose file") for path in paths]
    given = Node(nodes, paths[0], 1, "the Compose file")
    project = Project(given, env_files, command.env)
    for name, node in project.service_places().items():
        if chosen and name not in chosen:
            continue
        service = compose.read_service(project, replace(node, value=name), must_run=False)
        if not chosen and profiles is not None and service.profiles and set(service.profiles).isdisjoint(profiles):
            continue
        run_options = [(flag, with_marks(value, project)) for (flag, value), _ in service.options]
        if service.own_entry_point:
            run_options.append(("--entrypoint", ""))
        run = DockerRun("docker", False, tuple(run_options), service.image, service.command)
        if once:
            run = as_run_once(command, run, once)
        outer = replace(command, env=project.values, place=f"{node.path.name}:{node.line}")
        inner = containers.in_container(replace(outer, words=("compose",)), run, "compose")
        used = {variable: loss for variable, loss in inner.lost.items() if variable not in project.used}
        for absent in service.absent_env_files:
            inner = inner.doubting(f"{outer.place}: the env_file {absent} is not here, so its settings were not read")
            used = {}  # that file may pass them on
        yield replace(inner, service=name, lost=used, folder=os.path.dirname(os.path.abspath(paths[0])))


def compose_up(command: Command, arguments: Sequence[str]) -> Iterator[Command] | None:
    """Return the services of a `docker compose up` or `run`. None if its files are not here."""
    given = options.split(arguments, COMPOSE)
    if given.rest[:1] not in (["up"], ["run"]):
        return iter(())
    names = given.every("--file")
    paths = [files.named_file(name, command.folder) for name in names or DEFAULT_FILES]
    env_files = [files.named_file(name, command.folder) for name in given.every("--env-file")]
    if not any(paths) or (names and None in paths):
        return None
    found = [Path(path) for path in paths if path]
    if None in env_files:
        command = command.doubting("Compose's --env-file is not on this machine, so its settings were not read")
    if any(re.search(r"\benv\b|\.ya?ml$", os.path.basename(path)) for path in command.files):
        command = command.doubting("the script itself writes one of Compose's files, which was read as it is now")
    once = options.split(given.rest[1:], RUN) if given.rest[0] == "run" else None
    chosen = once.rest[:1] if once else options.split(given.rest[1:], UP).rest
    profiles = [*given.every("--profile"), *command.env.get("COMPOSE_PROFILES", "").split(",")]
    paths_read, env_paths = found if names else with_override(found[0]), [*map(Path, filter(None, env_files))]
    return services(command, paths_read, env_paths, chosen, profiles if all(map(is_known, profiles)) else None, once)
