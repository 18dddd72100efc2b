"""A rank's settings as NCCL reads them (misc/param.cc, v2.30.7-1)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from inspector.facts.snapshot import ConfFile, Host
from inspector.inputs.inventory import Variable

ROUTING, PREFIX_LENGTH = "NCCL_IB_SUBNET_AWARE_ROUTING", "NCCL_IB_SUBNET_PREFIX_LEN"
NUMBER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))")

Edits = Mapping[str, str | None]  # None gives a setting back its default
Differences = tuple[tuple[str, str | None], ...]


@cache
def read_number(text: str) -> int | None:
    """Return what C's strtoll with base 0 makes of a text, or None if the number is out of range.

    It stops at the first character that is no digit, and gives 0 for a text that starts with no number.
    """
    match = NUMBER.match(text[:100])
    if not match:
        return 0
    sign, hexadecimal, octal, decimal = match.groups()
    if hexadecimal:
        value = int(hexadecimal, 16)
    elif octal:
        value = int(octal, 8)
    else:
        value = int(decimal)
    if value >= 1 << 63:
        return None
    return -value if sign == "-" else value


@dataclass(frozen=True)
class Settings:
    variables: Mapping[str, Variable]

    @classmethod
    def read(cls, conf_files: Sequence[ConfFile], environment: Mapping[str, str]) -> "Settings":
        """Return a process's settings. Its environment wins over the files, and an earlier file over a later one."""
        variables: dict[str, Variable] = {}
        layers = [(file.path, file.values) for file in reversed(conf_files)]
        for origin, values in [*layers, ("the environment", environment)]:
            variables |= {name: Variable(value, origin) for name, value in values.items()}
        return cls(variables)

    @classmethod
    def of(cls, host: Host) -> "Settings":
        """Return a host's settings. The inventory wins over the environment, and that over the nccl.conf files."""
        on_host = cls.read(host.known.conf_files, host.known.environment).variables if host.known else {}
        return cls({**on_host, **host.env})

    def differences(self, edits: Edits) -> Differences:
        """Return the edits that change something, in a form that can be compared and hashed."""
        changed = []
        for name, value in edits.items():
            present = self.variables[name].value if name in self.variables else None
            if value != present:
                changed.append((name, value))
        return tuple(sorted(changed))

    def edited(self, edits: Edits) -> "Settings":
        kept = {name: variable for name, variable in self.variables.items() if name not in edits}
        return Settings(kept | {name: Variable(value, "the fix") for name, value in edits.items() if value is not None})

    def text(self, name: str, default: str = "") -> str:
        return self.variables[name].value if name in self.variables else default

    def number(self, name: str, default: int) -> int:
        """Return the number that NCCL reads, which is `default` for a value that is unset, empty or out of range."""
        variable = self.variables.get(name)
        value = read_number(variable.value) if variable and variable.value else None
        return default if value is None else value

    def describe(self, name: str) -> str:
        """Return the setting's value and origin, worded for a report."""
        variable = self.variables.get(name)
        return f"{name}={variable.value} (from {variable.origin})" if variable else f"{name} is not set"


def port_number(text: str) -> int | None:
    """Return the port after a device's name as C's atoi reads it, or None for any port."""
    if not text:
        return None
    digits = re.match(r"\s*[+-]?[0-9]{1,9}", text)
    number = int(digits[0]) if digits else 0
    return None if number == -1 else number


@dataclass(frozen=True)
class NameFilter:
    """A value of NCCL_IB_HCA or NCCL_SOCKET_IFNAME (misc/utils.cc, v2.30.7-1)."""

    entries: tuple[tuple[str, int | None], ...]  # each a name and a port; None is any port
    negated: bool  # by a leading ^
    exact: bool  # by a leading =; otherwise the names are prefixes

    @staticmethod
    @cache
    def parse(text: str) -> "NameFilter":
        negated = text.startswith("^")
        text = text.removeprefix("^")
        exact = text.startswith("=")
        entries = []
        for entry in text.removeprefix("=").split(","):
            name, _, after_name = entry.partition(":")
            if name:
                entries.append((name, port_number(after_name.partition(":")[0])))
        return NameFilter(tuple(entries), negated, exact)

    def _lists(self, name: str, port: int | None) -> bool:
        if not self.entries:  # an empty list matches everything
            return True
        for listed_name, listed_port in self.entries:
            name_matches = name == listed_name if self.exact else name.startswith(listed_name)
            if name_matches and (port is None or listed_port in (None, port)):
                return True
        return False

    def admits(self, name: str, port: int | None = None) -> bool:
        """Return whether NCCL may use that interface, or that port of a device."""
        return self._lists(name, port) != self.negated
