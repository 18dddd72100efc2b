"""Settings in a shell script."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

from inspector.inputs.patch.edits import Edits, Replacement, indent_at, line_end, line_start, with_replacements

VALUE = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\$\{[^}\n]*\}|\$\([^()\n]*\)|[^\s;&|()"'\\`])*"""
OPTION = r"(?:-e|--env|-x)(?: +|=)"
ENGINE = re.compile(
    r"(?<![\w/.$-])(?:[\w./${}-]*/)?(?:vllm serve|sglang serve|trtllm-serve|torchrun|deepspeed(?= )|accelerate launch"
    r"|python[\d.]* (?:-u )?-m (?:vllm|sglang|torch\.distributed|dynamo))"
)
# A container that is given no GPU, and no variable that might hold one, is not the job's.
DOCKER_RUN = r"(?:docker|podman) run(?=(?:[^\n]|\\\n){0,4000}?(?:gpu|nvidia|\$))"
CONTINUES = ("\\", "&&", "||", "|")
SPEAKS = re.compile(r"\s*(#|(echo|printf|log|info|warn) )|(.*[\s(|;])?(grep|sed|awk|pkill|pgrep) ")
# What may stand before NAME=value where that sets a variable, and is no part of a sentence.
BEFORE_ASSIGNMENT = re.compile(r"""(^|[;&|({"']|\b(export|env|sudo|then|do|else)|-\w( \w+)?|\w=\S*|["']|-)\s*$""")


def is_code(text: str, offset: int) -> bool:
    """Return False inside a comment, or in a line that only prints."""
    before = text[line_start(text, offset) : offset]
    return not SPEAKS.match(before) and not re.search(r"\s#", before)


def removal(text: str, start: int, end: int) -> Replacement:
    """Return the removal of a setting, with its whole line if nothing else is on it."""
    first, last = line_start(text, start), line_end(text, end)
    before, after = text[first:start], text[end:last]
    if re.fullmatch(r"\s*(export\s+)?", before) and re.fullmatch(r"\s*(\\|;|#.*)?\s*", after):
        previous = text[line_start(text, max(first - 1, 0)) : first].strip()
        is_alone_in_block = previous.endswith(("then", "else", "do", "{"))
        return (first + len(indent_at(text, first)), end, ":") if is_alone_in_block else (first, last, "")
    if (keyword := re.search(r"export\s+$", before)) and re.match(r"\s*(;|&&|$)", after):
        return first + keyword.start(), end, ":"
    return start, end + len(after) - len(after.lstrip(" ")), ""


def changed(text: str, edits: Edits) -> str:
    """Return the text with new values wherever it gives these variables one."""
    for name, value in edits.items():
        plain = rf"(?P<option>{OPTION})?(?P<name>{re.escape(name)})=(?P<value>{VALUE})"
        quoted = rf"""(?P<before>{OPTION})?(?P<quote>["']){re.escape(name)}=(?P<inside>[^\s]*?)(?P=quote)"""
        replacements = []
        for found in re.finditer(rf"""(?<![\w$/{{-])(?:{quoted}|{plain})""", text):
            before = text[line_start(text, found.start()) : found.start()][-200:]
            is_setting = found["option"] or found["before"] or BEFORE_ASSIGNMENT.search(before)
            if not (is_setting and is_code(text, found.start())):
                continue
            if value is None:
                replacements.append(removal(text, *found.span()))
            elif found["quote"]:
                replacements.append((found.start("quote"), found.end(), shlex.quote(f"{name}={value}")))
            elif found["value"].strip("\"'") != value:
                replacements.append((*found.span("value"), shlex.quote(value)))
        text = with_replacements(text, replacements)
    return text


def after_each(text: str, program: str, option: str, values: Mapping[str, str]) -> str:
    """Return the text with an option for each variable after every use of the program."""
    words = [f"{option} {shlex.quote(f'{name}={value}')}" for name, value in values.items()]
    replacements = []
    for found in re.finditer(rf"(?<![\w-]){program}(?= )", text):
        if is_code(text, found.start()):
            rest = text[found.end() : line_end(text, found.end())]
            separator = f" \\\n{indent_at(text, found.start())}  " if rest.rstrip().endswith("\\") else " "
            replacements.append(
                (found.end(), found.end(), "".join(separator + word for word in words) + separator[:-1])
            )
    return with_replacements(text, replacements)


def before_line(text: str, number: int, edits: Edits) -> str:
    """Return the text with `export` and `unset` lines above the statement that this line is in."""
    lines = text.split("\n")
    position = min(number, len(lines)) - 1
    while position and lines[position - 1].rstrip().endswith(CONTINUES):
        position -= 1
    indent = indent_at(lines[position], 0)
    while position and re.match(r"\s*#(?!!|SBATCH)", lines[position - 1]):  # a comment stays with its command
        position -= 1
    new = [
        f"{indent}unset {name}" if value is None else f"{indent}export {name}={shlex.quote(value)}"
        for name, value in edits.items()
    ]
    return "\n".join([*lines[:position], *new, *lines[position:]])


def before_lines(text: str, numbers: Sequence[int], edits: Edits) -> str:
    """Return the same above each of several statements, such as those of the head and of the workers."""
    for number in reversed(numbers):
        text = before_line(text, number, edits)
    return text


def before_engine(text: str, edits: Edits) -> str:
    """Return the text with `env` in front of each engine, which works inside any quotes and wrappers."""
    removed = [f"-u {name}" for name, value in edits.items() if value is None]
    given = [f"{name}={shlex.quote(value)}" for name, value in edits.items() if value is not None]
    prefix = " ".join(["env", *removed, *given, ""])
    starts = [found.start() for found in ENGINE.finditer(text) if is_code(text, found.start())]
    return with_replacements(text, [(start, start, prefix) for start in starts])


def ways_to_add(edits: Edits, lines: Sequence[int]) -> Iterator[Callable[[str], str]]:
    """Yield the ways in which a script could pass these variables on, the most natural first."""
    values = {name: value for name, value in edits.items() if value is not None}
    if lines:
        yield lambda text: before_line(text, lines[0], edits)
        yield lambda text: before_lines(text, lines, edits)
    yield lambda text: after_each(text, DOCKER_RUN, "-e", values)
    yield lambda text: after_each(text, r"launch-cluster\.sh", "-e", values)
    yield lambda text: after_each(text, "mpirun", "-x", values)
    yield lambda text: before_engine(text, edits)
