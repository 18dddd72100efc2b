"""The changes that the settings search may make. Each knob is a list of alternatives."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from itertools import product
from statistics import mode
from typing import Literal

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint
from inspector.fabric.rails import rail_of
from inspector.fabric.topology import Topology
from inspector.nccl import gids
from inspector.nccl.agreement import disagreements
from inspector.nccl.model import Prediction, Setup
from inspector.nccl.node import INTRA, Node
from inspector.nccl.partitions import BY_INDEX, BY_VALUE, FULL, table
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING, Edits, read_number

Kind = Literal[
    "upgrade", "routing", "prefix", "fusion", "devices", "gid", "rails", "transport", "plugin", "channels",
    "unmodelled", "order", "algorithm", "lazy", "valid", "bootstrap", "partition",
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
    INTRA: "0",
    "NCCL_IB_DISABLE": "0",
    "NCCL_NET": "IB",
    "NCCL_MAX_NCHANNELS": "-2",
    "NCCL_ALGO": "",
    "NCCL_CUMEM_ENABLE": "-2",
    "NCCL_RUNTIME_CONNECT": "1",
}
HAND_MADE = ("NCCL_GRAPH_FILE", "NCCL_NET_FORCE_MERGE")
GID_SETTINGS = ("NCCL_IB_GID_INDEX", "NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM")


@dataclass(frozen=True, eq=False)
class Change:
    kind: Kind
    reason: str  # why a block has the lines that this change sets
    edits: Mapping[str, Edits] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()  # those on which it makes a difference
    order: tuple[str, ...] | None = None
    narrows: bool = False  # gives up devices or addresses that are in use now


def applied(base: Setup, changes: Iterable[Change]) -> Setup:
    edits = {host: dict(base.edits[host]) for host in base.order if host in base.edits}
    for change in changes:
        for host in filter(change.edits.__contains__, base.order):
            edits.setdefault(host, {}).update(change.edits[host])
        base = replace(base, order=change.order or base.order, upgraded=base.upgraded or change.kind == "upgrade")
    return replace(base, edits=edits)


def differs(node: Node, name: str, value: str | None) -> bool:
    default = DEFAULTS.get(name)
    if default is None:
        return (node.settings.text(name) if name in node.settings.variables else None) != value
    wanted = default if value is None else value
    if default.lstrip("-").isdecimal():
        return node.settings.number(name, int(default)) != read_number(wanted)
    return node.settings.text(name, default).lower() != wanted.lower()


def edit(now: Prediction, kind: Kind, reason: str, edits: Edits | Callable[[Node], Edits]) -> Change:
    by_host = {node.name: edits(node) if callable(edits) else edits for node in now.known}
    hosts = tuple(host for host, own in by_host.items() if any(differs(now.nodes[host], *item) for item in own.items()))
    return Change(kind, reason, by_host, hosts)


def prefix_lengths(fabric: Fabric) -> list[int]:
    """The netmasks in use, and the longest lengths under which the ends of every cable, or half cable, match."""
    lengths = {address.network.prefixlen for end in fabric.active for address in end.addresses if address.version == 4}
    spans: dict[bool, list[int]] = {True: [], False: []}
    for members, by_half in product(fabric.subnets, spans):
        links: dict[object, list[int]] = {}
        for end, address in members:
            if address.version == 4:
                links.setdefault((fabric.segment(end), by_half and end.pci_slot), []).append(int(address.ip))
        spans[by_half] += [32 - (min(own) ^ max(own)).bit_length() for own in links.values() if len(own) > 1]
    return sorted(lengths - {0, 24, 32}) + sorted({min(own) for own in spans.values() if own} - lengths - {0, 24, 32})


def device_sets(fabric: Fabric) -> list[set[Endpoint]]:
    """Subsets worth trying: the ports that have a peer, one link at a time, and one PCI device at a time."""
    linked = {end for end in fabric.active if fabric.segment(end).shared or end.host in fabric.routed}
    peered = [{end for end, _ in members} for members in fabric.subnets if len({end.host for end, _ in members}) > 1]
    everywhere = [ends for ends in peered if len({end.host for end in ends}) == len(fabric.hosts)]
    spanning = [set(segment.endpoints) for segment in fabric.segments if len(segment.hosts) == len(fabric.hosts)]
    addressed = {end for ends in peered for end in ends} | {
        e for e in linked if e.host in fabric.routed and e.addresses
    }
    bases = [linked, addressed, {end for end in linked if not end.roce}, set[Endpoint]().union(*spanning)]
    bases += [set[Endpoint]().union(*everywhere)]
    if len(spanning) <= 2:
        bases += [*spanning, *(ends & addressed for ends in spanning), *everywhere[:4]]
    slots = sorted({end.pci_slot for end in linked})
    return bases + [{end for end in addressed if end.pci_slot == slot} for slot in slots if len(slots) == 2]


def devices(now: Prediction) -> list[Change]:
    found: dict[frozenset[Endpoint], Change] = {}
    everything = {end for node in now.known for end in node.offered}
    selected = {node.name: {lane.endpoint for lane in node.lanes} for node in now.known}
    sets, spare = [everything, *device_sets(now.fabric)], now.model.auxiliary & everything
    if barred := set(map(rail_of, now.outsiders)):
        sets.append({end for end in everything if rail_of(end) not in barred})
    for ends in [*(ends - spare for ends in sets), everything] if spare else sets:
        chosen = {node.name: [end for end in node.offered if end in ends] for node in now.known if node.offered}
        key = frozenset(ends & everything)
        if key in found or not all(chosen.values()):
            continue
        lists = {name: "=" + ",".join(end.name for end in own) for name, own in chosen.items()}
        names = dict.fromkeys(end.name for own in chosen.values() for end in own)
        if all(end in ends for end in everything if end.name in names):  # one list serves all, as recipes want
            lists = dict.fromkeys(chosen, "=" + ",".join(names))
        why = "only these ports have a working peer"
        if key == everything - spare:
            why = "the GPUs' own ports, without those for storage or management"
        found[key] = Change(
            "devices",
            f"{why}; the leading = makes the names exact",
            {name: {"NCCL_IB_HCA": None if key == everything else text} for name, text in lists.items()},
            tuple(name for name, own in chosen.items() if set(own) != selected[name]),
            narrows=any(selected[name] - ends - spare for name in chosen),
        )
    return list(found.values())


def best_index(node: Node) -> str | None:
    """For a library that cannot choose: the index that holds a RoCE v2 IPv4 GID on most of the host's ports."""
    indexes = [gid.index for end in node.offered for gid in end.gids if gid.version == 2 and gids.family(gid) == 4]
    return str(max(indexes, key=indexes.count)) if indexes and node.version < gids.AUTOMATIC_SINCE else None


