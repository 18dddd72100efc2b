"""The quick measurements of the wires: cabling, path MTU, and TCP between the bootstrap addresses."""

import secrets
from collections.abc import Iterator, Mapping
from ipaddress import ip_interface
from typing import Any

from inspector.agent import dials
from inspector.agent.wire import Message
from inspector.fabric.links import Fabric
from inspector.fabric.pairs import pairs
from inspector.fabric.ports import Endpoint
from inspector.fabric.swaps import misplaced
from inspector.nccl import bootstrap
from inspector.nccl.model import Model, Prediction
from inspector.nccl.ports import lane_of
from inspector.remote.fleet import Fleet
from inspector.snapshot.facts import Heard, Snapshot
from inspector.snapshot.wires import PathMtu, Wires

STEP_SECONDS = 30
DIAL_SECONDS = 4  # a lost SYN is sent again after 1 s and 3 s, and ARP gives up after 3 s
MOST_NETWORKS, ALL_PAIRS = 3, 32
BEACON_PORTS = range(61000, 65000)  # above Linux's ephemeral range


def values(fleet: Fleet, do: str, requests: Mapping[str, Message], timeout: float = STEP_SECONDS) -> dict[str, Any]:
    replies = fleet.ask(do, {host: one for host, one in requests.items() if host not in fleet.lost}, timeout)
    return {host: reply["value"] for host, reply in replies.items() if "value" in reply}


def trace(fleet: Fleet, fabric: Fabric, token: str, wires: dict[str, Wires]) -> None:
    netdevs: dict[str, list[str]] = {}
    for end in fabric.active:
        if end.roce:
            netdevs.setdefault(end.host, []).extend(interface.name for interface in end.interfaces)
    if len(netdevs) < 2:
        return
    port = secrets.choice(BEACON_PORTS)
    listening = values(fleet, "listen", {host: {"token": token, "host": host, "port": port} for host in netdevs})
    values(fleet, "announce", {host: {"netdevs": netdevs[host]} for host in listening})
    heard = values(fleet, "tell_heard", {host: {} for host in listening})
    for host in netdevs:
        wires[host].deaf = listening[host] if host in heard else "its agent gave no answer"
        fabric.hosts[host].heard = [Heard(*entry) for entry in heard.get(host, [])]


def probe(now: Prediction, source: Endpoint, target: Endpoint) -> tuple[str, Message] | None:
    """The netdev to aim at, and how: over link-local IPv6 where beacons crossed, and else between NCCL's GIDs."""
    lanes = [lane_of(now.nodes[end.host], end) for end in (source, target)]
    own, far = (lane.endpoint.interface(lane.gid.netdev if lane.gid else lane.endpoint.port.netdev) for lane in lanes)
    if not (own and far):
        return None
    request = {"netdev": own.name, "mtu": own.mtu, "host": target.host}
    local = [address.ip for address in map(ip_interface, far.addresses) if str(address).startswith("fe80")]
    if local and Heard(far.name, source.host, own.name) in now.fabric.hosts[target.host].heard:
        return far.name, request | {"source": "", "address": str(local[0])}
    choices = [(a, b) for a in source.addresses for b in target.addresses if a.version == b.version]
    gids = [lane.gid.address for lane in lanes if lane.gid]
    best = min(
        choices, key=lambda two: ([str(a.ip) for a in two] != gids, two[0].network != two[1].network), default=None
    )
    return (far.name, request | {"source": str(best[0].ip), "address": str(best[1].ip)}) if best else None


def find_mtus(fleet: Fleet, now: Prediction, wires: dict[str, Wires]) -> None:
    probes: dict[str, list[tuple[str, Message]]] = {}
    unlinked = set(map(frozenset, misplaced(now.fabric)))
    for pair in pairs(now.fabric):
        for source, target in (pair, pair[::-1]) if pair.first.roce and frozenset(pair) not in unlinked else ():
            if found := probe(now, source, target):
                probes.setdefault(source.host, []).append(found)
    requests = {host: {"probes": [request for _, request in own]} for host, own in probes.items()}
    for host, results in values(fleet, "find_mtus", requests).items():
        for (far, request), result in zip(probes[host], results, strict=True):
            wires[host].mtus.append(PathMtu(request["netdev"], request["host"], far, **result))


def callees(place: int, count: int) -> list[int]:
    """All of a few. Of many: the first, where ranks meet, and those at distances that double, in both directions."""
    if count <= ALL_PAIRS:
        return list(range(count))
    steps = (sign << power for power in range((count - 1).bit_length()) for sign in (1, -1))
    return sorted({0, *((place + step) % count for step in steps)})


def dial(fleet: Fleet, fabric: Fabric, listeners: list[bootstrap.Listener], wires: dict[str, Wires]) -> None:
    greetings = {one.host: secrets.token_hex(8) for one in listeners}
    ports = values(
        fleet,
        "accept",
        {
            one.host: {"address": str(one.address.ip), "netdev": one.interface, "greeting": greetings[one.host]}
            for one in listeners
        },
    )

    places = {one.host: at for at, one in enumerate(listeners)}

    def targets(source: bootstrap.Listener) -> Iterator[bootstrap.Listener]:
        for target in (listeners[at] for at in callees(places[source.host], len(listeners))):
            if target.host in ports and target.host != source.host:
                yield target

    called = {source.host: list(targets(source)) for source in listeners}
    requests = {
        source.host: {
            "targets": [[str(one.address.ip), ports[one.host], greetings[one.host]] for one in called[source.host]],
            "netdev": source.interface,
            "seconds": DIAL_SECONDS,
        }
        for source in listeners
    }
    timeout = STEP_SECONDS * (1 + max(map(len, called.values()), default=0) // dials.AT_ONCE)
    for host, results in values(fleet, "dial", requests, timeout).items():
        for target, result in zip(called[host], results, strict=True):
            # An address that the caller has itself leads back to the caller, so a failure says nothing about the
            # network. A greeting from there shows that the two hosts are one machine.
            led_back = result and bootstrap.has_address(fabric, host, target)
            if target.host not in fleet.lost and not led_back:
                wires[host].dials.setdefault(target.host, {})[str(target.address.ip)] = result


def reach(fleet: Fleet, now: Prediction, wires: dict[str, Wires]) -> None:
    """If NCCL's own choice fails, the networks that the fix could name are tried too."""
    fabric, tried = now.fabric, list[list[bootstrap.Listener]]()
    listeners = [one for one in now.listeners.values() if one]
    while listeners not in tried and len(tried) < MOST_NETWORKS:
        tried.append(listeners)
        dial(fleet, fabric, listeners, wires)
        if len(listeners) == len(now.listeners) and not bootstrap.gaps(fabric, listeners):
            return
        shared = bootstrap.shared_interfaces(fabric, [fabric.hosts[host] for host in now.listeners])
        listeners = list(shared.values()) if shared else listeners


def measure(fleet: Fleet, snapshot: Snapshot) -> None:
    """Adds the results to the hosts. One that cannot take part adds nothing, and its facts decide."""
    wires = {host.name: Wires() for host in snapshot.hosts if host.known}
    if len(wires) < 2:
        return
    for host in snapshot.hosts:
        host.wires = wires.get(host.name)
    trace(fleet, Fabric(snapshot), secrets.token_hex(8), wires)
    now = Model(Fabric(snapshot)).predict()
    find_mtus(fleet, now, wires)
    reach(fleet, now, wires)
    values(fleet, "stop_listening", {host: {} for host in wires})
