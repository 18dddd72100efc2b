"""The kernel's choice of route, from a host's rules and tables."""

from functools import cache

from inspector.facts.addresses import Ip, ip_network
from inspector.facts.snapshot import Network, Route, Rule

# A network as integers, which compare faster than `ipaddress` objects: the width of an address in bits, the number of
# host bits, and the value of the network bits.
Prefix = tuple[int, int, int]
MAIN_TABLE = 254


@cache
def prefix(text: str) -> Prefix:
    parsed = ip_network(text)
    shift = parsed.max_prefixlen - parsed.prefixlen
    return parsed.max_prefixlen, shift, int(parsed.network_address) >> shift


def holds(network: Prefix, width: int, value: int) -> bool:
    """Return whether a network holds the address that is `width` bits wide and has that value."""
    network_width, shift, network_bits = network
    return network_width == width and value >> shift == network_bits


def preference(route: Route) -> tuple[int, int]:
    """Return a key that sorts the longest prefix first, and then the lowest metric."""
    _, host_bits, _ = prefix(route.destination)
    return host_bits, route.metric


def look_up(network: Network, source: Ip, destination: Ip, interface: str | None = None) -> Route | None:
    """Return the route that the kernel takes, or None if it has none or rejects the packet.

    With `interface`, only routes that leave through it count, as for a socket bound to a device.
    """
    width, destination_value = destination.max_prefixlen, int(destination)
    source_value = int(source) if source.version == destination.version else -1  # which no network holds

    def applies(rule: Rule) -> bool:
        rule_width, shift, network_bits = prefix(rule.source)
        if rule_width != width:  # each address family has its own rules
            return False
        matches = (
            source_value >> shift == network_bits
            and rule.interface in (None, interface)
            and not rule.selective
            and holds(prefix(rule.destination), width, destination_value)
        )
        return matches != rule.inverted

    rules = sorted(filter(applies, network.rules), key=lambda rule: rule.priority)
    lookups = [(rule.table, rule.suppress_length) for rule in rules] or [(MAIN_TABLE, None)]
    for table, suppress_length in lookups:
        if table is None:  # the rule rejects
            return None
        routes = [
            route
            for route in network.routes
            if route.table == table
            and (interface is None or route.interface in (interface, None))
            and holds(prefix(route.destination), width, destination_value)
        ]
        if not routes:
            continue
        best = min(routes, key=preference)
        if suppress_length is None or ip_network(best.destination).prefixlen > suppress_length:
            return best if best.interface else None
    return None
