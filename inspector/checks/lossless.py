"""RoCE traffic that the NICs' flow control does not cover. It passes every light test, and is dropped under load."""

from collections.abc import Iterator

from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host, ranges
from inspector.checks.remedies import instructions
from inspector.checks.settings import present
from inspector.nccl.node import Node
from inspector.snapshot.facts import Port

SETTING = "NCCL_IB_TC"
USUAL_DSCP = 26  # that of NVIDIA's guides to RoCE
SWITCHLESS = ("pair", "mesh", "ring", "chain")


def traffic_class(node: Node, port: Port) -> int:
    """The DSCP is its top six bits (ncclIbConnectImpl in transport/net_ib/connect.cc, v2.30.7-1)."""
    return max(0, node.settings.number(SETTING, 0)) % 256 if port.traffic_class is None else port.traffic_class


def lossy(case: Case, node: Node) -> Iterator[tuple[str, Port, list[int]]]:
    """Each port with the values that would be lossless. A fabric without PFC is lossy by design."""
    for end in (lane.endpoint for lane in node.lanes):
        covered = end.port.lossless_dscp if isinstance(end.port.lossless_dscp, list) else []
        if covered and end not in case.model.auxiliary and traffic_class(node, end.port) >> 2 not in covered:
            yield end.name, end.port, covered


def fix(case: Case, found: dict[str, list[tuple[str, Port, list[int]]]]) -> str:
    ports = [one for own in found.values() for one in own]
    if any(port.traffic_class is not None for _, port, _ in ports):
        return f"Correct /sys/class/infiniband/DEVICE/tc/1/traffic_class, which overrules {SETTING}: it is DSCP x 4."
    if not (shared := set.intersection(*(set(covered) for _, _, covered in ports))):
        return "No DSCP is lossless on all of these ports. Give them one map, as `mlnx_qos -i NETDEV` shows it."
    dscp = USUAL_DSCP if USUAL_DSCP in shared else min(shared)
    # A connection takes the class of the side that makes it, so every host needs the setting.
    lines = instructions(case, {node.name: {SETTING: str(dscp << 2)} for node in case.now.known})
    return f"{SETTING} is DSCP x 4. Ask which DSCP your switches keep lossless; if it is {dscp}:\n{lines}"


def check(case: Case) -> Iterator[Finding]:
    # A plugin may take the class from elsewhere.
    nodes = [node for node in case.now.known if case.uses_fabric and node.transport == "IB"]
    found = {node.name: own for node in nodes if (own := list(lossy(case, node)))}

    def described(host: str) -> str:
        node = case.now.nodes[host]
        kinds = grouped(((traffic_class(node, port) >> 2, *covered), name) for name, port, covered in found[host])
        return "; ".join(
            f"DSCP {dscp} is sent on {listed(names)}, where PFC covers {listed(ranges(covered))}"
            for (dscp, *covered), names in kinds.items()
        )

    if found:
        yield Finding(
            code="lossy-traffic",
            severity="info" if case.shape.kind in SWITCHLESS and case.now.one_gpu_each else "warning",
            hosts=list(found),
            message=f"NCCL's traffic on {listed(found)} is outside the class that the NICs keep lossless, "
            "so a switch can drop it under load.",
            evidence=capped(per_host(list(found), described), 4) + present(case, list(found), SETTING),
            fix=fix(case, found),
        )
