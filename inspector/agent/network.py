"""Links, addresses, routes and rules over netlink.

Only pyroute2's message classes are used: its socket layer would triple what each host must compile.
"""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

from pyroute2.netlink import NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, rtnl
from pyroute2.netlink.rtnl.fibmsg import fibmsg
from pyroute2.netlink.rtnl.ifaddrmsg import ifaddrmsg
from pyroute2.netlink.rtnl.rtmsg import rtmsg

from . import sysfs
from .link_message import IFF_RUNNING, IFF_UP, ifinfmsg
from .wire import Message

FAMILIES = {socket.AF_INET: 4, socket.AF_INET6: 6}
ANYWHERE = {4: "0.0.0.0", 6: "::"}
LOCAL_TABLE, UNICAST, LOOK_UP, NO_OPERATION, INVERTED, CLONED = 255, 1, 1, 3, 2, 0x200
UNMODELLED_SELECTORS = ("FRA_FWMARK", "FRA_L3MDEV", "FRA_UID_RANGE", "FRA_IP_PROTO", "FRA_DPORT_RANGE")


def dump(kind: int, message_class: Any, family: int = 0) -> Iterator[Any]:
    """Yield the decoded messages of a netlink dump."""
    request = message_class()
    request["family"] = family
    request["header"].update(type=kind, flags=NLM_F_REQUEST | NLM_F_DUMP)
    request.encode()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as link:
        link.settimeout(5)
        link.send(request.data)
        while True:
            data, offset = link.recv(1 << 16), 0
            while offset < len(data):
                length, reply = struct.unpack_from("IH", data, offset)
                if reply == NLMSG_DONE:
                    return
                if reply == NLMSG_ERROR:
                    code = -struct.unpack_from("i", data, offset + 16)[0]
                    raise OSError(code, os.strerror(code))
                message = message_class(data[offset : offset + length])
                message.decode()
                yield message
                offset += (length + 3) & ~3


def sysctl(interface: str, name: str) -> int:
    """Return an IPv4 setting as the kernel applies it: the larger of `all` and the interface's own."""
    return max(sysfs.number(f"/proc/sys/net/ipv4/conf/{scope}/{name}") or 0 for scope in ("all", interface))


def read_interfaces() -> dict[int, Message]:
    interfaces = {}
    for link in dump(rtnl.RTM_GETLINK, ifinfmsg):
        name, kind = link.get_attr("IFLA_IFNAME"), link.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND")
        vlan = link.get_nested("IFLA_LINKINFO", "IFLA_INFO_DATA", "IFLA_VLAN_ID") if kind == "vlan" else None
        interfaces[link["index"]] = {
            "name": name,
            "mac": link.get_attr("IFLA_ADDRESS"),
            "mtu": link.get_attr("IFLA_MTU"),
            "up": bool(link["flags"] & IFF_UP),
            "running": bool(link["flags"] & IFF_RUNNING),
            "kind": kind,
            "vlan": vlan,
            "addresses": [],
            "forwarding": bool(sysfs.number(f"/proc/sys/net/ipv4/conf/{name}/forwarding")),
            **{key: sysctl(name, key) for key in ("arp_ignore", "arp_filter", "rp_filter", "accept_local")},
        }
    for entry in dump(rtnl.RTM_GETADDR, ifaddrmsg):
        if entry["family"] in FAMILIES and entry["index"] in interfaces:
            address = entry.get_attr("IFA_LOCAL") or entry.get_attr("IFA_ADDRESS")
            interfaces[entry["index"]]["addresses"].append(f"{address}/{entry['prefixlen']}")
    return interfaces


def prefix(message: Any, attribute: str, length: str) -> str:
    return f"{message.get_attr(attribute) or ANYWHERE[FAMILIES[message['family']]]}/{message[length]}"


def dump_routes() -> Iterator[Any]:
    # pyroute2 turns a request for every family's routes into one for IPv4's.
    for family in FAMILIES:
        for route in dump(rtnl.RTM_GETROUTE, rtmsg, family):
            if route["family"] == family:
                yield route


def read_routes(names: dict[int, str]) -> Iterator[Message]:
    """Yield an entry for each next hop of each route. `names` has the interfaces by index."""
    for route in dump_routes():
        table = route.get_attr("RTA_TABLE") or route["table"]
        if table == LOCAL_TABLE or route["flags"] & CLONED:
            continue
        hops = [(hop["oif"], hop) for hop in route.get_attr("RTA_MULTIPATH") or []]
        for index, hop in hops or [(route.get_attr("RTA_OIF"), route)]:
            via = hop.get_attr("RTA_VIA")
            yield {
                "destination": prefix(route, "RTA_DST", "dst_len"),
                "interface": names.get(index) if route["type"] == UNICAST else None,
                "gateway": hop.get_attr("RTA_GATEWAY") or (via["addr"] if via else None),
                "metric": route.get_attr("RTA_PRIORITY") or 0,
                "table": table,
            }


def read_rules() -> Iterator[Message]:
    for rule in dump(rtnl.RTM_GETRULE, fibmsg):
        if rule["family"] not in FAMILIES or rule["action"] == NO_OPERATION:
            continue
        selective = any(rule.get_attr(name) for name in UNMODELLED_SELECTORS) or rule["tos"]
        suppress = rule.get_attr("FRA_SUPPRESS_PREFIXLEN")
        yield {
            "priority": rule.get_attr("FRA_PRIORITY") or 0,
            "source": prefix(rule, "FRA_SRC", "src_len"),
            "destination": prefix(rule, "FRA_DST", "dst_len"),
            "interface": rule.get_attr("FRA_OIFNAME"),
            "table": (rule.get_attr("FRA_TABLE") or rule["table"]) if rule["action"] == LOOK_UP else None,
            "selective": bool(selective or rule.get_attr("FRA_IIFNAME") not in (None, "lo")),
            "inverted": bool(rule["flags"] & INVERTED),
            "suppress_length": suppress if suppress is not None and suppress <= 128 else None,
        }


def read() -> Message:
    interfaces = read_interfaces()
    try:
        rules = list(read_rules())
    except OSError:  # a kernel without policy routing has no rules
        rules = []
    return {
        "type": "Network",
        "interfaces": list(interfaces.values()),
        "routes": list(read_routes({index: interface["name"] for index, interface in interfaces.items()})),
        "rules": rules,
    }
