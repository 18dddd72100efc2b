"""The attributes of a link that the probe reads, from <linux/if_link.h>.

pyroute2's own class knows all of them, and importing it would be a quarter of a host's work.
"""

from __future__ import annotations

from pyroute2.netlink import nla, nlmsg

IFF_UP, IFF_RUNNING = 0x1, 0x40


class ifinfmsg(nlmsg):  # type: ignore[misc]
    fields = (("family", "B"), ("__align", "x"), ("ifi_type", "H"), ("index", "i"), ("flags", "I"), ("change", "I"))
    nla_map = (
        (1, "IFLA_ADDRESS", "l2addr"),
        (3, "IFLA_IFNAME", "asciiz"),
        (4, "IFLA_MTU", "uint32"),
        (5, "IFLA_LINK", "uint32"),
        (10, "IFLA_MASTER", "uint32"),
        (18, "IFLA_LINKINFO", "link_info"),
    )

    class link_info(nla):  # type: ignore[misc]
        nla_map = ((1, "IFLA_INFO_KIND", "asciiz"), (2, "IFLA_INFO_DATA", "vlan"))

        class vlan(nla):  # type: ignore[misc]
            """The data of other kinds differs, but is decoded only when it is asked for."""

            nla_map = ((1, "IFLA_VLAN_ID", "uint16"),)
