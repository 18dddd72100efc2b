"""The odd host out. The slowest host sets the pace of every collective."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from inspector.checks import mtus
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, minority
from inspector.fabric.ports import Endpoint
from inspector.nccl.node import Node
from inspector.snapshot.facts import Cuda

Values = dict[str, str]  # by port, or under "" for the host itself


@dataclass(frozen=True)
class Trait:
    name: str
    fix: str
    of_port: Callable[[Endpoint], object] | None = None
    of_host: Callable[[Node], object] | None = None
    costly: bool = False  # it costs speed for certain

    def read(self, node: Node, ends: list[Endpoint]) -> Values:
        found = {end.name: self.of_port(end) for end in ends} if self.of_port else {}
        found |= {"": self.of_host(node)} if self.of_host else {}
        return {key: str(value) for key, value in found.items() if value}


def pcie_link(end: Endpoint) -> str | None:
    speed, width = end.device.trained_speed, end.device.trained_width
    return f"{speed.removesuffix(' PCIe')} x{width}" if speed and width else None


def mtu(end: Endpoint) -> int | None:
    return end.interfaces[0].mtu if end.roce and end.interfaces else None


def driver(node: Node) -> str | None:
    cuda = node.host.known.cuda if node.host.known else None
    return cuda.driver if isinstance(cuda, Cuda) and isinstance(cuda.driver, str) else None


def nvlinks(node: Node) -> str | None:
    """Of the GPU that has the fewest."""
    counts = [gpu.nvlinks for gpu in node.host.gpus if gpu.nvlinks is not None]
    return f"{min(counts)} up on the GPU with the fewest" if len(counts) > 1 else None


TRAITS = (
    Trait(
        "port rate",
        "Reseat or exchange the cable, and check the switch port's speed.",
        lambda e: e.port.rate,
        costly=True,
    ),
    Trait("PCIe link", "Power-cycle the host. If the link trains low again, reseat the card.", pcie_link, costly=True),
    Trait("MTU", "Set the others' with `sudo ip link set NETDEV mtu N`, and in netplan.", mtu, costly=True),
    Trait("NIC firmware", "Install one firmware on every host.", lambda end: end.device.firmware),
    Trait(
        "number of GPUs",
        "Compare `nvidia-smi -L`, and look for Xid errors in `dmesg`.",
        None,
        lambda n: len(n.host.gpus),
    ),
    Trait(
        "number of NVLinks",
        "Compare `nvidia-smi nvlink --status`, check nvidia-fabricmanager, and look for Xid errors in `dmesg`.",
        None,
        nvlinks,
        costly=True,
    ),
    Trait("GPU driver", "Install one driver on every host.", None, driver),
    Trait("kernel", "Boot one kernel on every host.", None, lambda node: node.host.known and node.host.known.kernel),
)


def compare(trait: Trait, values: dict[str, Values]) -> Iterator[Finding]:
    kinds = {host: frozenset(own.values()) for host, own in values.items() if own}
    if len(set(kinds.values())) < 2:
        return
    odd = minority(kinds)
    if tied := len(odd) == len(kinds):
        usual = frozenset.intersection(*kinds.values())
    else:
        usual = Counter(kinds.values()).most_common(1)[0][0]
    unusual = {host: {key: value for key, value in values[host].items() if value not in usual} for host in odd}
    if not (odd := [host for host in odd if unusual[host]]):
        return  # it only lacks a port

    def described(host: str) -> str:
        ports = grouped((value, key) for key, value in unusual[host].items())
        return "; ".join(f"{value} on {listed(keys)}" if any(keys) else value for value, keys in ports.items())

    evidence = capped(f"{listed(hosts)}: {text}" for text, hosts in grouped((described(h), h) for h in odd).items())
    others = len(kinds) - len(odd)
    yield Finding(
        code="odd-host",
        severity="info" if tied and not trait.costly else "warning",
        basis="observed",
        hosts=odd,
        message=f"The {trait.name} on {listed(odd)} differs from the other hosts'."
        if others
        else f"The {trait.name} differs between the hosts.",
        evidence=evidence + [f"the other{f' {others}' * (others > 1)}: {listed(sorted(usual))}"] * bool(others),
        fix=trait.fix,
    )


def check(case: Case) -> Iterator[Finding]:
    spare = case.model.auxiliary
    ports = {node: [lane.endpoint for lane in node.lanes if lane.endpoint not in spare] for node in case.now.known}
    for trait in TRAITS if case.uses_fabric else ():
        found = list(compare(trait, {node.name: trait.read(node, ends) for node, ends in ports.items()}))
        if found and trait.of_port is mtu:  # each cable may have its own, and mtu-mismatch compares within a subnet
            found = found if case.fabric.routed and not any(mtus.uneven(case)) else []
        yield from found
