"""A rank's settings as NCCL reads them (misc/param.cc, v2.30.7-1)."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from inspector.facts.snapshot import ConfFile, Host
from inspector.inputs.inventory import Variable
from inspector.model.nccl import releases
from inspector.model.nccl.releases import Release
from inspector.model.nccl.setting_names import FIRST_RELEASE

ROUTING, PREFIX_LENGTH = "NCCL_IB_SUBNET_AWARE_ROUTING", "NCCL_IB_SUBNET_PREFIX_LEN"
NUMBER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))")
MOST_INTERFACE_NAMES = 16  # MAX_IFS
MOST_PLANES, FUSED_PLANE_BIT = 12, 1 << 14  # ncclIbGetPlaneIndex in transport/net_ib/init.cc
# These keep their values where the library lacks the name: an upgrade would read routing's, and HPC-X's plugin reads
# the rest. The rules that use them test the release themselves.
NEVER_IGNORED = frozenset(
    {
        ROUTING,
        PREFIX_LENGTH,
        "NCCL_IB_MERGE_NICS",
        "NCCL_IB_ADDR_FAMILY",
        "NCCL_IB_ADDR_RANGE",
        "NCCL_IB_ROCE_VERSION_NUM",
    }
)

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
    release: Release = releases.ASSUMED  # of the library that reads them
    ignored: frozenset[str] = frozenset()  # set, but unknown to that library, so `text` and `number` give the default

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

    def read_by(self, release: Release, parameters: Collection[str]) -> "Settings":
        """Return the settings as a library of that release, with those names in it, takes them.

        It ignores the settings of later releases, unless it has the name, as a fork with a backport does.
        """
        too_new = (name for name in self.variables if FIRST_RELEASE.get(name, release) > release)
        ignored = frozenset(name for name in too_new if name not in parameters and name not in NEVER_IGNORED)
        return Settings(self.variables, release, ignored)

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
        given = {name: Variable(value, "the fix") for name, value in edits.items() if value is not None}
        return Settings(kept | given, self.release, self.ignored)

    def text(self, name: str, default: str = "") -> str:
        return self.variables[name].value if name in self.variables and name not in self.ignored else default

    def number(self, name: str, default: int) -> int:
        """Return the number that NCCL reads, which is `default` for a value that is unset, empty or out of range."""
        text = self.text(name)
        value = read_number(text) if text else None
        return default if value is None else value

    def name_list(self, name: str) -> str:
        """Return NCCL_ALGO or NCCL_PROTO, so written that an empty text allows everything.

        Before 2.24 an empty value allows nothing, as a list of no names does in every release.
        """
        is_empty = name in self.variables and not self.text(name)
        if is_empty and self.release < releases.PER_FUNCTION_LISTS_SINCE:
            return ","
        return self.text(name)

    def device_filter(self) -> "NameFilter":
        """Return what NCCL makes of NCCL_IB_HCA."""
        return NameFilter.parse(self.text("NCCL_IB_HCA"), self.release, releases.most_devices(self.release))

    def describe(self, name: str) -> str:
        """Return the setting's value and origin, worded for a report."""
        variable = self.variables.get(name)
        return f"{name}={variable.value} (from {variable.origin})" if variable else f"{name} is not set"


def field_number(text: str) -> int | None:
    """Return a field after a name as C's atoi reads it, or None for "any", which is an empty field or -1."""
    if not text:
        return None
    digits = re.match(r"\s*[+-]?[0-9]{1,9}", text)
    number = int(digits[0]) if digits else 0
    return None if number == -1 else number


class ListEntry(NamedTuple):
    """One NAME:PORT:RAIL:PLANE of a list. None stands for a field that is left open."""

    name: str
    port: int | None = None
    rail: int | None = None
    plane: int | None = None

    @classmethod
    def parse(cls, text: str, release: Release) -> "ListEntry":
        name, *fields = text.split(":")
        if fields and release < releases.RAIL_AND_PLANE_SINCE:
            return cls(name, field_number(fields[0] or "0"))
        return cls(name, *map(field_number, fields[:3]))


@dataclass(frozen=True)
class NameFilter:
    """A value of NCCL_IB_HCA or NCCL_SOCKET_IFNAME (misc/utils.cc, v2.30.7-1)."""

    entries: tuple[ListEntry, ...]
    negated: bool  # by a leading ^
    exact: bool  # by a leading =; otherwise the names are prefixes
    most: int  # how many entries NCCL reads, and how many matches it keeps

    @staticmethod
    @cache
    def parse(text: str, release: Release = releases.ASSUMED, most: int = MOST_INTERFACE_NAMES) -> "NameFilter":
        negated = text.startswith("^")
        text = text.removeprefix("^")
        exact = text.startswith("=")
        entries = (ListEntry.parse(entry, release) for entry in text.removeprefix("=").split(","))
        return NameFilter(tuple(entry for entry in entries if entry.name)[:most], negated, exact, most)

    def _lists(self, name: str, port: int | None) -> bool:
        if not self.entries:  # an empty list matches everything
            return True
        for entry in self.entries:
            name_matches = name == entry.name if self.exact else name.startswith(entry.name)
            if name_matches and (port is None or entry.port in (None, port)):
                return True
        return False

    def admits(self, name: str, port: int | None = None) -> bool:
        """Return whether NCCL may use that interface, or that port of a device."""
        return self._lists(name, port) != self.negated


def doubt_about_rails(devices: NameFilter, gpu_count: int) -> str | None:
    """Return why the rails and planes in NCCL_IB_HCA make the choice of devices unpredictable, or None.

    They say by which device a channel may leave a host, which with one GPU is always the one that it entered by
    (ncclTopoSearchCheckNet in graph/search.cc, v2.30.7-1).
    """
    planes = {entry.plane for entry in devices.entries if entry.plane is not None}
    if len(planes) > MOST_PLANES or any(plane & FUSED_PLANE_BIT for plane in planes):
        return "NCCL_IB_HCA names planes that NCCL may refuse"
    if gpu_count > 1 and (planes or any(entry.rail is not None for entry in devices.entries)):
        return "NCCL_IB_HCA assigns rails or planes"
    return None
