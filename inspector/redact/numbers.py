"""Finds addresses, GIDs, MACs, GUIDs and UUIDs in text, however the kernel, NCCL or a launcher prints them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from itertools import accumulate

from inspector.fabric.routes import Ip
from inspector.redact.addresses import Addresses
from inspector.snapshot.addresses import ip_address

H = "[0-9a-f]"
NUMBER = re.compile(
    rf"(?<![\w:])(?P<guid>(?:{H}{{4}}:){{3}}{H}{{4}})(?!\w|:[\w:])"
    rf"|(?<![0-9a-z])(?P<mac>(?:{H}{{2}}:){{5,19}}{H}{{2}})(?![0-9a-z])"
    # In the names that udev makes from them, and in NCCL's topology.
    rf"|(?P<lead>\b(?:enx|wlx|ibx|rocex)|guid[\s=:\"]{{1,3}}(?:0x)?)(?P<bare>{H}{{12,16}})(?!{H})"
    rf"|(?P<kind>GPU|MIG)-(?P<uuid>{H}{{8}}(?:-{H}{{4,12}}){{0,4}})"
    rf"|(?P<before>GID \d{{1,4}} \()(?P<high>{H}{{1,16}})/(?P<low>{H}{{1,16}})"
    r"|(?P<print>SHA256:[\w+/]{43})(?![\w+/])"
    # NCCL leaves out the space in `localGid` and `remoteGids`.
    rf"|(?:(?:(?<![0-9a-z])|(?<=Gid)|(?<=Gids))(?P<six>(?:[23f]{H}{{3}}|0000)?(?::{H}{{0,4}}){{2,7}})(?![0-9a-z]|\.\d)"
    r"|(?<!\d)(?<!\d\.)(?<!\.so\.)(?<!\bv)(?P<four>\d{1,3}(?:\.\d{1,3}){3})(?!\d|\.dist-info))"
    r"(?:/(?P<length>\d{1,3})(?![\d.]\d|\d))?",
    re.IGNORECASE | re.ASCII,
)


def parsed(found: re.Match[str]) -> tuple[Ip, str] | None:
    """The address in a match, and what follows it there."""
    if found["high"]:  # each half is a little-endian number
        return IPv6Address(b"".join(int(found[half], 16).to_bytes(8, "little") for half in ("high", "low"))), ""
    text = found["six"] or found["four"] or ""
    for end in (len(text), max(0, text.rfind(":"))):  # a port or a colon may follow
        try:
            return ip_address(text[:end]), found[0][end:]
        except ValueError:
            continue
    return None


def addresses_in(text: str) -> Iterator[Ip]:
    for found in NUMBER.finditer(text):
        if address := parsed(found):
            yield getattr(address[0], "ipv4_mapped", None) or address[0]


class Numbers:
    def __init__(self, texts: Iterable[str], telling: Sequence[IPv4Network] = ()) -> None:
        self._addresses = Addresses((ip for text in texts for ip in addresses_in(text)), telling)
        self._serials: dict[str, int] = {}

    def _serial(self, digits: str) -> int:
        """Zero means that there is none."""
        key = digits.lower().lstrip("0")
        return self._serials.setdefault(key, len(self._serials) + 1) if key else 0

    def _renumbered(self, text: str) -> str:
        digits = text.replace(":", "")
        serial = self._serial(digits)
        new = iter(f"{0xAA * bool(serial):02x}{serial:0{len(digits) - 2}x}")
        return "".join(":" if letter == ":" else next(new) for letter in text)

    def _replaced(self, found: re.Match[str]) -> str:
        if text := found["guid"] or found["mac"] or found["bare"]:
            return (found["lead"] or "") + self._renumbered(text)
        if found["uuid"]:  # CUDA_VISIBLE_DEVICES may have only its start
            groups = found["uuid"].split("-")
            new = (
                f"{self._serial(f'u{start}'):0{len(one)}x}"
                for start, one in zip(accumulate(groups), groups, strict=True)
            )
            return "-".join([found["kind"], *new])
        if found["print"]:
            return f"SHA256:key-{self._serial(found['print'])}"
        if not (address := parsed(found)):
            return found[0]
        ip, rest = address
        new_ip = self._addresses.with_length(ip, int(found["length"])) if rest[:1] == "/" else self._addresses.of(ip)
        if found["high"]:
            high, low = (int.from_bytes(new_ip.packed[at : at + 8], "little") for at in (0, 8))
            return f"{found['before']}{high:X}/{low:X}"
        mapped: IPv4Address | None = getattr(new_ip, "ipv4_mapped", None)
        return found[0] if new_ip == ip else (f"::ffff:{mapped}" if mapped else str(new_ip)) + rest

    def replace(self, text: str) -> str:
        return NUMBER.sub(self._replaced, text)
