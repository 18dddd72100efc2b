"""The addresses of the Gloo group that engines form beside NCCL's.

From torch's ProcessGroupGloo.cpp (create_default, createDefaultDevice) and Gloo's transport/tcp/device.cc.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inspector.facts.addresses import ip_address, ip_interface
from inspector.facts.snapshot import Host, Unreadable
from inspector.model.fabric.segments import Fabric
from inspector.model.nccl import bootstrap
from inspector.model.nccl.bootstrap import Listener

SETTING = "GLOO_SOCKET_IFNAME"
FALLBACK = ip_interface("127.0.0.1")


@dataclass(frozen=True)
class Choice:
    """The address that Gloo listens on, and why it takes that one."""

    host: str
    listener: Listener | None  # None if the interface that was named has no address
    reason: str


@dataclass(frozen=True)
class Fault:
    """Why Gloo would not connect to a host."""

    kind: Literal["loopback", "interface"]
    host: str
    reason: str


def named_interfaces(host: Host) -> list[str]:
    """Return the names in GLOO_SOCKET_IFNAME, which are exact.

    torch reads only the environment, and ignores a value of one character.
    """
    value = ""
    if SETTING in host.env:
        value = host.env[SETTING].value
    elif host.known:
        value = host.known.environment.get(SETTING, "")
    if len(value) <= 1:
        return []
    return value.removesuffix(",").split(",")


def choice_by_host_name(host: str, resolved: list[str], available: list[Listener]) -> Choice:
    """Return the first address of the host's name that can be bound, or else loopback."""
    for text in resolved:
        address = ip_address(text.partition("%")[0])
        reason = f"its host name resolves to {address}"
        if address.is_loopback:
            return Choice(host, Listener(host, "lo", ip_interface(str(address))), reason)
        for listener in available:
            if listener.address.ip == address:
                return Choice(host, listener, reason)
    reason = f"its host name resolves to {', '.join(resolved)}, which it does not have"
    return Choice(host, Listener(host, "lo", FALLBACK), reason)


def choices(host: Host) -> list[Choice]:
    """Return a choice for each mesh that Gloo would form, and none if the facts cannot tell."""
    if not (host.known and host.network):
        return []
    available = [
        Listener(host.name, interface.name, ip_interface(text))
        for interface in host.network.interfaces
        for text in interface.addresses
    ]
    available.sort(key=lambda listener: listener.address.version)
    if names := named_interfaces(host):
        first_on: dict[str, Listener] = {}
        for listener in available:
            first_on.setdefault(listener.interface, listener)
        return [Choice(host.name, first_on.get(name), f"{SETTING} names {name!r}") for name in names]

    resolved = host.known.own_addresses
    if isinstance(resolved, list):
        return [choice_by_host_name(host.name, resolved, available)]
    if isinstance(resolved, Unreadable) and resolved.is_name_lookup_failure:
        return [Choice(host.name, Listener(host.name, "lo", FALLBACK), "its host name does not resolve")]
    return []


def on_one_machine(fabric: Fabric, host: str) -> bool:
    """Return whether every other host was measured to share this one's network stack, and so its loopback."""
    return all(bootstrap.shares_network_stack(fabric, other, host) for other in fabric.hosts if other != host)


def mesh_faults(fabric: Fabric, mesh: dict[Listener, str]) -> Iterator[Fault]:
    """Yield the faults of one mesh, which holds each host's listener with the reason for it.

    Of every two ranks, the one with the higher address connects to the other. So nobody connects to the highest.
    """
    if len(mesh) < 2:
        return
    on_loopback = [
        listener for listener in mesh if listener.address.ip.is_loopback and not on_one_machine(fabric, listener.host)
    ]
    families: list[int] = [listener.address.version for listener in mesh]
    mixes_families = len(set(families)) > 1
    highest = max(mesh, key=lambda listener: listener.address.ip.packed)
    if on_loopback and (on_loopback != [highest] or mixes_families):
        for listener in on_loopback:
            yield Fault("loopback", listener.host, mesh[listener])
    elif mixes_families:
        rarer = min((6, 4), key=families.count)
        for listener, why_chosen in mesh.items():
            if listener.address.version == rarer:
                reason = f"{why_chosen}, which gives IPv{rarer}, and Gloo does not mix families"
                yield Fault("interface", listener.host, reason)
    else:
        for source, target in bootstrap.gaps(fabric, mesh):
            if source.address.ip.packed >= target.address.ip.packed:
                reason = f"{mesh[target]}, and {source.host} cannot reach {target.address.ip} there"
                yield Fault("interface", target.host, reason)


def faults(fabric: Fabric) -> list[Fault]:
    """Return why Gloo would not connect, among the hosts whose choices are known."""
    by_host = {name: host_choices for name, host in fabric.hosts.items() if (host_choices := choices(host))}
    found = []
    for host, host_choices in by_host.items():
        for choice in host_choices:
            if not choice.listener:
                found.append(Fault("interface", host, f"{choice.reason}, and no such interface has an address"))
    if found:
        return found

    counts = {len(host_choices) for host_choices in by_host.values()}
    if len(counts) > 1:
        reason = f"{SETTING} names more interfaces than on other hosts"
        return [Fault("interface", host, reason) for host in by_host if len(by_host[host]) > min(counts)]

    for mesh in zip(*by_host.values(), strict=True):
        found += mesh_faults(fabric, {choice.listener: choice.reason for choice in mesh if choice.listener})
    return found
