"""Replaces addresses so that any two share as long a prefix as before, and keep their order.

The order counts because, of two Gloo ranks, the one with the higher address connects. No key is involved: a bit is kept
only where it tells two addresses apart, and the others are blanked, so there is nothing to recover.
"""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Address
from itertools import chain, pairwise

from inspector.facts.addresses import Ip

KEPT_BITS = 8  # the last byte, so that .1 is still a gateway and a /31 still a pair
HEAD_BITS = {4: 8, 6: 16}  # by IP version: the leading bits, which are replaced as a whole
# Being in one of these is a symptom, so an address moves only within it.
KEPT_NETWORKS = (IPv4Network("169.254.0.0/16"), IPv4Network("172.17.0.0/16"))
LOOPBACK_HEAD, LINK_LOCAL = 127, 0xFE80 << 112
IPV4_MAPPED = 0xFFFF << 32
FIRST_INTERFACE_ID = 0xA0001  # of the link-local addresses that are given out


def head_of(ip: Ip) -> int:
    return int(ip) >> (ip.max_prefixlen - HEAD_BITS[ip.version])


def is_anonymous(ip: Ip) -> bool:
    """Return whether the address is the same at every site, as loopback and multicast are, and so needs no change."""
    if ip.is_multicast:
        return True
    if ip.version == 6:
        return head_of(ip) == 0 or int(ip) == LINK_LOCAL
    return head_of(ip) in (0, LOOPBACK_HEAD, 255)  # 255 starts a netmask


def replacement_heads(version: int, head: int) -> Iterable[int]:
    """Return the heads that may replace one: first ranges that the Internet does not route, and then any.

    An IPv4 address stays on its side of loopback, to keep the order.
    """
    if version == 6:
        return range(0x3FFF, 0xFC00)
    if head < LOOPBACK_HEAD:
        return chain(range(21, 127), range(1, 21))
    return chain(range(241, 255), range(128, 224))


class Addresses:
    """A consistent replacement for each IP address.

    An address that is not among the `known` keeps its prefixes too, but not its place in the order.
    """

    def __init__(self, known: Iterable[Ip], kept_networks: Sequence[IPv4Network] = ()) -> None:
        self._kept_networks = (*KEPT_NETWORKS, *kept_networks)
        # Whether the bit after a prefix is inverted, by IP version, number of bits after the prefix, and prefix.
        self._flips: dict[tuple[int, int, int], int] = {}
        self._heads: dict[tuple[int, int], int] = {}  # by IP version and old head
        self._interface_ids: dict[int, int] = {}  # by old link-local address
        ordered = sorted({ip for ip in known if not is_anonymous(ip)}, key=lambda ip: (ip.version, int(ip)))
        self._taken_heads: set[tuple[int, int]] = {(ip.version, head_of(ip)) for ip in ordered}
        # The first bit in which two neighbours differ decides their order, so it is never inverted.
        for first, second in pairwise(ordered):
            if first.version == second.version:
                bits_left = (int(first) ^ int(second)).bit_length()
                self._flips[first.version, bits_left, int(first) >> bits_left] = 0
        for ip in ordered:  # heads are given out in order
            self.of(ip)

    def _new_head(self, ip: Ip) -> int:
        version, head = ip.version, head_of(ip)
        if (version, head) not in self._heads:
            free = (new for new in replacement_heads(version, head) if (version, new) not in self._taken_heads)
            new_head = next(free, 1)
            self._taken_heads.add((version, new_head))
            self._heads[version, head] = new_head
        return self._heads[version, head]

    def of(self, ip: Ip) -> Ip:
        """Return the address's replacement."""
        value = int(ip)
        if isinstance(ip, IPv6Address) and ip.ipv4_mapped:
            return IPv6Address(IPV4_MAPPED | int(self.of(ip.ipv4_mapped)))
        if is_anonymous(ip):
            return ip
        if value >> 64 == LINK_LOCAL >> 64:  # the rest is a MAC or a GUID
            interface_id = self._interface_ids.setdefault(value, FIRST_INTERFACE_ID + len(self._interface_ids))
            return IPv6Address(LINK_LOCAL | interface_id)

        kept_network = next((network for network in self._kept_networks if ip in network), None)
        if kept_network:
            tail_bits = ip.max_prefixlen - kept_network.prefixlen
            head = value >> tail_bits
        else:
            tail_bits = ip.max_prefixlen - HEAD_BITS[ip.version]
            head = self._new_head(ip)
        new = (head << tail_bits) | (value % (1 << KEPT_BITS))
        for bits_left in range(tail_bits, KEPT_BITS, -1):
            bit = (value >> (bits_left - 1)) & 1
            # A blanked bit is 0, but the first two in a kept network are 1, or 172.17.0.2 would come out as itself.
            blank = 1 if kept_network and bits_left > tail_bits - 2 else 0
            flip = self._flips.setdefault((ip.version, bits_left, value >> bits_left), bit ^ blank)
            new |= (bit ^ flip) << (bits_left - 1)
        return type(ip)(new)

    def with_length(self, ip: Ip, length: int) -> Ip:
        """Return the replacement of an address that is written with a prefix length. A network stays a network."""
        host_bits = ip.max_prefixlen - length
        is_network = host_bits >= 0 and int(ip) % (1 << host_bits) == 0
        if not is_network:
            return self.of(ip)
        if length < HEAD_BITS[ip.version]:  # too wide to tell anything
            return ip
        return type(ip)((int(self.of(ip)) >> host_bits) << host_bits)
