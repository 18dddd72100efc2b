"""Finds the engine in a pasted command, through assignments, wrappers and containers. Nothing is run."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inspector.agent.settings import is_relevant
from inspector.errors import InputError
from inspector.inputs import docker
from inspector.inputs import words as shell_words
from inspector.inputs.env_file import assignments
from inspector.inputs.references import Expander

ASSIGNMENT = re.compile(r"(?:--env=|-e)?([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)
REFERENCE = re.compile(r"\$(?:\w+|\{.*\})", re.ASCII | re.DOTALL)
SEPARATOR = re.compile(r"&&|\|[|&]?|[;&]")
REDIRECTION = re.compile(r"[12&]?>>?([^\s>]*)")
PROGRAMS = {
    "vllm": re.compile(r"vllm serve|-m vllm\S*( serve)?"),
    "sglang": re.compile(r"sglang serve|-m sglang(_router)?\.launch_server"),
    "torchrun": re.compile(r"torchrun|-m torch\.distributed\.(run|launch)"),
}
SCRIPTS = re.compile(r"generate\.py|pretrain_\w+\.py")
CONTAINER_LAUNCHERS = ("launch-cluster.sh", "run-recipe.sh", "run-recipe.py", "sparkrun")
MULTI_NODE_LAUNCHERS = (*CONTAINER_LAUNCHERS, "srun")  # these choose the node count themselves
TAKES_COMMAND_LINE = re.compile(r"-[a-z]*c|-[il]+|exec")  # as in `bash -lc 'vllm serve ...'`
MAX_DEPTH = 8
MAX_ENV_FILES = 64


@dataclass
class Command:
    """A launch command, taken apart. It holds every word and variable, so it must not outlive the launch's reading."""

    program: str | None = None  # a key of PROGRAMS, or "script"
    words: list[str] = field(default_factory=list)  # the program's arguments
    before: list[str] = field(default_factory=list)  # the wrappers and their options
    env: dict[str, str] = field(default_factory=dict)
    shell: dict[str, str] = field(default_factory=dict)  # what $NAME stands for
    contained: bool = False
    devices: str | None = None
    mounts: dict[str, str] = field(default_factory=dict)  # the host's path, by the container's
    left_out: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.expander = Expander(self.shell)

    def expand(self, word: str) -> str:
        with as_input_error():
            return self.expander.expand(word).text

    def on_host(self, path: str) -> str:
        """Return the path on the host of a `path` in the container, going by the longest mount that holds it."""
        for inside in sorted(self.mounts, key=len, reverse=True):
            if f"{path}/".startswith(f"{inside}/"):
                return self.mounts[inside] + path[len(inside) :]
        return path

    @property
    def spread(self) -> bool:
        """Whether a launcher around the engine takes as many hosts as it needs."""
        has_launcher = any(os.path.basename(word) in MULTI_NODE_LAUNCHERS for word in self.before)
        return has_launcher and "--solo" not in self.before


@contextmanager
def as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"the launch command cannot be read: {error}") from None


def split(line: str) -> list[str]:
    with as_input_error():
        return shell_words.split(line)


def check_size(words: Sequence[str]) -> None:
    with as_input_error():
        shell_words.within_limits(words)


def program_at(words: Sequence[str]) -> tuple[str, int] | None:
    """Return the program that these words start with, and how many of them name it."""
    names = [os.path.basename(words[0]), *words[1:3]]
    for length in (3, 2, 1):
        for name, pattern in PROGRAMS.items():
            if length <= len(names) and pattern.fullmatch(" ".join(names[:length])):
                return name, length
    return ("script", 0) if SCRIPTS.fullmatch(names[0]) else None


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
    if devices == "all" or "$" in devices:
        return None
    return "" if devices in ("none", "void") else devices


def take_env_file(command: Command, path: Path) -> None:
    """Add the variables of an --env-file, and doubt the first line that Docker reads otherwise than a shell.

    Docker takes all that follows the = for the value, and knows no `export` (kvfile.go in docker/cli).
    """
    found = list(assignments(path, of_other_tool=True))
    command.env |= {assignment.name: assignment.value for assignment in found}
    for assignment in found:
        if assignment.exported:
            fault = "refuses 'export'"
        elif is_relevant(assignment.name) and not assignment.plain:
            fault = f"keeps the quotes, spaces or comment of {assignment.name}"
        else:
            continue
        command.doubts.append(f"{path.name}:{assignment.line}: Docker's --env-file {fault}, so write plain NAME=VALUE")
        return


