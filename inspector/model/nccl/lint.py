"""Settings that do not do what their author meant. NCCL itself reports none of these."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from inspector.model.nccl.node import RING_BUILD_PARAMETERS, Node
from inspector.model.nccl.settings import PREFIX_LENGTH, ROUTING, read_number

# Read by plugins, frameworks and image builds, so libnccl is not expected to know them.
READ_BY_OTHERS = re.compile(
    r"NCCL_(VERSION|HOME|ROOT(_DIR)?|DIR|PATH|(INCLUDE|LIB)(_DIR|RARY)?|ASYNC_ERROR_HANDLING|BLOCKING_WAIT|DESYNC_DEBUG"
    r"|(OFI|MESH|UCX|SHARP|FASTRAK|GPUDIRECTTCPX|INSPECTOR|PLUGIN|TESTS?|GIB|SPCX|SHIMNET|TUNER_CONFIG)(_\w+)?)"
)
# The settings whose values are text. All others are numbers.
TEXTUAL = re.compile(
    r"NCCL_(ALGO|PROTO|NET|HOSTID|COMM_ID|DEBUG\w*|THREAD_THRESHOLDS|NO_CACHE|PARAM_\w+|WARN_ENABLE_DEBUG_INFO"
    r"|SET_THREAD_NAME|\w+_(FILE|PLUGIN|IFNAME|HCA|FAMILY|RANGE|ADDR|LEVEL|POLICY|MODE|MERGE|KERNEL))"
)
# A number that C's strtoll reads as a person does. A leading zero makes it octal.
PLAIN_NUMBER = re.compile(r"\s*[+-]?(0[xX][0-9a-fA-F]+|0*[0-7]|[1-9][0-9]{0,17})\s*")
YES, NO = ("true", "yes", "on", "y", "enable", "enabled"), ("false", "no", "off", "n", "disable", "disabled")
FEWEST_PARAMETERS = 20  # with fewer, the library's strings were not found and prove nothing
KNOWN_TO_OTHER_BUILDS = frozenset({ROUTING, PREFIX_LENGTH, *RING_BUILD_PARAMETERS})


@dataclass(frozen=True)
class Unknown:
    """A setting whose name the library does not know."""

    name: str
    meant: str | None  # the nearest name that the library knows

    @property
    def known_elsewhere(self) -> bool:
        """Return whether the name is right for a newer release or a patched build."""
        return self.name in KNOWN_TO_OTHER_BUILDS


@dataclass(frozen=True)
class Misread:
    """A setting whose value NCCL reads otherwise than a person does."""

    name: str
    read_as: str
    meant: str | None  # the value to write instead, if that is clear


def bare_name(name: str) -> str:
    """Return the name without the spaces and the `export` that a line of shell leaves in a nccl.conf."""
    return name.strip().removeprefix("export ")


@cache
def nearest_name(name: str, known: tuple[str, ...]) -> str | None:
    """Return the known name that `name` is a likely misspelling of, if any. Their common NCCL_ does not count."""
    by_stem = {parameter.removeprefix("NCCL_"): parameter for parameter in known}
    matches = get_close_matches(bare_name(name).removeprefix("NCCL_"), by_stem, n=1, cutoff=0.8)
    return by_stem[matches[0]] if matches else None


def unknown_settings(node: Node) -> Iterator[Unknown]:
    """Yield the NCCL_ settings that neither the host's library nor a known plugin or framework reads."""
    if len(node.parameters) < FEWEST_PARAMETERS:
        return
    for name in node.settings.variables:
        if not bare_name(name).startswith("NCCL_") or READ_BY_OTHERS.fullmatch(name) or name in node.parameters:
            continue
        if name in KNOWN_TO_OTHER_BUILDS:
            yield Unknown(name, None)
        else:
            yield Unknown(name, nearest_name(name, tuple(node.parameters)))


def unquoted(value: str) -> str:
    return value.strip().strip("'\"")


def misread_text(name: str, value: str) -> Misread | None:
    """Return how NCCL misreads the value of a textual setting, or None if it does not."""
    if value[0] in "'\"" or value != value.strip():
        return Misread(name, "text that includes the quotes or spaces", unquoted(value))
    if name.endswith("_FAMILY") and value not in ("AF_INET", "AF_INET6"):
        return Misread(name, "nothing: only AF_INET and AF_INET6 count", None)
    return None


def misread_number(name: str, value: str) -> Misread | None:
    """Return how NCCL misreads the value of a numeric setting, or None if it does not."""
    bare = unquoted(value)
    if PLAIN_NUMBER.fullmatch(value) or bare.lower() in NO:  # a word is read as 0, which is what these mean
        return None
    if bare.lower() in YES:
        meant = "1"
    elif bare.isdecimal():
        meant = bare.lstrip("0") or "0"
    elif bare[:1].isdecimal():  # as in 4M
        meant = None
    else:  # the setting may take words that are not listed here
        return None
    number = read_number(value)
    return Misread(name, "its default" if number is None else str(number), meant)


def misread_settings(node: Node) -> Iterator[Misread]:
    """Yield the settings that the host's library knows, and whose values it misreads."""
    for name, variable in node.settings.variables.items():
        if name not in node.parameters or not variable.value:
            continue
        check = misread_text if TEXTUAL.fullmatch(name) else misread_number
        if misread := check(name, variable.value):
            yield misread
