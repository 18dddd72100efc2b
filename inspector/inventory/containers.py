"""`container:` in hosts.yaml: which one, with which flags, and the settings that those flags give."""

import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import takewhile

from inspector.agent.settings import SECRET, is_relevant
from inspector.inventory import commands, compose, docker
from inspector.inventory.docker import Option
from inspector.inventory.model import Container, Variable
from inspector.inventory.node import TRUTH, Node
from inspector.inventory.variables import NAME

SOURCES = ("name", "image", "run", "compose")
KEYS = (*SOURCES, "service", "runtime", "sudo", "args")
# These name, keep, publish or watch the job's own container, or would make the runtime write, pull or delete.
NOT_COPIED = re.compile(
    r"--(name|detach.*|rm|rmi|replace|restart|tty|interactive|attach|publish.*|expose|entrypoint|pull|quiet|help"
    r"|.*(cid|pid)file|health.*|no-healthcheck|log-.*|label.*|ip6?|mac-address|network-alias|sig-proxy|stop-.*"
    r"|secret|creds|authfile|pod|annotation)"
)
# The runtime itself, or the search for Python, needs these. The others travel on standard input.
FOR_THE_RUNTIME = re.compile(r"NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES|DISABLE_REQUIRE)|PATH|HOME|PYTHONHOME")
UNEXPANDED = re.compile(r"\$[\w({]|`")


def merged(common: Mapping[str, Node], node: Node) -> dict[str, Node]:
    if isinstance(node.value, str):
        if node.absent or node.value.lower() == "none" or TRUTH.get(node.value.lower()) is False:
            return {}
        raise node.error("say what kind it is: 'container: {name: NAME}' for a running one, or '{image: NAME}'.")
    own = {key: item for key, item in node.fields(KEYS).items() if not item.absent}
    # A host's name replaces a common image, and the other way round.
    replaced = SOURCES if own.keys() & SOURCES else ()
    return {key: item for key, item in common.items() if key not in replaced} | own


def _operand(node: Node) -> str:
    if re.search(r"^-|\s", node.word()):
        raise node.error(f"{node.label} cannot start with '-' or hold spaces. Options belong in container.args.")
    return node.text()


def _arguments(node: Node) -> list[Option]:
    with node.blamed():
        options, rest = docker.parse_options(node.words())
    if rest:
        raise node.error(f"{node.label} takes only options. Put a whole `docker run` line in container.run.")
    return options


def _sorted_out(options: Iterable[Option], node: Node) -> tuple[list[Option], dict[str, Variable]]:
    """The flags that an inspection may copy, and the variables among them. Tokens are dropped."""
    flags, env = [], {}
    for name, value in options:
        variable, equals, text = value.partition("=")
        if NOT_COPIED.fullmatch(name) or "volume-opt" in value or (name == "--env" and SECRET.search(variable.upper())):
            continue
        if name == "--env" and is_relevant(variable) and not NAME.fullmatch(variable):
            raise node.error(
                f"{node.label}: Docker takes {variable!r} for the variable's name, so it has no effect. "
                "Write NAME=VALUE, with no 'export' and no spaces."
            )
        if name == "--env" and text in (f"${variable}", f"${{{variable}}}"):
            value, equals = variable, ""  # the runtime takes it from the host's environment, as a shell would
        matters = name != "--env" or is_relevant(variable) or FOR_THE_RUNTIME.fullmatch(variable)
        if UNEXPANDED.search(value) and name not in ("--volume", "--mount", "--env-file"):
            if matters and name != "--user":
                subject = variable if name == "--env" else name
                raise node.error(f"{node.label}: {subject} uses a shell variable or command. Write its value out.")
        elif name == "--env" and equals and not FOR_THE_RUNTIME.fullmatch(variable):
            env[variable] = Variable(text, f"{node.path.name}:{node.line}")
        else:
            flags.append((name, value))
    return flags, env


def resolve(fields: Mapping[str, Node], node: Node) -> tuple[Container, dict[str, Variable]]:
    """The container, and the settings that its flags give."""
    if len(fields.keys() & SOURCES) != 1:
        raise node.error("container needs exactly one of 'name' (a running one), 'image', 'run' and 'compose'.")
    name, image, runtime = (_operand(fields[key]) if key in fields else None for key in ("name", "image", "runtime"))
    sudo, given, place = False, [], node
    words: tuple[str, ...] = ()
    if line := fields.get("run"):
        with line.blamed():
            run = docker.parse_run(written := line.words())
        image, runtime, sudo = run.image, runtime or run.runtime, run.sudo
        before = dict(
            word.split("=", 1) for word in takewhile(lambda word: word != run.runtime, written) if "=" in word
        )
        options = (
            ("--env", f"{value}={before[value]}") if flag == "--env" and value in before else (flag, value)
            for flag, value in run.options
        )
        given.append(_sorted_out(options, line))
        words, place = (*(value for flag, value in run.options if flag == "--entrypoint"), *run.command), line
    if file := fields.get("compose"):
        service = compose.read(file, fields.get("service"))
        image, words, place = service.image, service.command, file
        given += [_sorted_out([option], at) for option, at in service.options]
    if image is not None and (UNEXPANDED.search(image) or re.search(r"^-|\s|^$", image)):
        raise node.error("the container's image is not a plain name. Write it out, with no shell variable.")
    if "args" in fields:
        given.append(_sorted_out(_arguments(fields["args"]), fields["args"]))
    if choice := fields.get("sudo"):
        sudo = choice.truth()
    with place.blamed():
        command = commands.read(words)
    flags = tuple(option for own, _ in given for option in own)
    env = {key: variable for _, variables in given for key, variable in variables.items()}
    env |= {
        key: Variable(value, f"the command in {place.path.name}:{place.line}") for key, value in command.env.items()
    }
    # An export extends what the flags gave, so the shell must have that first.
    names = {one.removeprefix("export ").partition("=")[0] for one in command.exports}
    extended = [f"export {key}={shlex.quote(env.pop(key).value)}" for key in list(env) if key in names]
    container = Container(
        name, image, runtime, flags, sudo, (*extended, *command.exports), tuple(command.scripts), "image" in fields
    )
    return container, env
