"""The kernel's choice of route, from a host's rules and tables."""

from functools import cache
from ipaddress import IPv4Address, IPv6Address

from inspector.snapshot.addresses import ip_network
from inspector.snapshot.facts import Network, Route, Rule

Ip = IPv4Address | IPv6Address
Prefix = tuple[int, int, int]  # the width of an address, the bits left out, and the value of the others
MAIN_TABLE = 254


@cache
def prefix(text: str) -> Prefix:
    parsed = ip_network(text)
    shift = parsed.max_prefixlen - parsed.prefixlen
    return parsed.max_prefixlen, shift, int(parsed.network_address) >> shift


def holds(block: Prefix, width: int, value: int) -> bool:
    return block[0] == width and value >> block[1] == block[2]


def look_up(host: Network, source: Ip, destination: Ip, interface: str | None = None) -> Route | None:
    """With `interface`, only routes that leave through it count, as for a socket bound to a device."""
    width, there = destination.max_prefixlen, int(destination)
    here = int(source) if source.version == destination.version else -1

    def applies(rule: Rule) -> bool:
        size, shift, start = prefix(rule.source)
        matches = here >> shift == start and rule.interface in (None, interface) and not rule.selective
        return size == width and (matches and holds(prefix(rule.destination), width, there)) != rule.inverted

    rules = sorted(filter(applies, host.rules), key=lambda rule: rule.priority)
    for table, floor in [(rule.table, rule.suppress_length) for rule in rules] or [(MAIN_TABLE, None)]:
        if table is None:
            return None
        routes = [
            route
            for route in host.routes
            if route.table == table
            and (interface is None or route.interface in (interface, None))
            and holds(prefix(route.destination), width, there)
        ]
        best = min(routes, key=lambda route: (prefix(route.destination)[1], route.metric), default=None)
        if best and (floor is None or ip_network(best.destination).prefixlen > floor):
            return best if best.interface else None
    return None