def take_container_env(command: Command, run: docker.DockerRun, folder: Path) -> None:
    """Replace the command's variables with those that `docker run` gives the container. --env wins over a file."""
    env_files = [value for name, value in run.options if name == "--env-file"]
    if len(env_files) > MAX_ENV_FILES:
        raise InputError(f"the launch command has more than {MAX_ENV_FILES} --env-file options. Join the files.")
    outside = command.env
    command.env = {}
    for env_file in env_files:
        path = folder / os.path.expanduser(env_file)
        if os.path.isfile(path):
            take_env_file(command, path)
        else:
            command.doubts.append("the container's --env-file is not on this machine, so its settings were not read")
    for setting in [value for name, value in run.options if name == "--env"]:
        variable, equals, value = setting.partition("=")
        if equals:
            command.env[variable] = value
        elif variable in outside:
            command.env[variable] = outside[variable]


def enter_container(command: Command, words: Sequence[str], folder: Path) -> list[str]:
    """Note in `command` what a `docker run` gives its container, and return the words that run inside it."""
    with as_input_error():
        run = docker.parse_run([command.expand(word) for word in words])
    command.contained = True
    take_container_env(command, run, folder)
    for name, value in run.options:
        if name == "--volume" and ":" in value:
            source, target, *_ = value.split(":")
            command.mounts[target.rstrip("/")] = re.sub(r"^\$(HOME\b|\{HOME\})", "~", source.rstrip("/"))
    command.devices = given_devices(run, command.env)
    command.shell |= command.env
    if not any(name in ("--gpus", "--runtime") or "nvidia" in value for name, value in run.options):
        command.doubts.append("`docker run` has no --gpus, so it gets a GPU only if NVIDIA's runtime is the default")
    entrypoint = dict(run.options).get("--entrypoint")
    if entrypoint is None and "vllm-openai" in run.image and not (run.command and program_at(run.command)):
        return ["vllm", "serve", *run.command]  # the image's own entrypoint
    return [entrypoint, *run.command] if entrypoint else list(run.command)


def arguments(command: Command, words: Sequence[str]) -> list[str]:
    """Return the words up to the end of the shell command, expanded and without redirections."""
    ends = (index for index, word in enumerate(words) if SEPARATOR.fullmatch(word) or word.endswith(";"))
    end = next(ends, len(words))
    found: list[str] = []
    is_redirection_target = False
    for word in words[: end + 1]:
        redirection = REDIRECTION.fullmatch(word)
        if not (redirection or is_redirection_target or SEPARATOR.fullmatch(word)):
            expanded = command.expand(word.removesuffix(";"))
            if REFERENCE.fullmatch(word) and expanded.lstrip()[:1] in ("-", ""):  # a variable that holds flags
                found += split(expanded)
                check_size(found)
            else:
                found.append(expanded)
        is_redirection_target = bool(redirection and not redirection[1])
    if any(program_at(words[index : index + 3]) for index in range(end + 1, len(words))):
        command.doubts.append("the command has several launches, and only the first was checked")
    return found


def is_command_line(words: Sequence[str], index: int, ssh_index: int) -> bool:
    """Return whether the word at `index` may be a whole command in quotes, such as `bash -c` and `ssh` take."""
    word = words[index]
    if not re.search(r"\s", word):
        return False
    if index == 0:
        return len(words) == 1 or not ASSIGNMENT.fullmatch(word)
    return index > ssh_index or bool(TAKES_COMMAND_LINE.fullmatch(words[index - 1]))


def scan(command: Command, given: Sequence[str], folder: Path, depth: int = 0) -> Command:
    """Fill in `command` from the `given` words, up to the first engine's arguments, and return it."""
    check_size(given)
    if depth > MAX_DEPTH:
        raise InputError(f"the launch command is wrapped more than {MAX_DEPTH} deep. Give the innermost one.")
    # A backslash that was pasted along with its line break leaves a space before the next word.
    words = [word.strip() for word in given if word.strip() != "\\" and not word.isspace()]
    ssh_index = words.index("ssh") if "ssh" in words else len(words)
    for index, word in enumerate(words):
        if is_command_line(words, index, ssh_index):
            inner = split(word)
            if len(inner) > 1 and scan(command, inner, folder, depth + 1).program:
                return command
        name, following = os.path.basename(word), words[index + 1 : index + 3]
        if assignment := ASSIGNMENT.fullmatch(word):
            variable, value = assignment.groups()
            command.env[variable] = command.shell[variable] = command.expand(value.removesuffix(";"))
        elif name in docker.RUNTIMES and "run" in following:
            return scan(command, enter_container(command, words[index:], folder), folder, depth + 1)
        elif found := program_at([word, *following]):
            command.program, length = found
            command.words = arguments(command, words[index + length :])
            break
        else:
            if name in docker.RUNTIMES and "exec" in following:
                command.env = {}  # only its own -e options reach the container
            if name in (*docker.RUNTIMES, *CONTAINER_LAUNCHERS):
                command.contained = True
            command.before.append(word)
    return command
