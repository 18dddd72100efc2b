"""The addresses of the Gloo group that engines form beside NCCL's.

From torch's ProcessGroupGloo.cpp (create_default, createDefaultDevice) and Gloo's transport/tcp/device.cc.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inspector.fabric.links import Fabric
from inspector.nccl import bootstrap
from inspector.nccl.bootstrap import Listener
from inspector.snapshot.addresses import ip_address, ip_interface
from inspector.snapshot.facts import Host, Unreadable

SETTING = "GLOO_SOCKET_IFNAME"
FALLBACK = ip_interface("127.0.0.1")


@dataclass(frozen=True)
class Choice:
    host: str
    listener: Listener | None  # None if the interface that was named has no address
    reason: str


@dataclass(frozen=True)
class Fault:
    kind: Literal["loopback", "interface"]
    host: str
    reason: str


def named(host: Host) -> list[str]:
    """Exact names. torch reads only the environment, and ignores a value of one character."""
    inherited = host.known.environment.get(SETTING, "") if host.known else ""
    value = host.env[SETTING].value if SETTING in host.env else inherited
    return value.removesuffix(",").split(",") if len(value) > 1 else []


def choices(host: Host) -> list[Choice]:
    """One for each mesh that Gloo would form, and none if the facts cannot tell."""
    if not (host.known and host.network):
        return []
    own = [
        Listener(host.name, one.name, ip_interface(text)) for one in host.network.interfaces for text in one.addresses
    ]
    own.sort(key=lambda one: one.address.version)
    if names := named(host):
        found = {one.interface: one for one in reversed(own)}
        return [Choice(host.name, found.get(name), f"{SETTING} names {name!r}") for name in names]
    resolved, fallback = host.known.own_addresses, Listener(host.name, "lo", FALLBACK)
    if isinstance(resolved, Unreadable) and resolved.is_name_lookup_failure:
        return [Choice(host.name, fallback, "its host name does not resolve")]
    if not isinstance(resolved, list):
        return []
    for address in (ip_address(text.partition("%")[0]) for text in resolved):  # the first that can be bound
        reason = f"its host name resolves to {address}"
        if address.is_loopback:
            return [Choice(host.name, Listener(host.name, "lo", ip_interface(str(address))), reason)]
        if listener := next((one for one in own if one.address.ip == address), None):
            return [Choice(host.name, listener, reason)]
    return [Choice(host.name, fallback, f"its host name resolves to {', '.join(resolved)}, which it does not have")]


def on_one_machine(fabric: Fabric, host: str) -> bool:
    """Return whether every other host was measured to share this one's network stack, and so its loopback."""
    return all(bootstrap.shares_network_stack(fabric, other, host) for other in fabric.hosts if other != host)


def mesh_faults(fabric: Fabric, mesh: dict[Listener, str]) -> Iterator[Fault]:
    """Of every two ranks, the one with the higher address connects to the other."""
    local = [one for one in mesh if one.address.ip.is_loopback and not on_one_machine(fabric, one.host)]
    families: list[int] = [one.address.version for one in mesh]
    if len(mesh) < 2:
        return
    highest = max(mesh, key=lambda one: one.address.ip.packed)
    if local and (local != [highest] or len(set(families)) > 1):
        yield from (Fault("loopback", one.host, mesh[one]) for one in local)
    elif len(set(families)) > 1:
        odd = min((6, 4), key=families.count)
        for one in (one for one in mesh if one.address.version == odd):
            yield Fault("interface", one.host, f"{mesh[one]}, which gives IPv{odd}, and Gloo does not mix families")
    else:
        for source, target in bootstrap.gaps(fabric, mesh):
            if source.address.ip.packed >= target.address.ip.packed:
                reason = f"{mesh[target]}, and {source.host} cannot reach {target.address.ip} there"
                yield Fault("interface", target.host, reason)


def faults(fabric: Fabric) -> list[Fault]:
    known = [own for own in map(choices, fabric.hosts.values()) if own]
    absent = [one for own in known for one in own if not one.listener]
    if absent:
        return [Fault("interface", one.host, f"{one.reason}, and no such interface has an address") for one in absent]
    counts = [len(own) for own in known]
    if len(set(counts)) > 1:
        reason = f"{SETTING} names more interfaces than on other hosts"
        return [Fault("interface", own[0].host, reason) for own in known if len(own) > min(counts)]
    meshes = ({one.listener: one.reason for one in mesh if one.listener} for mesh in zip(*known, strict=True))
    return [fault for mesh in meshes for fault in mesh_faults(fabric, mesh)]