def gid_choices(now: Prediction) -> list[Change]:
    automatic: dict[str, str | None] = dict.fromkeys(GID_SETTINGS)
    old = "before 2.21 NCCL takes index 0 unless told; check this after every address change"
    choices = [edit(now, "gid", old, lambda node: automatic | {"NCCL_IB_GID_INDEX": best_index(node)})]
    addresses = [address for end in now.fabric.active if end.roce for address in end.addresses]
    if any(address.version == 6 for address in addresses):
        choices.append(edit(now, "gid", "the links use IPv6", automatic | {"NCCL_IB_ADDR_FAMILY": "AF_INET6"}))
    elif now.one_gpu_each and addresses and not all(end.addresses for end in now.fabric.active):
        reason = "some ports lack an address, and this makes all of them use their link-local GIDs"
        choices.append(replace(edit(now, "gid", reason, automatic | {"NCCL_IB_ADDR_FAMILY": "AF_INET6"}), narrows=True))
    if any(sum(address.version == 4 for address in end.addresses) > 1 for end in now.fabric.active):
        shared = [group[0][1] for group in now.fabric.subnets if len({end.host for end, _ in group}) > 1]
        wanted = [address.network for address in shared if address.version == 4 and not address.ip.is_link_local]
        if wanted:
            low, high = min(int(net[0]) for net in wanted), max(int(net[-1]) for net in wanted)
            covering = IPv4Network((IPv4Address(low), 32 - (low ^ high).bit_length()), strict=False)
            reason = "some ports have several addresses, and these are the links'"
            choices.append(edit(now, "gid", reason, automatic | {"NCCL_IB_ADDR_RANGE": str(covering)}))
    return choices


