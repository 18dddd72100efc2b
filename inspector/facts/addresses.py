"""Cached versions of the `ipaddress` functions.

A large cluster has many addresses, and every stage asks for them again, so each is parsed once, in C where possible.
"""

import ipaddress
import socket
from functools import cache
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network

Ip = IPv4Address | IPv6Address
DEFAULT_BRIDGES = ("127.0.0.0/8", "172.17.0.0/16", "10.88.0.0/16", "10.0.2.0/24")  # Docker, podman, rootless


@cache
def ip_address(text: str) -> IPv4Address | IPv6Address:
    try:
        if ":" in text:
            return IPv6Address(socket.inet_pton(socket.AF_INET6, text))
        return IPv4Address(socket.inet_pton(socket.AF_INET, text))
    except (OSError, ValueError):  # it has a %scope, or is invalid, and ipaddress gives the better message
        return ipaddress.ip_address(text)


@cache
def ip_interface(text: str) -> IPv4Interface | IPv6Interface:
    address, _, length = text.partition("/")
    if "%" in text or not (length.isascii() and length.isdecimal()):
        return ipaddress.ip_interface(text)
    value_and_length = int(ip_address(address)), int(length)
    if ":" in text:
        return IPv6Interface(value_and_length)
    return IPv4Interface(value_and_length)


@cache
def ip_network(text: str) -> IPv4Network | IPv6Network:
    """Return the network of an address with a prefix length. Unlike in `ipaddress`, host bits may be set."""
    return ip_interface(text).network
