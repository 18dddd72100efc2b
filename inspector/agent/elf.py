"""The little that must be read from a shared library's file. A libnccl is 200 MB, nearly all of it GPU code."""

from __future__ import annotations

import mmap
import re
import struct

from .wire import Message

NAME = re.compile(rb"NCCL_[A-Z0-9_]+")
BANNER = re.compile(rb"NCCL version (\d+\.\d+\.\d+)[\w.-]*\+cuda(\d+\.\d+)")
MACHINES = {3: "i686", 21: "ppc64le", 40: "armv7l", 62: "x86_64", 183: "aarch64"}


def sections(image: mmap.mmap) -> dict[bytes, slice]:
    """Return where each section of a 64-bit little-endian ELF file lies, or nothing if it has no section headers."""
    if image[:6] != b"\x7fELF\x02\x01" or len(image) < 64:
        return {}
    (start,) = struct.unpack_from("<Q", image, 0x28)  # e_shoff
    size, count, names_index = struct.unpack_from("<HHH", image, 0x3A)  # e_shentsize, e_shnum, e_shstrndx
    if names_index >= count or size < 40 or start + count * size > len(image):
        return {}
    headers = [struct.unpack_from("<I20xQQ", image, start + index * size) for index in range(count)]
    _, offset, length = headers[names_index]
    names = image[offset : offset + length]
    return {names[name:].partition(b"\0")[0]: slice(offset, offset + length) for name, offset, length in headers}


def machine(image: mmap.mmap) -> str:
    if image[:4] != b"\x7fELF" or len(image) < 20:
        return "no machine"
    (number,) = struct.unpack_from("<H", image, 18)
    return MACHINES.get(number, f"machine {number}")


def digest(image: mmap.mmap) -> str:
    import hashlib  # loading OpenSSL would slow every probe

    return hashlib.sha256(image).hexdigest()


def describe(path: str, hashed: bool = False) -> Message:
    """Return what a build says of itself, without loading it. The parameters that it knows are strings in it."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        found = sections(image)
        strings = found.get(b".rodata", slice(0, len(image)))
        banner = BANNER.search(image, strings.start, strings.stop)
        note = found.get(b".note.gnu.build-id")
        return {
            "type": "Library",
            "path": path,
            "version": banner[1].decode() if banner else "",
            "cuda": banner[2].decode() if banner else None,
            "parameters": sorted({name.decode() for name in NAME.findall(image, strings.start, strings.stop)}),
            "build_id": image[note][16:].hex() if note else None,
            "sha256": digest(image) if hashed else None,
            "architecture": machine(image),
        }
