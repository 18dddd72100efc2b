"""The quick measurements of the links: cabling, path MTU, and TCP between the bootstrap addresses."""

import secrets
from collections.abc import Mapping
from ipaddress import ip_interface
from typing import Any

from inspector.agent import datagrams, tcp_probe
from inspector.agent.wire import Message
from inspector.collect.remote.fleet import Fleet
from inspector.facts.link_tests import LinkTests, PathMtu
from inspector.facts.snapshot import Beacon, Snapshot
from inspector.model.fabric.pairs import pairs
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric
from inspector.model.fabric.swaps import misplaced
from inspector.model.nccl import bootstrap
from inspector.model.nccl.ports import port_gid_of
from inspector.model.nccl.prediction import Model, Prediction

DIAL_SECONDS = 4  # a lost SYN is sent again after 1 s and 3 s, and ARP gives up after 3 s
MOST_NETWORKS = 3  # that are tried for the bootstrap
BEACON_PORTS = range(61000, 65000)  # above Linux's ephemeral range


def ask_hosts(fleet: Fleet, do: str, requests: Mapping[str, Message], work_seconds: float = 0) -> dict[str, Any]:
    """Return the value of each host that gives one. They get --timeout beyond what the work itself may take."""
    replies = fleet.ask(do, requests, work_seconds + fleet.timeout)
    return {host: reply["value"] for host, reply in replies.items() if "value" in reply}


def trace_cables(fleet: Fleet, fabric: Fabric, token: str, link_tests: dict[str, LinkTests]) -> None:
    """Send a beacon out of every RoCE netdev, and record on each host whose beacons arrived where."""
    netdevs: dict[str, list[str]] = {}
    for end in fabric.active:
        if end.roce:
            netdevs.setdefault(end.host, []).extend(interface.name for interface in end.interfaces)
    if len(netdevs) < 2:
        return
    port = secrets.choice(BEACON_PORTS)
    errors = ask_hosts(fleet, "listen", {host: {"token": token, "host": host, "port": port} for host in netdevs})
    ask_hosts(fleet, "announce", {host: {"netdevs": netdevs[host]} for host in errors})
    heard = ask_hosts(fleet, "tell_heard", {host: {} for host in errors})
    for host in netdevs:
        link_tests[host].listen_error = errors[host] if host in heard else "its agent gave no answer"
        fabric.hosts[host].beacons = [Beacon(*entry) for entry in heard.get(host, [])]


def mtu_probe(prediction: Prediction, source: RdmaPort, target: RdmaPort) -> tuple[str, Message] | None:
    """Return the target's netdev and the request that probes the path to it, or None if there is no way to.

    The probe goes over link-local IPv6 where beacons crossed, and otherwise between NCCL's GIDs.
    """
    port_gids = [port_gid_of(prediction.nodes[end.host], end) for end in (source, target)]
    interfaces = []
    for port_gid in port_gids:
        netdev = port_gid.gid.netdev if port_gid.gid else port_gid.rdma_port.port.netdev
        interfaces.append(port_gid.rdma_port.interface(netdev))
    near, far = interfaces
    if not (near and far):
        return None
    request = {"netdev": near.name, "mtu": near.mtu, "host": target.host}
    link_local = [address.ip for address in map(ip_interface, far.addresses) if str(address).startswith("fe80")]
    if link_local and Beacon(far.name, source.host, near.name) in prediction.fabric.hosts[target.host].beacons:
        return far.name, request | {"source": "", "address": str(link_local[0])}

    choices = [(ours, theirs) for ours in source.addresses for theirs in target.addresses]
    choices = [(ours, theirs) for ours, theirs in choices if ours.version == theirs.version]
    gids = [port_gid.gid.address for port_gid in port_gids if port_gid.gid]
    between_gids = [(ours, theirs) for ours, theirs in choices if [str(ours.ip), str(theirs.ip)] == gids]
    choices = between_gids or choices
    if not choices:
        return None
    in_one_subnet = [(ours, theirs) for ours, theirs in choices if ours.network == theirs.network]
    ours, theirs = (in_one_subnet or choices)[0]
    return far.name, request | {"source": str(ours.ip), "address": str(theirs.ip)}


