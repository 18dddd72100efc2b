"""Settings that do not do what their author meant. NCCL itself reports none of these."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from inspector.model.nccl import plugins
from inspector.model.nccl.node import RING_BUILD_PARAMETERS, Node
from inspector.model.nccl.releases import Release
from inspector.model.nccl.setting_names import FIRST_RELEASE, READ_BY_OTHERS
from inspector.model.nccl.settings import PREFIX_LENGTH, ROUTING, read_number

# The settings whose values are text. All others are numbers.
TEXTUAL = re.compile(
    r"NCCL_(ALGO|PROTO|NET|HOSTID|COMM_ID|DEBUG\w*|THREAD_THRESHOLDS|NO_CACHE|PARAM_\w+|WARN_ENABLE_DEBUG_INFO"
    r"|SET_THREAD_NAME|PROXY_CPUSET|\w+_(FILE|PLUGIN|IFNAME|HCA|FAMILY|RANGE|ADDR|LEVEL|POLICY|MODE|MERGE|KERNEL))"
)
# A number that C's strtoll reads as a person does. A leading zero makes it octal.
PLAIN_NUMBER = re.compile(r"\s*[+-]?(0[xX][0-9a-fA-F]+|0*[0-7]|[1-9][0-9]{0,17})\s*")
YES, NO = ("true", "yes", "on", "y", "enable", "enabled"), ("false", "no", "off", "n", "disable", "disabled")
FEWEST_PARAMETERS = 20  # with fewer, the library's strings were not found and prove nothing
KNOWN_TO_OTHER_BUILDS = frozenset({ROUTING, PREFIX_LENGTH, *RING_BUILD_PARAMETERS})
SHORTEST_WORD_WITH_TYPO = 5  # in a shorter one, another letter makes another word: PXN and PXB, NVB and NVL
# One of these in place of another is a choice, and no slip of the fingers.
WORDS_OF_SETTINGS = frozenset(word for name in FIRST_RELEASE for word in name.split("_"))


@dataclass(frozen=True)
class Unknown:
    """A setting whose name the library does not know."""

    name: str
    meant: str | None  # the setting that it is a misspelling of
    since: Release | None = None  # the first release that reads it, if any does

    @property
    def known_elsewhere(self) -> bool:
        """Return whether the name is right for subnet-aware routing or a ring build, whose lack stops a job."""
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


def swaps_two_letters(written: str, word: str) -> bool:
    """Return whether `written` is `word` with two neighbouring letters exchanged."""
    return any(written == word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1))


def differs_by_one_letter(written: str, word: str) -> bool:
    """Return whether `written` is `word` with one letter added, dropped or replaced."""
    if len(written) == len(word):
        return sum(first != second for first, second in zip(written, word, strict=True)) == 1
    shorter, longer = sorted((written, word), key=len)
    return any(longer[:at] + longer[at + 1 :] == shorter for at in range(len(longer)))


def is_typo(written: str, word: str) -> bool:
    """Return whether a word of a name can only be a slip for `word`."""
    if written in (f"{word}S", f"{word}D", word.removesuffix("S")):  # HCAS, DISABLED, NTHREAD
        return True
    if written in WORDS_OF_SETTINGS or re.findall("[0-9]+", written) != re.findall("[0-9]+", word):
        return False
    return swaps_two_letters(written, word) or (
        len(word) >= SHORTEST_WORD_WITH_TYPO and differs_by_one_letter(written, word)
    )


def is_misspelling(name: str, setting: str) -> bool:
    """Return whether the name has the setting's words: run together, in another order, or with a slip in one.

    Mere likeness is not enough. A word more, less or other makes a setting with another effect, as
    NCCL_IBEXT_DISABLE is beside NCCL_IB_DISABLE, and NCCL_TIMEOUT beside NCCL_IB_TIMEOUT.
    """
    written, words = name.split("_"), setting.split("_")
    if "".join(written) == "".join(words) or sorted(written) == sorted(words):
        return True
    if len(written) != len(words):
        return False
    unlike = [pair for pair in zip(written, words, strict=True) if pair[0] != pair[1]]
    return len(unlike) == 1 and is_typo(*unlike[0])


@cache
def meant_name(name: str, parameters: tuple[str, ...]) -> str | None:
    """Return the one setting, of this library or of any release, that `name` is a misspelling of, or None."""
    settings = {*parameters, *FIRST_RELEASE}
    spelt = bare_name(name).upper()
    if spelt in settings:
        return spelt
    if READ_BY_OTHERS.fullmatch(spelt):
        return None
    matches = [setting for setting in settings if is_misspelling(spelt, setting)]
    return matches[0] if len(matches) == 1 else None


def unknown_settings(node: Node) -> Iterator[Unknown]:
    """Yield the NCCL_ settings that neither the host's library nor a known plugin or framework reads."""
    if len(node.parameters) < FEWEST_PARAMETERS:
        return
    of_plugins = {name for plugin in plugins.loadable(node.host, node.settings) for name in plugin.parameters}
    for name in node.settings.variables:
        if not bare_name(name).startswith("NCCL_") or name in node.parameters or name in of_plugins:
            continue
        if name in FIRST_RELEASE or name in KNOWN_TO_OTHER_BUILDS:
            yield Unknown(name, None, FIRST_RELEASE.get(name))
        elif not READ_BY_OTHERS.fullmatch(name):
            yield Unknown(name, meant_name(name, tuple(node.parameters)))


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
