"""The interface on which the ranks find each other."""

from collections import Counter
from collections.abc import Iterator

from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, listed
from inspector.checks.remedies import instructions
from inspector.checks.settings import present
from inspector.nccl import bootstrap


def fix(case: Case) -> str:
    shared = bootstrap.shared_interfaces(case.fabric, [host for host, _ in case.known if host.network])
    if not shared:
        return "Put every host on one network, such as a management LAN, and name it in NCCL_SOCKET_IFNAME."
    edits: dict[str, dict[str, str | None]] = {}
    for host, listener in shared.items():
        edits[host] = {"NCCL_SOCKET_IFNAME": bootstrap.exact_name(case.fabric.hosts[host], listener.interface)}
        edits[host] |= {
            n: None for n in ("NCCL_COMM_ID", "NCCL_SOCKET_FAMILY") if case.now.nodes[host].settings.text(n)
        }
    return instructions(case, edits)


def check(case: Case) -> Iterator[Finding]:
    listeners, gaps = case.now.listeners, case.now.bootstrap_gaps
    if without := [host for host, listener in listeners.items() if not listener]:
        rooted = all(case.now.nodes[host].settings.text("NCCL_COMM_ID") for host in without)
        wanted = "is in the subnet of NCCL_COMM_ID" if rooted else "matches the settings"
        family = ["NCCL_SOCKET_FAMILY"] * any(case.now.nodes[h].settings.text("NCCL_SOCKET_FAMILY") for h in without)
        yield Finding(
            code="bootstrap-interface",
            severity="error",
            hosts=without,
            message=f"No running interface with an address on {listed(without)} {wanted}, so init fails.",
            evidence=present(case, without, "NCCL_COMM_ID" if rooted else "NCCL_SOCKET_IFNAME", *family)
            + capped(
                f"{host} has {listed(one.interface for one in bootstrap.listeners(case.fabric.hosts[host]))}"
                for host in without
            ),
            fix=fix(case),
        )
    elif gaps:
        involved = Counter(end.host for pair in gaps for end in pair)
        yield Finding(
            code="bootstrap-interface",
            severity="error",
            hosts=[host for host in listeners if involved[host] == max(involved.values())],
            message="The ranks would look for each other on interfaces that not all of them can reach, so init hangs.",
            evidence=capped((f"{source} cannot reach {target}" for source, target in gaps), 4)
            + present(case, list(listeners), "NCCL_SOCKET_IFNAME"),
            fix=fix(case),
        )