def find_mtus(fleet: Fleet, prediction: Prediction, link_tests: dict[str, LinkTests]) -> None:
    """Record the path MTU of each RoCE link, in both directions."""
    probes: dict[str, list[tuple[str, Message]]] = {}
    unlinked = set(map(frozenset, misplaced(prediction.fabric)))
    for pair in pairs(prediction.fabric):
        if not pair.first.roce or frozenset(pair) in unlinked:
            continue
        for source, target in ((pair.first, pair.second), (pair.second, pair.first)):
            if probe := mtu_probe(prediction, source, target):
                probes.setdefault(source.host, []).append(probe)
    requests = {host: {"probes": [request for _, request in probes[host]]} for host in probes}
    for host, results in ask_hosts(fleet, "find_mtus", requests, datagrams.SEARCH_SECONDS).items():
        for (far_netdev, request), result in zip(probes[host], results, strict=True):
            link_tests[host].mtus.append(PathMtu(request["netdev"], request["host"], far_netdev, **result))


def dial(fleet: Fleet, fabric: Fabric, listeners: list[bootstrap.Listener], link_tests: dict[str, LinkTests]) -> None:
    """Have each host listen on its bootstrap address and dial the others, and record why any call failed."""
    greetings = {listener.host: secrets.token_hex(8) for listener in listeners}
    accepts = {
        listener.host: {
            "address": str(listener.address.ip),
            "netdev": listener.interface,
            "greeting": greetings[listener.host],
        }
        for listener in listeners
    }
    ports = ask_hosts(fleet, "accept", accepts)

    targets: dict[str, list[bootstrap.Listener]] = {}
    requests = {}
    for place, source in enumerate(listeners):
        others = [listeners[other] for other in bootstrap.callees(place, len(listeners)) if other != place]
        called = targets[source.host] = [target for target in others if target.host in ports]
        requests[source.host] = {
            "targets": [[str(target.address.ip), ports[target.host], greetings[target.host]] for target in called],
            "netdev": source.interface,
            "seconds": DIAL_SECONDS,
        }
    batches = 1 + max(map(len, targets.values()), default=0) // tcp_probe.AT_ONCE
    for host, failures in ask_hosts(
        fleet, "dial", requests, batches * (DIAL_SECONDS + tcp_probe.GREETING_SECONDS)
    ).items():
        for target, failure in zip(targets[host], failures, strict=True):
            # An address that the caller has itself leads back to the caller, so a failure says nothing about the
            # network. A greeting from there shows that the two hosts are one machine.
            led_back = failure and bootstrap.has_address(fabric, host, target)
            if target.host not in fleet.lost and not led_back:
                link_tests[host].dials.setdefault(target.host, {})[str(target.address.ip)] = failure


def test_bootstrap(fleet: Fleet, prediction: Prediction, link_tests: dict[str, LinkTests]) -> None:
    """Dial over the network that NCCL chooses. If that fails, try those that the fix could name too."""
    fabric = prediction.fabric
    tried: list[list[bootstrap.Listener]] = []
    listeners = [listener for listener in prediction.listeners.values() if listener]
    while listeners not in tried and len(tried) < MOST_NETWORKS:
        tried.append(listeners)
        dial(fleet, fabric, listeners, link_tests)
        if len(listeners) == len(prediction.listeners) and not bootstrap.gaps(fabric, listeners):
            return
        if shared := bootstrap.shared_interfaces(fabric, [fabric.hosts[host] for host in prediction.listeners]):
            listeners = list(shared.values())


def measure(fleet: Fleet, snapshot: Snapshot) -> None:
    """Add the results to the hosts. One that cannot take part adds nothing, and its facts decide."""
    link_tests = {host.name: LinkTests() for host in snapshot.hosts if host.known}
    if len(link_tests) < 2:
        return
    for host in snapshot.hosts:
        host.link_tests = link_tests.get(host.name)
    trace_cables(fleet, Fabric(snapshot), secrets.token_hex(8), link_tests)
    prediction = Model(Fabric(snapshot)).predict()  # anew, with the cables that were found
    find_mtus(fleet, prediction, link_tests)
    test_bootstrap(fleet, prediction, link_tests)
    ask_hosts(fleet, "stop_listening", {host: {} for host in link_tests})
