"""Reading and setting a shell's variables."""

import re
from collections.abc import Mapping
from dataclasses import replace

from inspector.inputs.references import MAX_VALUE
from inspector.inputs.shell import unknowns
from inspector.inputs.shell.arithmetic import Expression, Number, literal
from inspector.inputs.shell.state import State, Value, Variable, as_array, elements
from inspector.inputs.shell.trace import LimitError, Trace
from inspector.inputs.shell.unknowns import computed, inherited, is_known

# Every shell has these, so a default for one never applies. They differ from host to host.
ALWAYS_SET = (
    "HOME", "USER", "LOGNAME", "PATH", "HOSTNAME", "RANDOM", "SECONDS", "UID", "EUID", "PPID", "SHELL", "BASHPID",
    "BASH_VERSION", "BASH_REMATCH", "OSTYPE", "LINENO", "PIPESTATUS", "$", "!", "-",
)  # fmt: skip
DEFAULT_IFS = " \t\n"


class Scope:
    """The variables of one state. `script` is the path that `$0` stands for."""

    def __init__(self, state: State, trace: Trace, script: str, place: str) -> None:
        self.state, self.trace, self.script, self.place = state, trace, script, place
        self.empty: set[str] = set()  # the variables that were read, and had nothing in them

    def resolved(self, name: str) -> str:
        """Return the name of the variable that this one refers to, or else its own."""
        variable = self.state.variables.get(name)
        if variable and variable.is_reference and isinstance(variable.value, str):
            return variable.value
        return name

    def value(self, name: str) -> Value:
        """Return the value of a variable or of a special parameter, such as `1` or `#`."""
        if name in ("#", "@", "*") or (name.isdecimal() and name != "0"):
            return self._of_arguments(name)
        name = self.resolved(name)
        self.trace.expanded.add(name)
        if name in self.state.variables:
            value = self.state.variables[name].value
            if not value:
                self.empty.add(name)
            return value
        if name in ("0", "BASH_SOURCE"):
            return self.script
        if name == "PWD":
            return self.state.folder
        if name == "?" and self.state.status.passed:
            return "0"
        if name == "IFS":
            return DEFAULT_IFS
        return computed(f"${name}") if name in (*ALWAYS_SET, "?", *self.trace.taken_as_set) else inherited(name)

    def _of_arguments(self, name: str) -> Value:
        arguments = self.state.arguments
        if arguments == "unknown" or (arguments == "none" and "#" in self.trace.taken_as_set):
            return computed(f"${name}")
        if arguments == "none":
            return {} if name in ("@", "*") else inherited(name)
        if name in ("@", "*"):
            return as_array(arguments)
        counted = arguments if name == "#" else arguments[: int(name[:9]) - 1]
        if any(map(unknowns.may_be_several_words, counted)):
            return computed(f"${name}")
        if name == "#":
            return str(len(arguments))
        return as_array(("", *arguments)).get(name)

    def element(self, name: str, index: str) -> str | None:
        """Return `${name[index]}`, or None if there is no such element."""
        value, key = self.value(name), self.key(name, index)
        if value is None:
            return None
        if isinstance(value, str):
            if not is_known(value):
                return value
            return value if key == "0" else None
        if key is None:
            return computed(f"${name}")
        variable = self.state.variables.get(self.resolved(name))
        # An unknown element may stand for any number of them, as in hosts=($(scontrol show hostnames)).
        if not (variable and variable.associative) and not all(
            map(unknowns.has_known_words, elements(value)[: abs(int(key)) + 1])
        ):
            return computed(f"${name}")
        return value.get(key)

    def key(self, name: str, index: str) -> str | None:
        """Return the key that an index stands for, or None if that is not known."""
        variable = self.state.variables.get(self.resolved(name))
        if variable and variable.associative:
            return index if is_known(index) else None
        number = self.calculate(index)
        if number is not None and number < 0 and variable:
            number += len(elements(variable.value))
        return None if number is None else str(number)

    def text(self, name: str) -> str | None:
        """Return `$name`, which for an array is its first element, or None if it is unset."""
        value = self.value(name)
        if isinstance(value, Mapping):
            return self.element(name, "0")
        if value is not None and unknowns.is_one_mark(value, unknowns.COMPUTED):
            # The variable's name tells the user more than `$(...)` does.
            is_output = unknowns.as_written(value).startswith("$(")
            return computed(f"${name}") if is_output else value
        return value

    def assign(self, name: str, value: Value) -> None:
        name = self.resolved(name)
        length = sum(map(len, elements(value)))
        if length > MAX_VALUE:
            raise LimitError(f"{name} is longer than the limit of {MAX_VALUE >> 10} KiB, with its variables expanded.")
        before = self.state.variables.get(name, Variable(None))
        if before.integer and isinstance(value, str):
            number = self.calculate(value)
            value = computed(f"${name}") if number is None else str(number)
        exported = True if self.state.exports_all else before.exported
        self.state.variables[name] = replace(before, value=value, exported=exported, place=self.place)

    def assign_element(self, name: str, index: str, text: str) -> None:
        value, key = self.value(name), self.key(name, index)
        if key is None:
            self.assign(name, computed(f"${name}"))
        elif isinstance(value, Mapping):
            self.assign(name, {**value, key: text})
        else:
            self.assign(name, as_array(self.own_elements(name)) | {key: text})

    def own_elements(self, name: str) -> list[str]:
        """Return what `name+=(...)` adds to. An array is never inherited."""
        variable = self.state.variables.get(self.resolved(name))
        return elements(variable.value) if variable else []

    def make_local(self, name: str) -> None:
        if not self.state.hidden or name in self.state.hidden[-1]:
            return
        outer = self.state.variables.get(name)
        self.state.hidden = (*self.state.hidden[:-1], {**self.state.hidden[-1], name: outer})
        self.state.variables[name] = Variable(None, exported=outer.exported if outer else False)

    def number(self, name: str) -> Number:
        text = self.text(name)
        return literal(text) if text else 0

    def calculate(self, expression: str) -> Number:
        """Return the value of an arithmetic expression, in which `$NAME` has been expanded."""

        def assign(name: str, number: Number) -> None:
            self.assign(name, computed(f"${name}") if number is None else str(number))

        return Expression(re.sub(r"\\\n", "", expression), self.number, assign).value()
