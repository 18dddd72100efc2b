"""The changes that the settings search may make.

A knob is a list of alternative changes, of which the search takes at most one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from statistics import mode
from typing import Literal

from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.rails import Rail, rail_of
from inspector.model.fabric.segments import Fabric
from inspector.model.fabric.topology import Topology
from inspector.model.nccl import gids
from inspector.model.nccl.agreement import disagreements
from inspector.model.nccl.node import DISABLE_INTRA, Node
from inspector.model.nccl.partitions import BY_INDEX, BY_VALUE, FULL, table
from inspector.model.nccl.prediction import Prediction, Setup
from inspector.model.nccl.settings import PREFIX_LENGTH, ROUTING, Edits, read_number
from inspector.wording import grouped

Kind = Literal[
    "upgrade", "routing", "prefix", "fusion", "devices", "gid", "rails", "transport", "plugin", "channels",
    "unmodelled", "order", "algorithm", "runtime-connect", "valid", "bootstrap", "partition", "inside",
]  # fmt: skip

# The settings that the search may touch, each with a value that means the default. All others belong to the site.
DEFAULTS = {
    ROUTING: "0",
    PREFIX_LENGTH: "24",
    "NCCL_IB_MERGE_NICS": "1",
    "NCCL_NET_MERGE_LEVEL": "PORT",
    "NCCL_IB_HCA": "",
    "NCCL_IB_GID_INDEX": "-1",
    "NCCL_IB_ADDR_FAMILY": "AF_INET",
    "NCCL_IB_ADDR_RANGE": "",
    "NCCL_IB_ROCE_VERSION_NUM": "2",
    "NCCL_CROSS_NIC": "2",
    DISABLE_INTRA: "0",
    "NCCL_SHM_DISABLE": "0",
    "NCCL_IB_DISABLE": "0",
    "NCCL_NET": "IB",
    "NCCL_MAX_NCHANNELS": "-2",
    "NCCL_ALGO": "",
    "NCCL_CUMEM_ENABLE": "-2",
    "NCCL_RUNTIME_CONNECT": "1",
}
# These replace NCCL's own choices with ones that the model cannot follow.
HAND_MADE = ("NCCL_GRAPH_FILE", "NCCL_NET_FORCE_MERGE")
GID_SETTINGS = ("NCCL_IB_GID_INDEX", "NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM")


@dataclass(frozen=True, eq=False)
class Change:
    """One step towards settings that work: new values, a new library or a new order of hosts."""

    kind: Kind
    reason: str  # why a block has the lines that this change sets
    edits: Mapping[str, Edits] = field(default_factory=dict)  # by host
    hosts: tuple[str, ...] = ()  # the hosts on which it makes a difference
    order: tuple[str, ...] | None = None
    narrows: bool = False  # gives up devices or addresses that are in use now

    def touches(self, name: str) -> bool:
        """Return whether it sets or unsets that setting on some host."""
        return any(name in edits for edits in self.edits.values())


def applied(base: Setup, changes: Iterable[Change]) -> Setup:
    """Return the setup with the changes made, in order."""
    order, upgraded = base.order, base.upgraded
    edits = {host: dict(base.edits[host]) for host in order if host in base.edits}
    for change in changes:
        for host in order:
            if host in change.edits:
                edits.setdefault(host, {}).update(change.edits[host])
        if change.order:
            order = change.order
        if change.kind == "upgrade":
            upgraded = True
    return Setup(order, edits, upgraded)


def differs(node: Node, name: str, value: str | None) -> bool:
    """Return whether giving a setting that value, or unsetting it for None, changes what NCCL reads on the host."""
    default = DEFAULTS.get(name)
    if default is None:
        present = node.settings.text(name) if name in node.settings.variables else None
        return present != value
    wanted = default if value is None else value
    if default.lstrip("-").isdecimal():
        return node.settings.number(name, int(default)) != read_number(wanted)
    return node.settings.text(name, default).lower() != wanted.lower()


def edit(now: Prediction, kind: Kind, reason: str, edits: Edits | Callable[[Node], Edits]) -> Change:
    """Return a change that makes these edits on every host. A function gives each host edits of its own."""
    by_host = {}
    affected = []
    for node in now.known:
        by_host[node.name] = edits(node) if callable(edits) else edits
        if any(differs(node, name, value) for name, value in by_host[node.name].items()):
            affected.append(node.name)
    return Change(kind, reason, by_host, tuple(affected))


def unset(now: Prediction, kind: Kind, *names: str) -> Change:
    """Return a change that gives these settings their defaults on every host."""
    return edit(now, kind, "", dict.fromkeys(names))


def common_prefix_length(lowest: int, highest: int) -> int:
    """Return the longest prefix length under which two IPv4 addresses, and all between them, are in one subnet."""
    return 32 - (lowest ^ highest).bit_length()


def longest_matching_length(fabric: Fabric, by_pci_half: bool) -> int | None:
    """Return the longest prefix length under which the ends of every cable match, or of every PCI half of a cable.

    Return None if no link has two IPv4 addresses of one subnet.
    """
    lengths = []
    for members in fabric.subnets:
        by_link: dict[Hashable, list[int]] = defaultdict(list)
        for port, address in members:
            if address.version == 4:
                half = port.pci_slot if by_pci_half else None
                by_link[fabric.segment(port), half].append(int(address.ip))
        lengths += [common_prefix_length(min(ips), max(ips)) for ips in by_link.values() if len(ips) > 1]
    return min(lengths, default=None)


def prefix_lengths(fabric: Fabric) -> list[int]:
    """Return the values of NCCL_IB_SUBNET_PREFIX_LEN to try: the netmasks in use, then lengths that fit the cables."""
    useless = {0, 24, 32}  # 24 is the default
    netmasks = {
        address.network.prefixlen for port in fabric.active for address in port.addresses if address.version == 4
    }
    longest = [longest_matching_length(fabric, by_pci_half) for by_pci_half in (True, False)]
    fitting = {length for length in longest if length is not None}
    return sorted(netmasks - useless) + sorted(fitting - netmasks - useless)


def all_of(groups: Iterable[set[RdmaPort]]) -> set[RdmaPort]:
    return {port for group in groups for port in group}


def device_sets(fabric: Fabric) -> list[set[RdmaPort]]:
    """Return the sets of ports worth trying: those that have a peer, one link at a time, and one PCI half at a time."""
    linked = {port for port in fabric.active if fabric.segment(port).shared or port.host in fabric.routed}
    linked_infiniband = {port for port in linked if not port.roce}
    spanning_links = [set(segment.rdma_ports) for segment in fabric.segments if len(segment.hosts) == len(fabric.hosts)]

    with_ip_peer = {port for port in linked if port.host in fabric.routed and port.addresses}
    spanning_subnets = []
    for members in fabric.subnets:
        ports = {port for port, _ in members}
        host_count = len({port.host for port in ports})
        if host_count > 1:
            with_ip_peer |= ports
            if host_count == len(fabric.hosts):
                spanning_subnets.append(ports)

    found = [linked, with_ip_peer, linked_infiniband, all_of(spanning_links), all_of(spanning_subnets)]
    if len(spanning_links) <= 2:
        found += spanning_links
        found += [ports & with_ip_peer for ports in spanning_links]
        found += spanning_subnets[:4]
    slots = sorted({port.pci_slot for port in linked})
    if len(slots) == 2:
        for slot in slots:
            found.append({port for port in with_ip_peer if port.pci_slot == slot})
    return found


def hca_values(chosen: Mapping[str, list[RdmaPort]], unwanted: set[RdmaPort]) -> dict[str, str]:
    """Return, for each host, the value of NCCL_IB_HCA that selects its chosen ports and none of the `unwanted`."""
    names = dict.fromkeys(port.name for ports in chosen.values() for port in ports)
    if not any(port.name in names for port in unwanted):  # one list serves all hosts, as recipes want
        return dict.fromkeys(chosen, "=" + ",".join(names))
    return {host: "=" + ",".join(port.name for port in ports) for host, ports in chosen.items()}


def split_rails(now: Prediction) -> set[Rail]:
    """Return the rails on which some host lacks a port, or whose ports are not all on one link."""
    if now.one_gpu_each or now.fabric.routed:
        return set()
    rails = grouped((rail_of(port), port) for node in now.known for port in node.offered)
    return {
        rail
        for rail, ports in rails.items()
        if len(ports) < len(now.known) or len({now.fabric.segment(port) for port in ports}) > 1
    }


def device_choices(now: Prediction) -> list[Change]:
    """Return the changes of NCCL_IB_HCA to try. Each leaves a port to every host that has one."""
    offered = {port for node in now.known for port in node.offered}
    auxiliary = now.model.auxiliary & offered
    in_use = {node.name: {port_gid.rdma_port for port_gid in node.port_gids} for node in now.known}

    candidates = [offered, *device_sets(now.fabric)]
    # With several GPUs a host, NCCL pairs NICs by their place, so a rail is given up on all hosts or on none.
    if broken_rails := {rail_of(port) for port in now.fabric.unanswered} | split_rails(now):
        candidates.append({port for port in offered if rail_of(port) not in broken_rails})
    if rails_outside_partition := {rail_of(port) for port in now.outsiders}:
        candidates.append({port for port in offered if rail_of(port) not in rails_outside_partition})
    if auxiliary:
        candidates = [ports - auxiliary for ports in candidates]
        candidates.append(offered)

    found: dict[frozenset[RdmaPort], Change] = {}
    for ports in candidates:
        wanted = frozenset(ports & offered)
        chosen = {node.name: [port for port in node.offered if port in wanted] for node in now.known if node.offered}
        if wanted in found or not all(chosen.values()):
            continue
        edits: dict[str, Edits]
        if wanted == offered:
            edits = {host: {"NCCL_IB_HCA": None} for host in chosen}
        else:
            edits = {host: {"NCCL_IB_HCA": value} for host, value in hca_values(chosen, offered - wanted).items()}
        if wanted == offered - auxiliary:
            reason = "the GPUs' own ports, without those for storage or management"
        else:
            reason = "only these ports have a working peer"
        found[wanted] = Change(
            "devices",
            f"{reason}; the leading = makes the names exact",
            edits,
            hosts=tuple(host for host in chosen if set(chosen[host]) != in_use[host]),
            narrows=any(in_use[host] - wanted - auxiliary for host in chosen),
        )
    return list(found.values())


def gid_index_to_pin(node: Node) -> str | None:
    """Return the index that holds a RoCE v2 IPv4 GID on most of the host's ports.

    Return None if there is no such GID, or if the library finds the index by itself.
    """
    if node.version >= gids.AUTOMATIC_SINCE:
        return None
    indexes = [gid.index for port in node.offered for gid in port.gids if gid.version == 2 and gids.family(gid) == 4]
    return str(mode(indexes)) if indexes else None


def range_of_links(fabric: Fabric) -> IPv4Network | None:
    """Return the smallest network that covers every IPv4 subnet which two hosts share, or None if there is none."""
    networks = []
    for members in fabric.subnets:
        _, address = members[0]
        shared = len({port.host for port, _ in members}) > 1
        if shared and address.version == 4 and not address.ip.is_link_local:
            networks.append(address.network)
    if not networks:
        return None
    lowest = min(int(network.network_address) for network in networks)
    highest = max(int(network.broadcast_address) for network in networks)
    return IPv4Network((IPv4Address(lowest), common_prefix_length(lowest, highest)), strict=False)


def gid_choices(now: Prediction) -> list[Change]:
    """Return the ways of choosing GIDs to try. The first leaves the choice to NCCL, where it can make it."""
    ports = now.fabric.active
    automatic: dict[str, str | None] = dict.fromkeys(GID_SETTINGS)
    reason = "before 2.21 NCCL takes index 0 unless told; check this after every address change"
    choices = [edit(now, "gid", reason, lambda node: automatic | {"NCCL_IB_GID_INDEX": gid_index_to_pin(node)})]

    ipv6 = automatic | {"NCCL_IB_ADDR_FAMILY": "AF_INET6"}
    addresses = [address for port in ports if port.roce for address in port.addresses]
    if any(address.version == 6 for address in addresses):
        choices.append(edit(now, "gid", "the links use IPv6", ipv6))
    elif now.one_gpu_each and addresses and not all(port.addresses for port in ports):
        reason = "some ports lack an address, and this makes all of them use their link-local GIDs"
        choices.append(replace(edit(now, "gid", reason, ipv6), narrows=True))

    several_addresses = any(sum(address.version == 4 for address in port.addresses) > 1 for port in ports)
    if several_addresses and (address_range := range_of_links(now.fabric)):
        reason = "some ports have several addresses, and these are the links'"
        choices.append(edit(now, "gid", reason, automatic | {"NCCL_IB_ADDR_RANGE": str(address_range)}))
    return choices


def partitions(now: Prediction) -> list[Change]:
    """Return changes to the two partitions, and the table index, in which most ports are full members.

    Return none if the present partition works, since that is the site's choice.
    """
    if not now.outsiders:
        return []
    memberships = {port: [pkey for pkey in table(port) or [] if pkey.key & FULL] for port in now.partitions}
    all_pkeys = [pkey for pkeys in memberships.values() for pkey in pkeys]
    reason = "in this partition the ports are full members"

    def selecting(key: int, node: Node) -> Edits:
        """Return the edits that put a host in the partition `key`."""
        indexes = [
            pkey.index
            for port_gid in node.port_gids
            for pkey in memberships.get(port_gid.rdma_port, [])
            if pkey.key == key
        ]
        index_varies = len(set(indexes)) > 1
        already_by_value = node.selection.partition.value is not None
        if BY_VALUE in node.parameters and (index_varies or already_by_value):
            return {BY_VALUE: f"{key:#06x}"}
        return {BY_INDEX: str(mode(indexes))} if indexes else {}

    members = Counter(pkey.key for pkey in all_pkeys)
    found = [edit(now, "partition", reason, partial(selecting, key)) for key, _ in members.most_common(2)]
    if members and max(members.values()) < len(memberships):  # each rail may have a partition of its own
        index = mode(pkey.index for pkey in all_pkeys)
        found.append(edit(now, "partition", reason, {BY_INDEX: str(index)}))
    return found


def may_drop_plugin(now: Prediction, shape: Topology) -> bool:
    """Return whether the search may turn off a net plugin, which it does only on direct RoCE cables.

    On a switched fabric the plugin may be what the site relies on: SHARP, Spectrum-X, EFA.
    """
    direct = shape.kind in ("pair", "mesh", "ring", "chain") and all(port.roce for port in now.fabric.active)
    return (
        direct
        and now.one_gpu_each
        and any(node.plugin_in_use and "mesh" not in (node.plugin or "") for node in now.known)
    )


def link_knobs(now: Prediction, shape: Topology) -> list[list[Change]]:
    """Return the knobs that decide whether two cabled hosts connect, without the changes that make no difference.

    They interact, so the search tries them together.
    """
    routing_reason = "NCCL must pick the port that faces each peer"
    prefix_reason = "NCCL ignores the netmask; this length tells the links apart"
    fusion_reason = "a fused device would pair the wrong ports on these cables"
    lengths = [edit(now, "prefix", prefix_reason, {PREFIX_LENGTH: str(bits)}) for bits in prefix_lengths(now.fabric)]
    knobs = [
        [Change("upgrade", routing_reason, hosts=tuple(node.name for node in now.known if not node.can_route))],
        [edit(now, "routing", routing_reason, {ROUTING: "1"}), unset(now, "prefix", ROUTING)],
        [edit(now, "prefix", prefix_reason, {PREFIX_LENGTH: None}), *lengths],
        [
            unset(now, "fusion", "NCCL_IB_MERGE_NICS", "NCCL_NET_MERGE_LEVEL"),
            edit(now, "fusion", fusion_reason, {"NCCL_IB_MERGE_NICS": "0"}),
        ],
        device_choices(now),
        gid_choices(now),
        partitions(now),
        [unset(now, "transport", "NCCL_IB_DISABLE", "NCCL_NET")],
        [unset(now, "channels", "NCCL_MAX_NCHANNELS")],
        [unset(now, "unmodelled", *HAND_MADE)],
    ]
    if not now.one_gpu_each:
        stay_on_rail = {"NCCL_CROSS_NIC": "0"}
        if any(node.may_split for node in now.known):
            stay_on_rail[DISABLE_INTRA] = "1"
        knobs.append([edit(now, "rails", "the rails do not reach each other", stay_on_rail)])
        knobs.append([unset(now, "inside", "NCCL_SHM_DISABLE")])
    if may_drop_plugin(now, shape):
        reason = "a net plugin would replace the transport that these settings steer"
        knobs.append([edit(now, "plugin", reason, {"NCCL_NET_PLUGIN": "none"})])

    effective = [[change for change in knob if change.hosts] for knob in knobs]
    return [knob for knob in effective if knob]


def restoring_runtime_connect(node: Node) -> Edits:
    """Return the edits that unset whatever makes the host connect every algorithm at start-up."""
    switches = ("NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT")
    return {name: None for name in switches if node.settings.number(name, 1) == 0}


def job_knobs(now: Prediction, shape: Topology) -> list[list[Change]]:
    """Return the knobs that decide which hosts are joined. In each, the surest alternative comes last."""
    moved = tuple(new for new, old in zip(shape.order, now.setup.order, strict=True) if new != old)
    invalid = {name for name, _ in now.refused.values()} | set(disagreements(now.known))
    invalid -= {"NCCL_ALGO", "NCCL_RUNTIME_CONNECT", PREFIX_LENGTH}  # these have knobs of their own
    knobs = [
        [Change("order", "ranks must follow the cables", hosts=moved, order=shape.order)],
        [unset(now, "valid", *invalid)],
        [
            edit(
                now,
                "runtime-connect",
                "otherwise init connects Tree and PAT, whatever NCCL_ALGO says",
                restoring_runtime_connect,
            )
        ],
        [
            unset(now, "algorithm", "NCCL_ALGO"),
            edit(now, "algorithm", "Tree and PAT would join hosts that have no working link", {"NCCL_ALGO": "Ring"}),
        ],
    ]
    return [knob for knob in knobs if knob[-1].hosts]
