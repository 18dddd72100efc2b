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
    """The leading options under their long names, and the words after them. Raises ValueError."""
    options: list[Option] = []
    rest = list(words)

    def add(name: str, value: str | None) -> None:
        if name in SWITCHES:
            value = "false" if value and value.lower() in ("false", "f", "0") else "true"
        elif value is None and not rest:
            raise ValueError(f"{name} needs a value. Add it, or remove the option.")
        options.append((ALIASES.get(name, name), rest.pop(0) if value is None else value))

    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            add(name, value if equals else None)
            continue
        for at, letter in enumerate(word[1:], 2):
            if letter not in LONG:
                raise ValueError(f"-{letter} is not an option of `docker run`. Check its spelling.")
            if LONG[letter] not in SWITCHES or word[at:].startswith("="):
                add(LONG[letter], word[at:].removeprefix("=") or None)
                break
            add(LONG[letter], None)
    return options, rest


def parse_run(words: Sequence[str]) -> DockerRun:
    """Raises ValueError, with a message that shows no option's value, since that may be a token."""
    start = next((at for at, word in enumerate(words) if os.path.basename(word) in RUNTIMES), None)
    after = list(words[start + 1 :]) if start is not None else []
    after = after[1:] if after[:1] == ["container"] else after
    if start is None or after[:1] != ["run"]:
        raise ValueError("expected `docker run` or `podman run`, then its options and the image")
    options, rest = parse_options(after[1:])
    if not rest:
        raise ValueError("the line names no image. Paste it whole, with the image after the options.")
    return DockerRun(words[start], "sudo" in words[:start], tuple(options), rest[0], tuple(rest[1:]))
