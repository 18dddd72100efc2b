"""Finds the engine in a pasted command, through assignments, wrappers and containers. Nothing is run."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inspector.agent.settings import is_relevant
from inspector.errors import InputError
from inspector.inventory import docker
from inspector.inventory import words as shell_words
from inspector.inventory.env_file import assignments
from inspector.inventory.references import Expander

ASSIGNMENT = re.compile(r"(?:--env=|-e)?([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)
REFERENCE = re.compile(r"\$(?:\w+|\{.*\})", re.ASCII | re.DOTALL)
ENDS = re.compile(r"&&|\|[|&]?|[;&]")
REDIRECTION = re.compile(r"[12&]?>>?([^\s>]*)")
PROGRAMS = {
    "vllm": re.compile(r"vllm serve|-m vllm\S*( serve)?"),
    "sglang": re.compile(r"sglang serve|-m sglang(_router)?\.launch_server"),
    "torchrun": re.compile(r"torchrun|-m torch\.distributed\.(run|launch)"),
}
SCRIPTS = re.compile(r"generate\.py|pretrain_\w+\.py")
SPREADING = ("launch-cluster.sh", "run-recipe.sh", "run-recipe.py", "sparkrun", "srun")
DEEPEST, MOST_ENV_FILES = 8, 64


@dataclass
class Command:
    """It holds every word and variable, so it must not outlive the reading of the launch."""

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
        with reading():
            return self.expander.expand(word).text

    def on_host(self, path: str) -> str:
        for inside in sorted(self.mounts, key=len, reverse=True):
            if f"{path}/".startswith(f"{inside}/"):
                return self.mounts[inside] + path[len(inside) :]
        return path

    @property
    def spread(self) -> bool:
        return any(os.path.basename(word) in SPREADING for word in self.before) and "--solo" not in self.before


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"the launch command cannot be read: {error}") from None


def split(line: str) -> list[str]:
    with reading():
        return shell_words.split(line)


def check_size(words: Sequence[str]) -> None:
    with reading():
        shell_words.within_limits(words)


def program_at(words: Sequence[str]) -> tuple[str, int] | None:
    """The program that these words start with, and how many of them name it."""
    names = [os.path.basename(words[0]), *words[1:3]]
    for length in (3, 2, 1):
        for name, pattern in PROGRAMS.items():
            if length <= len(names) and pattern.fullmatch(" ".join(names[:length])):
                return name, length
    return ("script", 0) if SCRIPTS.fullmatch(names[0]) else None


def given_devices(run: docker.DockerRun, env: dict[str, str]) -> str | None:
    """The GPUs that the container is given, or None for all of them."""
    options = dict(run.options)
    named = [value.partition("=")[2] for name, value in run.options if value.startswith("nvidia.com/gpu=")]
    if request := options.get("--gpus", "").strip("'\""):
        if listed := re.search(r"device=((?:[\w-]+(?:,|$))+)", request.replace('"', "")):
            return None if listed[1] == "all" else listed[1].rstrip(",")
        count = re.fullmatch(r"(?:count=)?(\d{1,3})(,.*)?", request)
        return ",".join(map(str, range(int(count[1])))) if count else None
    text = ",".join(named) or env.get("NVIDIA_VISIBLE_DEVICES", "all")
    return None if text == "all" or "$" in text else "" if text in ("none", "void") else text


def take_env_file(command: Command, path: Path) -> None:
    """Docker takes all that follows the = for the value, and knows no `export` (kvfile.go in docker/cli)."""
    found = list(assignments(path, foreign=True))
    command.env |= {one.name: one.value for one in found}
    if odd := next((one for one in found if one.exported or (is_relevant(one.name) and not one.plain)), None):
        fault = "refuses 'export'" if odd.exported else f"keeps the quotes, spaces or comment of {odd.name}"
        command.doubts.append(f"{path.name}:{odd.line}: Docker's --env-file {fault}, so write plain NAME=VALUE")


def enter(command: Command, words: Sequence[str], folder: Path) -> list[str]:
    """Steps into a `docker run`, and gives the words that run inside it."""
    with reading():
        run = docker.parse_run([command.expand(word) for word in words])
    if sum(name == "--env-file" for name, _ in run.options) > MOST_ENV_FILES:
        raise InputError(f"the launch command has more than {MOST_ENV_FILES} --env-file options. Join the files.")
    outside, command.env, command.contained = command.env, {}, True
    for name, value in sorted(run.options, key=lambda option: option[0] != "--env-file"):
        if name == "--env-file" and os.path.isfile(path := folder / os.path.expanduser(value)):
            take_env_file(command, path)
        elif name == "--env-file":
            command.doubts.append("the container's --env-file is not on this machine, so its settings were not read")
        elif name == "--env" and ("=" in value or value in outside):
            command.env[value.partition("=")[0]] = value.partition("=")[2] if "=" in value else outside[value]
        elif name == "--volume" and len(parts := value.split(":")) > 1:
            command.mounts[parts[1].rstrip("/")] = re.sub(r"^\$(HOME\b|\{HOME\})", "~", parts[0].rstrip("/"))
    command.devices = given_devices(run, command.env)
    command.shell |= command.env
    if not any(name in ("--gpus", "--runtime") or "nvidia" in value for name, value in run.options):
        command.doubts.append("`docker run` has no --gpus, so it gets a GPU only if NVIDIA's runtime is the default")
    entry = dict(run.options).get("--entrypoint")
    if entry is None and "vllm-openai" in run.image and not (run.command and program_at(run.command)):
        return ["vllm", "serve", *run.command]
    return [*filter(None, [entry]), *run.command]


def arguments(command: Command, words: Sequence[str]) -> list[str]:
    found: list[str] = []
    end = next((at for at, word in enumerate(words) if ENDS.fullmatch(word) or word.endswith(";")), len(words))
    is_target = False
    for word in words[: end + 1]:
        redirection = REDIRECTION.fullmatch(word)
        if not (redirection or is_target or ENDS.fullmatch(word)):
            expanded = command.expand(word.removesuffix(";"))
            spreads = REFERENCE.fullmatch(word) and expanded.lstrip()[:1] in ("-", "")
            found += split(expanded) if spreads else [expanded]
            if spreads:
                check_size(found)
        is_target = bool(redirection and not redirection[1])
    if any(program_at(words[at : at + 3]) for at in range(end + 1, len(words))):
        command.doubts.append("the command has several launches, and only the first was checked")
    return found


def scan(command: Command, given: Sequence[str], folder: Path, depth: int = 0) -> Command:
    check_size(given)
    if depth > DEEPEST:
        raise InputError(f"the launch command is wrapped more than {DEEPEST} deep. Give the innermost one.")
    # A backslash that was pasted along with its line break leaves a space before the next word.
    words = [word.strip() for word in given if word.strip() != "\\" and (word.strip() or not word)]
    remote_from = words.index("ssh") if "ssh" in words else len(words)
    for at, word in enumerate(words):
        rest, previous = words[at : at + 3], words[at - 1] if at else "-c"
        is_line = re.fullmatch(r"-[a-z]*c|-[il]+|exec", previous) or at > remote_from
        if is_line and re.search(r"\s", word) and (at or len(words) == 1 or not ASSIGNMENT.fullmatch(word)):
            inner = split(word)
            if len(inner) > 1 and scan(command, inner, folder, depth + 1).program:
                return command
        if match := ASSIGNMENT.fullmatch(word):
            command.env[match[1]] = command.shell[match[1]] = command.expand(match[2].removesuffix(";"))
        elif os.path.basename(word) in docker.RUNTIMES and "run" in rest[1:3]:
            return scan(command, enter(command, words[at:], folder), folder, depth + 1)
        elif found := program_at(rest):
            command.program, command.words = found[0], arguments(command, words[at + found[1] :])
            break
        else:
            if os.path.basename(word) in docker.RUNTIMES and "exec" in rest[1:3]:
                command.env = {}  # only its own -e options reach the container
            command.contained |= os.path.basename(word) in (*docker.RUNTIMES, *SPREADING[:-1])
            command.before.append(word)
    return command
