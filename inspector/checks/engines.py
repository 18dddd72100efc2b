"""The address of the message queue that vLLM and SGLang keep between hosts, beside NCCL and Gloo.

From get_ip in vLLM's utils/network_utils.py and get_local_ip_auto in SGLang's utils/network.py. A launcher often sets
the variable where no inventory shows it, so these are no errors.
"""

from collections.abc import Iterator

from inspector.checks import gloo, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host
from inspector.fabric.routes import look_up
from inspector.nccl import bootstrap
from inspector.nccl.bootstrap import Listener
from inspector.nccl.node import Node
from inspector.snapshot.addresses import ip_address

VARIABLES = {"vLLM": "VLLM_HOST_IP", "SGLang": "SGLANG_HOST_IP"}
OUTSIDE = ip_address("8.8.8.8")  # the engines ask the kernel for their route to this
NO_ROUTE = "there is no default route to take an address from"
MOST_LINES = 8


def choice(node: Node, variable: str) -> tuple[Listener | None, str]:
    """Where the engine would listen, if that is known, and what is wrong with that, if anything."""
    own = [one for one in bootstrap.listeners(node.host) if not one.address.ip.is_loopback]
    if value := node.settings.text(variable):
        try:
            address = ip_address(value)
        except ValueError:  # a name, which cannot be resolved from here
            return None, ""
        found = next((one for one in own if one.address.ip == address), None)
        return found, "" if found else f"{node.settings.describe(variable)} is not its address on any network"
    if variable.startswith("SGLANG") and (named := node.settings.text("SGLANG_LOCAL_IP_NIC")):
        return next((one for one in own if one.interface == named), None), ""
    route = look_up(node.host.network, ip_address("0.0.0.0"), OUTSIDE) if node.host.network else None
    found = next((one for one in own if route and one.interface == route.interface), None)
    if not found:
        return None, f"{variable} is not set, and {NO_ROUTE}"
    return found, f"{variable} is not set, and the default route leaves by {found.interface}" * found.indirect


def faults(case: Case, variable: str) -> dict[str, str]:
    chosen = {node.name: choice(node, variable) for node in case.now.known if node.host.network}
    found = {host: fault for host, (_, fault) in chosen.items() if fault}
    for source, target in bootstrap.gaps(case.fabric, (one for one, _ in chosen.values() if one)):
        found.setdefault(target.host, f"{source.host} cannot reach {target.address.ip} on {target.interface}")
    return found


def fix(case: Case, variables: list[str]) -> str:
    shared = bootstrap.shared_interfaces(case.fabric, [host for host, _ in case.known if host.network])
    if not shared:
        return f"Put every host on one wired network, and give each its own address there in {listed(variables)}."
    lines = [
        paste.assignment(variable, one.ip) + paste.remark([host])
        for host, one in shared.items()
        for variable in variables
    ]
    engine = variables[0].partition("_")[0].lower()
    rest = [f"`inspect env --engine {engine}` prints the others."] * (len(lines) > MOST_LINES)
    return "\n".join(["Unless your launcher does, give each host its own address:", *lines[:MOST_LINES], *rest])


def check(case: Case) -> Iterator[Finding]:
    launch = case.run.launch
    users = [name for name in gloo.engines(case) if name in VARIABLES and len(case.hosts) > 1]
    # An image may hold both, and a variable shows which is meant.
    users = [name for name in users if any(node.settings.text(VARIABLES[name]) for node in case.now.known)] or users
    # The launch is one host's, and shows only that the others have a value too.
    users = [name for name in users if not (launch and VARIABLES[name] in launch.env)]
    found = {name: own for name in users if (own := faults(case, VARIABLES[name]))}
    reasons = grouped(item for own in found.values() for item in own.items())
    if reasons:
        yield Finding(
            code="engine-address",
            # SGLang then takes the address of the host's name, and vLLM says so itself.
            severity="info" if all(own[0].endswith(NO_ROUTE) for own in reasons.values()) else "warning",
            hosts=list(reasons),
            message=f"The message queue of {listed(found)} on {listed(reasons)} may be out of the other hosts' reach. "
            "The engine then freezes after NCCL has connected.",
            evidence=capped(per_host(list(reasons), lambda host: reasons[host][0]), 5),
            fix=fix(case, [VARIABLES[name] for name in found]),
        )
