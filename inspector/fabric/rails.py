"""Rails: the ports that sit in the same place on every host, and those that are unlike their fellows."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from inspector.fabric.links import Fabric
from inspector.fabric.ports import Endpoint
from inspector.fabric.routes import look_up
from inspector.snapshot.facts import Verbs


@dataclass(frozen=True)
class Defect:
    kind: Literal["absent", "closed", "down", "bare", "astray", "unrouted", "mode", "twin", "partition"]
    host: str
    end: Endpoint | None
    fellow: Endpoint  # a sound port of the same rail


def place(end: Endpoint) -> tuple[str, int]:
    return end.pci_address or end.device.name, end.port.number


def subnet(fabric: Fabric, end: Endpoint) -> Hashable:
    return frozenset(address.network for address in end.addresses) if end.roce else fabric.segment(end)


def closed(fabric: Fabric, end: Endpoint) -> bool:
    """Other devices of its host open, and this one does not."""
    verbs = facts.verbs if (facts := fabric.hosts[end.host].known) else None
    return isinstance(verbs, Verbs) and bool(verbs.devices) and end.device.name not in verbs.devices


def has_route(fabric: Fabric, end: Endpoint, peer: Endpoint) -> bool:
    network = fabric.hosts[end.host].network
    pairs = [(own.ip, far.ip) for own in end.addresses for far in peer.addresses if own.version == far.version]
    if not (network and pairs) or fabric.linked(end, peer) is not False:
        return True
    return any(look_up(network, here, there, one.name) for here, there in pairs for one in end.interfaces)


def twins(fabric: Fabric, ends: Sequence[Endpoint]) -> Iterator[Defect]:
    """Ports of one rail that seem to be in one subnet, and have one LID."""
    holders: dict[Hashable, Endpoint] = {}
    for end in (end for end in ends if end.lid):
        if (first := holders.setdefault((fabric.segment(end), end.lid), end)) is not end:
            yield from (Defect("twin", first.host, first, end), Defect("twin", end.host, end, first))


def of_usual_mode(ends: Sequence[Endpoint], overall: Counter[bool]) -> list[Endpoint]:
    """On a tie the other rails decide, and then InfiniBand, unless the Ethernet ports were given addresses."""
    sides = ([end for end in ends if not end.roce], [end for end in ends if end.roce])
    return max(
        filter(None, sides), key=lambda own: (len(own), overall[own[0].roce], own[0].roce and bool(own[0].addresses))
    )


def on_rail(fabric: Fabric, ends: Sequence[Endpoint]) -> Iterator[Defect]:
    addressed = [end for end in ends if end.addresses or not end.roce]
    if 2 * len(addressed) < len(ends):
        return
    yield from (Defect("bare", e.host, e, addressed[0]) for e in ends if e.roce and e.interfaces and not e.addresses)
    yield from twins(fabric, ends)
    routed = not fabric.behind_routers.isdisjoint(ends)
    usual, count = Counter(subnet(fabric, end) for end in addressed).most_common(1)[0]
    if count > 1 and 2 * count > len(addressed) and not routed:
        fellow = next(end for end in addressed if subnet(fabric, end) == usual)
        for end in addressed:
            near = any(own.ip in far.network for own in end.addresses for far in fellow.addresses)
            if subnet(fabric, end) != usual and not (end.roce and near):
                yield Defect("astray", end.host, end, fellow)
    elif routed:
        for at, end in enumerate(addressed):
            peer = addressed[(at + len(addressed) // 2) % len(addressed)]  # far enough to be on another leaf
            if end.roce and not has_route(fabric, end, peer):
                yield Defect("unrouted", end.host, end, peer)


def defects(fabric: Fabric, chosen: Mapping[str, Sequence[Endpoint]]) -> Iterator[Defect]:
    """`chosen` holds each host's active ports that the job is to use. Hosts with other GPUs are another model."""
    models = defaultdict(list)
    for name in chosen:
        models[tuple(gpu.name for gpu in fabric.hosts[name].gpus)].append(name)
    for names in models.values():
        rails = defaultdict(list)
        for end in (end for name in names for end in chosen[name]):
            rails[place(end)].append(end)
        modes = Counter(end.roce for name in names for end in chosen[name])
        usual = {key: of_usual_mode(ends, modes) for key, ends in rails.items() if 2 * len(ends) >= len(names) > 1}
        for key, ends in usual.items():
            yield from (Defect("mode", end.host, end, ends[0]) for end in rails[key] if end.roce != ends[0].roce)
        # Of two hosts with their cards in different slots, neither lacks one.
        full = min(len(usual), max(len(chosen[name]) for name in names))
        for name in (name for name in names if len(chosen[name]) < full and fabric.endpoints[name]):
            own = {place(end): end for end in fabric.endpoints[name]}
            for key, ends in usual.items():
                if key not in own:
                    yield Defect("absent", name, None, ends[0])
                elif not own[key].active:  # in the wrong mode it finds no link
                    yield Defect("down" if own[key].roce == ends[0].roce else "mode", name, own[key], ends[0])
                elif closed(fabric, own[key]):
                    yield Defect("closed", name, own[key], ends[0])
        for ends in usual.values():
            yield from on_rail(fabric, ends)
