"""A rank's settings as NCCL reads them (misc/param.cc, v2.30.7-1)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from inspector.inventory.model import Variable
from inspector.snapshot.facts import ConfFile, Host

ROUTING, PREFIX_LENGTH = "NCCL_IB_SUBNET_AWARE_ROUTING", "NCCL_IB_SUBNET_PREFIX_LEN"
NUMBER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))")

Edits = Mapping[str, str | None]  # None gives a setting back its default
Differences = tuple[tuple[str, str | None], ...]


@cache
def read_number(text: str) -> int | None:
    """C's strtoll with base 0: it stops at the first other character. None if the number is out of range."""
    match = NUMBER.match(text[:100])
    if not match:
        return 0
    sign, hexadecimal, octal, decimal = match.groups()
    value = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    return None if value >= 1 << 63 else -value if sign == "-" else value


@dataclass(frozen=True)
class Settings:
    variables: Mapping[str, Variable]

    @classmethod
    def read(cls, conf_files: Sequence[ConfFile], environment: Mapping[str, str]) -> "Settings":
        variables: dict[str, Variable] = {}
        layers = [(file.path, file.values) for file in reversed(conf_files)]
        for origin, values in [*layers, ("the environment", environment)]:
            variables |= {name: Variable(value, origin) for name, value in values.items()}
        return cls(variables)

    @classmethod
    def of(cls, host: Host) -> "Settings":
        """The inventory wins over the process environment, and that over the nccl.conf files."""
        own = cls.read(host.known.conf_files, host.known.environment).variables if host.known else {}
        return cls({**own, **host.env})

    def differences(self, edits: Edits) -> Differences:
        """The edits that change something, in a form that can be compared and hashed."""
        now = self.variables
        return tuple(sorted((n, value) for n, value in edits.items() if value != (now[n].value if n in now else None)))

    def edited(self, edits: Edits) -> "Settings":
        kept = {name: variable for name, variable in self.variables.items() if name not in edits}
        return Settings(kept | {name: Variable(value, "the fix") for name, value in edits.items() if value is not None})

    def text(self, name: str, default: str = "") -> str:
        return self.variables[name].value if name in self.variables else default

    def number(self, name: str, default: int) -> int:
        variable = self.variables.get(name)
        value = read_number(variable.value) if variable and variable.value else None
        return default if value is None else value

    def describe(self, name: str) -> str:
        variable = self.variables.get(name)
        return f"{name}={variable.value} (from {variable.origin})" if variable else f"{name} is not set"


@dataclass(frozen=True)
class NameFilter:
    """The syntax of NCCL_IB_HCA and NCCL_SOCKET_IFNAME (misc/utils.cc, v2.30.7-1)."""

    entries: tuple[tuple[str, int | None], ...]
    negated: bool
    exact: bool

    @staticmethod
    @cache
    def parse(text: str) -> "NameFilter":
        negated, text = text.startswith("^"), text.removeprefix("^")
        entries = []
        for entry in text.removeprefix("=").split(","):
            name, port, *_ = [*entry.split(":"), ""]
            digits = re.match(r"\s*[+-]?[0-9]{1,9}", port)
            number = int(digits[0]) if digits else 0
            if name:
                entries.append((name, number if port and number != -1 else None))
        return NameFilter(tuple(entries), negated, text.startswith("="))

    def admits(self, name: str, port: int | None = None) -> bool:
        listed = not self.entries or any(
            (name == wanted if self.exact else name.startswith(wanted)) and (port is None or number in (None, port))
            for wanted, number in self.entries
        )
        return listed != self.negated
