"""Reads the topology file as NCCL would. Its parser takes less than XML allows (graph/xml.cc, v2.30.7-1)."""

from __future__ import annotations

import os
import re
import stat
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .settings import printable
from .wire import Message

DEFAULT_PATH = "/var/run/nvidia-topologyd/virtualTopology.xml"
MOST_BYTES = 1 << 20
LONGEST_TEXT, MOST_ELEMENTS = 254, 255
# Blanks, line ends and comments may stand between tags. A tab may not, nor a comment with = in its first word.
BETWEEN_TAGS = re.compile(r"(?:[ \n\r]|<!--(?![^ >/\n\r]*=).*?-->)*", re.DOTALL)
# Only a blank may stand before an attribute, and only `>` or `/>` after the last.
ATTRIBUTE = re.compile(
    rf" ([^ >/\n\r=]{{0,{LONGEST_TEXT}}})(?:=(\"[^\"]{{0,{LONGEST_TEXT}}}\"|'[^']{{0,{LONGEST_TEXT}}}'))?"
)
NAME = re.compile(r"<(/?)([^ >/\n\r=]*)")
BUS_ID = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f]")
VERSION_1 = re.compile(r" *\+?0*1(?![0-9])")  # as strtol reads it
BRIDGE_CLASS = "0x0604"
# NCCL's own dumps have these, and they differ from host to host. The version is always 1, however written.
NOT_OF_THE_MACHINE = ("host_hash", "guid", "rank", "version")


class Malformed(Exception):
    """NCCL's init fails on this file."""


class Tag(NamedTuple):
    name: str
    attributes: dict[str, str]
    opens: bool
    closes: bool
    line: int


def tags(text: str) -> Iterator[Tag]:
    """Yield each tag, or raise Malformed where NCCL's parser stops."""
    position, line = 0, 1
    while True:
        gap = BETWEEN_TAGS.match(text, position)
        assert gap
        line += text.count("\n", position, gap.end())
        position = gap.end()
        if position == len(text):
            return
        start = NAME.match(text, position)
        if not start:
            found = (
                "a byte-order mark"
                if text.startswith(("\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"))
                else ascii(text[position])
            )
            raise Malformed(f"line {line} has {found} where a tag must start")
        if start[2].startswith("!--"):
            raise Malformed(f"the comment on line {line} is never closed, or has = before its first blank")
        if start[2].startswith("?"):
            raise Malformed(f"line {line} is an XML declaration, which NCCL does not take")
        position = start.end()
        attributes: dict[str, str] = {}
        while not start[1] and (attribute := ATTRIBUTE.match(text, position)):
            if attribute[2]:
                attributes.setdefault(attribute[1], attribute[2][1:-1])
            position = attribute.end()
        is_single = not start[1] and text.startswith("/>", position)
        if not is_single and not text.startswith(">", position):
            raise Malformed(f"the tag on line {line} does not end on that line, or has a value without quotes")
        position += 2 if is_single else 1
        yield Tag(start[2], attributes, opens=not start[1], closes=is_single or bool(start[1]), line=line)


def elements(text: str) -> list[tuple[int, Tag]]:
    """Return each element's opening tag with its depth, or raise Malformed."""
    found: list[tuple[int, Tag]] = []
    unclosed: list[Tag] = []
    for tag in tags(text):
        if tag.opens:
            found.append((len(unclosed), tag))
            unclosed.append(tag)
        if tag.closes and (not unclosed or unclosed.pop().name != tag.name):
            raise Malformed(f"line {tag.line} closes an element that is not the open one")
        if tag.opens and tag.name == "system" and not VERSION_1.match(tag.attributes.get("version", "")):
            raise Malformed(f'the system element on line {tag.line} lacks version="1"')
    if len(found) > MOST_ELEMENTS:
        raise Malformed(f"it has {len(found)} elements, and NCCL takes {MOST_ELEMENTS}")
    if unclosed:
        raise Malformed(f"the element that opens on line {unclosed[-1].line} is never closed")
    return found


def is_present(bus_id: str) -> bool:
    """Return whether the host has that PCI device. Where /sys shows none, every one is taken to be there."""
    return not os.path.isdir("/sys/bus/pci/devices") or os.path.exists(f"/sys/bus/pci/devices/{bus_id}")


def require_attributes(found: list[tuple[int, Tag]]) -> None:
    """Raise Malformed for an attribute that NCCL needs and cannot take from the host (graph/topo.cc, v2.30.7-1)."""
    above: list[Tag] = []
    for depth, tag in found:
        above[depth:] = [tag]
        if tag.name != "pci":
            continue
        if "busid" not in tag.attributes:
            raise Malformed(f"the pci element on line {tag.line} lacks busid")
        if not is_present(tag.attributes["busid"].lower()):
            continue  # NCCL drops the branches that lead to no device
        for parent in above[:-1]:
            is_made_up = parent.name == "pci" and not is_present(parent.attributes["busid"].lower())
            needed = "class" if is_made_up else "numaid" if parent.name == "cpu" else None
            if needed and needed not in parent.attributes:
                raise Malformed(f"the {parent.name} element on line {parent.line} lacks {needed}")


def placed_devices(found: list[tuple[int, Tag]]) -> list[str]:
    """Return the PCI addresses of the GPUs and NICs. Those of bridges are left out, since clouds make them up."""
    pci = [(depth, tag) for depth, tag in found if tag.name == "pci"]
    next_depths = [depth for depth, _ in pci[1:]] + [0]
    devices = []
    for (depth, tag), next_depth in zip(pci, next_depths):
        bus_id = tag.attributes.get("busid", "").lower()
        is_bridge = next_depth > depth or tag.attributes.get("class", "").startswith(BRIDGE_CLASS)
        if not is_bridge and BUS_ID.fullmatch(bus_id):
            devices.append(bus_id)
    return devices


def digest(found: list[tuple[int, Tag]]) -> str:
    """Return a checksum that is equal for files that describe the same machine."""
    content = [
        (depth, tag.name, sorted(item for item in tag.attributes.items() if item[0] not in NOT_OF_THE_MACHINE))
        for depth, tag in found
    ]
    return f"{zlib.crc32(ascii(content).encode()):08x}"


def judged(path: str) -> Message:
    """Return what the file holds, or why it cannot be used. Raise OSError if it cannot be opened."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # reading a pipe could block for ever
        return {"unread": "it is not a plain file"}
    with open(path, encoding="latin-1", newline="") as file:  # NCCL reads bytes
        text = file.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        return {"unread": f"it is larger than {MOST_BYTES >> 20} MiB"}
    try:
        found = elements(text)
        require_attributes(found)
    except Malformed as error:
        return {"malformed": str(error)}
    if not any(depth == 0 and tag.name == "system" for depth, tag in found):
        return {"unused": "it has no system element"}
    devices = placed_devices(found)
    absent = [bus_id for bus_id in devices if not is_present(bus_id)]
    return {"digest": digest(found), "devices": devices, "absent": absent}


def read(settings: Mapping[str, str]) -> Message | None:
    """Return the topology file of a job with these settings, or None if it names none and there is no default one."""
    path = settings.get("NCCL_TOPO_FILE", DEFAULT_PATH)
    try:
        return {"path": printable(path), **judged(path)}
    except OSError as error:
        if not settings.get("NCCL_TOPO_FILE"):
            return None
        return {"path": printable(path), "unused": error.strerror or type(error).__name__}
