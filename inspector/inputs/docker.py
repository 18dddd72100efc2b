"""A `docker run` or `podman run` command line, as people paste it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

RUNTIMES = ("docker", "podman")
# From `docker run --help` (28.2) and `podman run --help` (4.3). Every other option takes a value.
SWITCHES = frozenset((
    "--detach", "--disable-content-trust", "--env-host", "--help", "--http-proxy", "--init", "--interactive",
    "--no-healthcheck", "--no-hosts", "--oom-kill-disable", "--passwd", "--privileged", "--publish-all", "--quiet",
    "--read-only", "--read-only-tmpfs", "--replace", "--rm", "--rmi", "--rootfs", "--sig-proxy", "--tls-verify",
    "--tty", "--unsetenv-all", "--use-api-socket",
))  # fmt: skip
LONG = {
    "a": "--attach", "c": "--cpu-shares", "d": "--detach", "e": "--env", "h": "--hostname", "i": "--interactive",
    "l": "--label", "m": "--memory", "p": "--publish", "P": "--publish-all", "q": "--quiet", "t": "--tty",
    "u": "--user", "v": "--volume", "w": "--workdir",
}  # fmt: skip
ALIASES = {"--net": "--network", "--net-alias": "--network-alias"}

Option = tuple[str, str]  # a switch's value is "true" or "false"


@dataclass(frozen=True)
class DockerRun:
    runtime: str
    sudo: bool
    options: tuple[Option, ...]
    image: str
    command: tuple[str, ...]


def parse_options(words: Sequence[str]) -> tuple[list[Option], list[str]]:
    """Return the leading options under their long names, and the words after them. Raises ValueError."""
    options: list[Option] = []
    rest = list(words)

    def add(name: str, value: str | None) -> None:
        """Add an option. One that needs a value and has none attached takes the next word."""
        if name in SWITCHES:
            value = "false" if value and value.lower() in ("false", "f", "0") else "true"
        elif value is None:
            if not rest:
                raise ValueError(f"{name} needs a value. Add it, or remove the option.")
            value = rest.pop(0)
        options.append((ALIASES.get(name, name), value))

    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            add(name, value if equals else None)
            continue
        # Short switches can be joined, and the last letter may take a value, as in -iteA=1.
        for end, letter in enumerate(word[1:], start=2):
            if letter not in LONG:
                raise ValueError(f"-{letter} is not an option of `docker run`. Check its spelling.")
            attached = word[end:]
            if LONG[letter] not in SWITCHES or attached.startswith("="):
                add(LONG[letter], attached.removeprefix("=") or None)
                break
            add(LONG[letter], None)
    return options, rest


def parse_run(words: Sequence[str]) -> DockerRun:
    """Return the parts of the line. Raises ValueError, which shows no option's value, since that may be a token."""
    start = next((index for index, word in enumerate(words) if os.path.basename(word) in RUNTIMES), None)
    after = list(words[start + 1 :]) if start is not None else []
    if after[:1] == ["container"]:
        after = after[1:]
    if start is None or after[:1] != ["run"]:
        raise ValueError("expected `docker run` or `podman run`, then its options and the image")
    options, rest = parse_options(after[1:])
    if not rest:
        raise ValueError("the line names no image. Paste it whole, with the image after the options.")
    return DockerRun(words[start], "sudo" in words[:start], tuple(options), rest[0], tuple(rest[1:]))