def partitions(now: Prediction) -> list[Change]:
    """The partitions, and the index, in which most ports are full members. One that works is the site's choice."""
    if not now.outsiders:
        return []
    full = {end: [one for one in table(end) or [] if one.key & FULL] for end in now.partitions}
    reason = "in this partition the ports are full members"

    def naming(key: int, node: Node) -> Edits:
        indexes = [one.index for lane in node.lanes for one in full.get(lane.endpoint, []) if one.key == key]
        if BY_VALUE in node.parameters and (len(set(indexes)) > 1 or node.selection.partition.value is not None):
            return {BY_VALUE: f"{key:#06x}"}
        return {BY_INDEX: str(mode(indexes))} if indexes else {}

    keys = Counter(one.key for own in full.values() for one in own).most_common(2)
    found = [edit(now, "partition", reason, partial(naming, key)) for key, _ in keys]
    if keys and keys[0][1] < len(full):  # each rail may have a partition of its own
        index = mode(one.index for own in full.values() for one in own)
        found.append(edit(now, "partition", reason, {BY_INDEX: str(index)}))
    return found


def link_knobs(now: Prediction, shape: Topology) -> list[list[Change]]:
    """Whatever decides whether two cabled hosts connect. These interact, so the search tries them together."""
    facing = "NCCL must pick the port that faces each peer"
    lacking = tuple(node.name for node in now.known if not node.can_route)
    fusion = ("NCCL_IB_MERGE_NICS", "NCCL_NET_MERGE_LEVEL")
    knobs = [
        [Change("upgrade", facing, hosts=lacking)],
        [edit(now, "routing", facing, {ROUTING: "1"}), edit(now, "prefix", "", {ROUTING: None})],
        [
            edit(now, "prefix", "NCCL ignores the netmask; this length tells the links apart", {PREFIX_LENGTH: value})
            for value in (None, *map(str, prefix_lengths(now.fabric)))
        ],
        [
            edit(now, "fusion", "", dict.fromkeys(fusion)),
            edit(now, "fusion", "a fused device would pair the wrong ports on these cables", {fusion[0]: "0"}),
        ],
        devices(now),
        gid_choices(now),
        partitions(now),
        [edit(now, "transport", "", {"NCCL_IB_DISABLE": None, "NCCL_NET": None})],
        [edit(now, "channels", "", {"NCCL_MAX_NCHANNELS": None})],
        [edit(now, "unmodelled", "", dict.fromkeys(HAND_MADE))],
    ]
    if not now.one_gpu_each:
        inside = {INTRA: "1"} if any(node.may_split for node in now.known) else {}
        knobs.append([edit(now, "rails", "the rails do not reach each other", {"NCCL_CROSS_NIC": "0", **inside})])
    # On a switched fabric the plugin may be what the site relies on: SHARP, Spectrum-X, EFA.
    direct = shape.kind in ("pair", "mesh", "ring", "chain") and all(end.roce for end in now.fabric.active)
    if direct and now.one_gpu_each and any(node.plugin and "mesh" not in node.plugin for node in now.known):
        reason = "a net plugin would replace the transport that these settings steer"
        knobs.append([edit(now, "plugin", reason, {"NCCL_NET_PLUGIN": "none"})])
    return [useful for knob in knobs if (useful := [change for change in knob if change.hosts])]


def job_knobs(now: Prediction, shape: Topology) -> list[list[Change]]:
    """Whatever decides which hosts are joined. The surest alternative comes last."""
    moved = tuple(new for new, old in zip(shape.order, now.setup.order, strict=True) if new != old)
    invalid = {name for name, _ in now.refused.values()} | set(disagreements(now.known))
    eager = "otherwise init connects Tree and PAT, whatever NCCL_ALGO says"

    def lazy(node: Node) -> Edits:
        switches = ("NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT")
        return {name: None for name in switches if node.settings.number(name, 1) == 0}

    knobs = [
        [Change("order", "ranks must follow the cables", hosts=moved, order=shape.order)],
        [edit(now, "valid", "", dict.fromkeys(invalid - {"NCCL_ALGO", "NCCL_RUNTIME_CONNECT", PREFIX_LENGTH}))],
        [edit(now, "lazy", eager, lazy)],
        [
            edit(now, "algorithm", "", {"NCCL_ALGO": None}),
            edit(now, "algorithm", "Tree and PAT would join hosts that have no working link", {"NCCL_ALGO": "Ring"}),
        ],
    ]
    return [knob for knob in knobs if knob[-1].hosts]
