"""`docker run` and `docker exec`: what reaches the command in the container."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inspector.agent.settings import is_relevant
from inspector.inputs import docker
from inspector.inputs.env_file import assignments
from inspector.inputs.job import Loss
from inspector.inputs.launch import options
from inspector.inputs.launch.command import Command
from inspector.inputs.launch.options import Syntax
from inspector.inputs.shell import files, unknowns
from inspector.inputs.shell.unknowns import as_written, is_known

MAX_ENV_FILES = 64
EXEC = Syntax(
    "--detach --interactive --tty --privileged",
    {"-d": "--detach", "-i": "--interactive", "-t": "--tty", "-e": "--env"},
)


def given_devices(run: docker.DockerRun, env: dict[str, str]) -> str | None:
    """Return the GPUs that the container is given, with commas between them, or None for all of them."""
    request = dict(run.options).get("--gpus", "").strip("'\"")
    if request:
        if listed := re.search(r"device=((?:[\w-]+(?:,|$))+)", request.replace('"', "")):
            return None if listed[1] == "all" else listed[1].rstrip(",")
        count = re.fullmatch(r"(?:count=)?(\d{1,3})(,.*)?", request)
        return ",".join(map(str, range(int(count[1])))) if count else None
    cdi_devices = [value.partition("=")[2] for _, value in run.options if value.startswith("nvidia.com/gpu=")]
    devices = ",".join(cdi_devices) or env.get("NVIDIA_VISIBLE_DEVICES", "all")
    if devices == "all" or not is_known(devices):
        return None
    return "" if devices in ("none", "void") else devices


def mounts(run: docker.DockerRun | None) -> dict[str, str]:
    """Return the host's path of each volume, by the container's."""
    found = {}
    for name, value in run.options if run else ():
        if name == "--volume" and ":" in value:
            source, target, *_ = as_written(value).split(":")
            found[target.rstrip("/")] = re.sub(r"^\$(HOME\b|\{HOME\})", "~", source.rstrip("/"))
    return found


def on_host(path: str, run: docker.DockerRun | None) -> str:
    """Return the path on the host of a `path` in the container, going by the longest mount that holds it."""
    volumes = mounts(run)
    for inside in sorted(volumes, key=len, reverse=True):
        if f"{path}/".startswith(f"{inside}/"):
            return volumes[inside] + path[len(inside) :]
    return path


def with_env_file(command: Command, name: str) -> Command:
    """Add the variables of an --env-file, and doubt the first line that Docker reads otherwise than a shell.

    Docker takes all that follows the = for the value, and knows no `export` (kvfile.go in docker/cli).
    """
    if files.written_path(name, command.folder) in command.files:
        return command.doubting("the script itself writes the container's --env-file, whose settings were not read")
    found = files.named_file(name, command.folder)
    if not found:
        return command.doubting("the container's --env-file is not on this machine, so its settings were not read")
    path = Path(found)
    lines = list(assignments(path, of_other_tool=True))
    command = command.with_env({assignment.name: assignment.value for assignment in lines})
    for assignment in lines:
        if assignment.exported:
            fault = "refuses 'export'"
        elif is_relevant(assignment.name) and not assignment.plain:
            fault = f"keeps the quotes, spaces or comment of {assignment.name}"
        else:
            continue
        return command.doubting(f"{path.name}:{assignment.line}: Docker's --env-file {fault}; write plain NAME=VALUE")
    return command


def with_settings(inner: Command, outer: Command, given: Sequence[docker.Option]) -> Command:
    """Return `inner` with the variables of --env-file and --env, of which --env wins."""
    env_files = [value for name, value in given if name == "--env-file"]
    if len(env_files) > MAX_ENV_FILES:
        raise outer.error(f"the launch command has more than {MAX_ENV_FILES} --env-file options. Join the files.")
    for env_file in env_files:
        inner = with_env_file(inner, env_file)
    variables = {}
    for setting in (value for name, value in given if name == "--env"):
        name, equals, value = setting.partition("=")
        if not is_known(name):
            inner = inner.doubting(f"{as_written(name)} has no value here, and may set a variable in the container")
        elif equals:
            variables[name] = value
        elif name in outer.env:
            variables[name] = outer.env[name]
    return inner.with_env(variables)


def in_container(command: Command, run: docker.DockerRun, loss: Loss = "docker") -> Command:
    """Return the command that the container runs, as its flags leave it."""
    entrypoint = dict(run.options).get("--entrypoint")
    words = [entrypoint, *run.command] if entrypoint else list(run.command)
    inner = replace(command.running(words).keeping_only((), loss), contained=True, container=run)
    inner = with_settings(inner, command, run.options)
    if not any(name in ("--gpus", "--runtime") or "nvidia" in value for name, value in run.options):
        inner = inner.doubting("`docker run` has no --gpus, so it gets a GPU only if NVIDIA's runtime is the default")
    return inner


def docker_run(command: Command) -> Command:
    """Return the command of a `docker run`. Unknown words among its options are doubted, and passed over."""
    words = list(command.words)
    while True:
        try:
            run = docker.parse_run(words)
        except ValueError as error:
            raise command.error(f"the launch command cannot be read: {as_written(str(error))}") from None
        following = run.command[0] if run.command else ""
        is_unknown = unknowns.MARK.fullmatch(run.image) and not re.search("IMAGE|IMG", as_written(run.image).upper())
        is_option = following.startswith("-") or unknowns.MARK.fullmatch(following) or re.search(r"\w:\w", following)
        if not (is_unknown and (is_option or unknowns.flags_in(run.image) is not None)):
            return in_container(command, run)
        command = command.doubting(f"{as_written(run.image)} has no value here, and may hold options of `docker run`")
        command = replace(command, has_unknown_options=True)
        del words[len(words) - len(run.command) - 1]


def docker_exec(command: Command, started: dict[str, Command]) -> Command:
    """Return the command of a `docker exec`. `started` has the containers that the script has started, by name."""
    given = options.split(command.words[command.words.index("exec") + 1 :], EXEC)
    inner = replace(command.running(given.rest[1:]).keeping_only((), "docker"), contained=True, container=None)
    if earlier := started.get(given.rest[0] if given.rest else ""):
        inner = replace(inner.with_env(earlier.env), container=earlier.container, doubts=inner.doubts + earlier.doubts)
        inner = replace(inner, has_unknown_options=earlier.has_unknown_options)
    return with_settings(inner, command, given.given)
