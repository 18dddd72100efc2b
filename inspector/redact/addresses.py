"""Other addresses with the same relations: any two share as long a prefix as before, and keep their order.

The order counts because of two Gloo ranks the one with the higher address dials. No key is involved: a bit is kept only
where it tells two addresses apart, and the others are blanked, so there is nothing to recover.
"""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Network, IPv6Address
from itertools import pairwise

from inspector.fabric.routes import Ip

KEPT_BITS = 8  # the last byte, so that .1 is still a gateway and a /31 still a pair
HEAD_BITS = {4: 8, 6: 16}
# Being in one of these is a symptom, so addresses move only within it.
TELLING = (IPv4Network("169.254.0.0/16"), IPv4Network("172.17.0.0/16"))
LOOPBACK_HEAD, LINK_LOCAL = 127, 0xFE80 << 112


def is_anonymous(ip: Ip) -> bool:
    head = int(ip) >> ip.max_prefixlen - HEAD_BITS[ip.version]
    if ip.version == 6:
        return head == 0 or ip.is_multicast or int(ip) == LINK_LOCAL
    return head in (0, LOOPBACK_HEAD, 255) or ip.is_multicast  # 255 starts a netmask


def spare_heads(version: int, head: int) -> Iterator[int]:
    """Ranges that the Internet does not route, and then any. An IPv4 address stays on its side of loopback."""
    if version == 6:
        yield from range(0x3FFF, 0xFC00)
    else:
        yield from (*range(21, 127), *range(1, 21)) if head < LOOPBACK_HEAD else (*range(241, 255), *range(128, 224))


class Addresses:
    def __init__(self, known: Iterable[Ip], telling: Sequence[IPv4Network] = ()) -> None:
        """An address that is not among the `known` keeps its prefixes too, but not its place in the order."""
        self._telling = (*TELLING, *telling)
        self._flips: dict[tuple[int, int, int], int] = {}  # by version, bits below and the bits above
        self._heads: dict[tuple[int, int], int] = {}
        self._local: dict[int, int] = {}
        ordered = sorted({ip for ip in known if not is_anonymous(ip)}, key=lambda ip: (ip.version, int(ip)))
        self._taken: set[tuple[int, int]] = {
            (ip.version, int(ip) >> ip.max_prefixlen - HEAD_BITS[ip.version]) for ip in ordered
        }
        for first, second in pairwise(ordered):
            if first.version == second.version:
                below = (int(first) ^ int(second)).bit_length()
                self._flips[first.version, below, int(first) >> below] = 0
        for ip in ordered:
            self.of(ip)

    def _head(self, version: int, head: int) -> int:
        if (version, head) not in self._heads:
            new = next((one for one in spare_heads(version, head) if (version, one) not in self._taken), 1)
            self._taken.add((version, new))
            self._heads[version, head] = new
        return self._heads[version, head]

    def of(self, ip: Ip) -> Ip:
        value = int(ip)
        if isinstance(ip, IPv6Address) and ip.ipv4_mapped:
            return IPv6Address(0xFFFF << 32 | int(self.of(ip.ipv4_mapped)))
        if is_anonymous(ip):
            return ip
        if value >> 64 == LINK_LOCAL >> 64:  # the rest is a MAC or a GUID
            return IPv6Address(LINK_LOCAL | self._local.setdefault(value, 0xA0001 + len(self._local)))
        home = next((network for network in self._telling if ip in network), None)
        rest = ip.max_prefixlen - (home.prefixlen if home else HEAD_BITS[ip.version])
        new = (value >> rest if home else self._head(ip.version, value >> rest)) << rest | value % (1 << KEPT_BITS)
        for below in range(rest, KEPT_BITS, -1):
            bit = value >> below - 1 & 1
            blank = bool(home) and below > rest - 2  # so that 172.17.0.2 does not come out as itself
            new |= (bit ^ self._flips.setdefault((ip.version, below, value >> below), bit ^ blank)) << below - 1
        return type(ip)(new)

    def with_length(self, ip: Ip, length: int) -> Ip:
        """A network stays a network."""
        spare = ip.max_prefixlen - length
        if spare < 0 or int(ip) % (1 << spare):
            return self.of(ip)
        return ip if length < HEAD_BITS[ip.version] else type(ip)(int(self.of(ip)) >> spare << spare)
