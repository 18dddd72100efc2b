"""The builtins that change variables, arguments or the working directory."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from inspector.inputs.shell import files, output
from inspector.inputs.shell.conditions import Test, plain
from inspector.inputs.shell.scope import DEFAULT_IFS, Scope
from inspector.inputs.shell.state import Status, Variable, as_array
from inspector.inputs.shell.unknowns import computed, inherited, is_known

Builtin = Callable[[Scope, Sequence[str], str | None], Status]  # the last argument is the standard input
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
PASSED, FAILED = Status(True), Status(False)


def declare(scope: Scope, keyword: str, flags: str, name: str) -> None:
    """Give a variable the attributes of `export`, `local`, `declare` or the like. `flags` has their letters."""
    if keyword in ("local", "declare", "typeset") and "g" not in flags:
        scope.make_local(name)
    variables = scope.state.variables
    if name not in variables and keyword == "export":
        variables[name] = Variable(inherited(name))
    variable = variables.get(name, Variable(None))
    if keyword == "export" or "x" in flags:
        variable = replace(variable, exported="n" not in flags and "+" not in flags)
    if variable.value is None and ("a" in flags or "A" in flags):
        variable = replace(variable, value={})
    if keyword != "export" and "n" in flags and variable.value:
        variable = replace(variable, is_reference=True)
    variables[name] = replace(
        variable, associative=variable.associative or "A" in flags, integer=variable.integer or "i" in flags
    )


def unset(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    if "-f" in arguments:
        return PASSED
    for word in arguments:
        name, _, index = word.removesuffix("]").partition("[")
        if not is_known(name):
            scope.trace.doubts.append(f"{scope.place or 'the command'}: which variables `unset` removes is not known")
        elif index:
            value = scope.value(name)
            if isinstance(value, Mapping):
                key = scope.key(name, index)
                kept = {other: text for other, text in value.items() if other != key}
                scope.assign(name, computed(f"${name}") if key is None else kept)
        elif NAME.fullmatch(name):
            scope.state.variables[name] = Variable(None, place=scope.place)
    return PASSED


def set_(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    rest = list(arguments)
    while rest and rest[0].startswith(("-", "+")):
        flags = rest.pop(0)
        if flags == "--":
            scope.state.arguments = tuple(rest)
            return PASSED
        option = rest.pop(0) if "o" in flags and rest else ""
        if "a" in flags or option == "allexport":
            scope.state.exports_all = flags.startswith("-")
    if rest:
        scope.state.arguments = tuple(rest)
    return PASSED


def shift(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    count, given = scope.calculate(arguments[0]) if arguments else 1, scope.state.arguments
    if not isinstance(given, tuple):
        return Status()
    if count is None:
        scope.state.arguments = "unknown"
        return Status()
    if count > len(given):
        return FAILED
    scope.state.arguments = given[count:]
    return PASSED


def change_folder(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    """Follow `cd` as far as it stays among the script's neighbours, which are looked for from there."""
    paths = [word for word in arguments if not word.startswith("-")]
    if paths and is_known(paths[0]):
        scope.state.folder = files.written_path(paths[0], scope.state.folder)
    return PASSED


def read(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    """Follow `read`, which is exact for a here-string or a here-document that is known."""
    rest, flags, delimiter = list(arguments), "", "\n"
    while rest and rest[0].startswith("-"):
        flag = rest.pop(0)
        flags += flag
        if flag[-1] in "dpntuN" and rest:
            value = rest.pop(0)
            delimiter = value if flag[-1] == "d" else delimiter
    names = [name for name in rest if NAME.fullmatch(name)] or ["REPLY"]
    separators = scope.text("IFS")
    if separators is None:
        separators = DEFAULT_IFS
    takes_all = len(names) == 1 and "a" not in flags
    if stdin is None or re.search("[nNu]", flags) or not is_known(separators) or not (takes_all or is_known(stdin)):
        for name in names:
            scope.assign(name, computed(f"${name}"))
        return Status()
    line = stdin.partition(delimiter[0])[0] if delimiter else stdin
    if "r" not in flags:
        line = re.sub(r"\\(.)", r"\1", line.replace("\\\n", ""))
    blanks = "".join(character for character in separators if character.isspace())
    line = line.strip(blanks)
    fields = [line]
    if separators and not takes_all:
        padding = f"[{blanks}]*" if blanks else ""
        separator = f"{padding}[{re.escape(separators)}]{padding}"
        fields = re.split(separator, line, maxsplit=0 if "a" in flags else len(names) - 1)
    if "a" in flags:
        scope.assign(names[0], as_array(fields if fields[-1] else fields[:-1]))
    else:
        for position, name in enumerate(names):
            scope.assign(name, fields[position] if position < len(fields) else "")
    return Status()


def read_lines(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    name = arguments[-1] if arguments and NAME.fullmatch(arguments[-1]) else "MAPFILE"
    scope.assign(name, as_array([computed(f"${name}")]))
    return PASSED


def getopts(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    if scope.state.arguments in ("none", ()):
        scope.assign("OPTIND", "1")
        return Status(False, frozenset("#") if scope.state.arguments == "none" else frozenset())
    scope.state.forget([*filter(NAME.fullmatch, arguments[1:2]), "OPTARG", "OPTIND"])
    return Status()


def let(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    number = scope.calculate(",".join(arguments))
    return Status(None if number is None else number != 0)


def test(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    return Test([plain(word) for word in arguments], scope).status()


def printf(scope: Scope, arguments: Sequence[str], stdin: str | None) -> Status:
    if len(arguments) > 1 and arguments[0] == "-v" and NAME.fullmatch(arguments[1]):
        text = output.printf(arguments[2:])
        scope.assign(arguments[1], computed("$(...)") if text is None else text)
    else:
        text = output.printf(arguments)
        scope.state.print(computed("$(...)") if text is None else text)
    return PASSED


BUILTINS: dict[str, Builtin] = {
    "unset": unset,
    "set": set_,
    "shift": shift,
    "cd": change_folder,
    "read": read,
    "mapfile": read_lines,
    "readarray": read_lines,
    "getopts": getopts,
    "let": let,
    "test": test,
    "[": lambda scope, arguments, stdin: test(scope, arguments[:-1], stdin),
    "printf": printf,
    "false": lambda scope, arguments, stdin: FAILED,
}
# These start nothing and set no variable of the job, and a script counts on their success.
HARMLESS = (
    ":", "true", "trap", "wait", "sleep", "shopt", "umask", "ulimit", "alias", "pushd", "popd", "disown", "hash",
    "mkdir", "touch", "chmod", "cp", "mv", "ln", "rm",
)  # fmt: skip
