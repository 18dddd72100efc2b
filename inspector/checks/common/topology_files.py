"""Hosts that are alike, and were given different topology files."""

from inspector.checks.context import Context
from inspector.wording import minority


def checksums(context: Context) -> dict[str, str]:
    """Return each host's checksum, which is empty where no file places its devices."""
    return {
        node.name: node.topology_file.digest if node.topology_file and node.reshaped else ""
        for node in context.prediction.known
    }


def hosts_with_another_file(context: Context) -> list[str]:
    """Return the hosts whose file is not that of the rest. Machines of different models are not compared."""
    if len({(len(node.host.gpus), len(node.rdma_ports)) for node in context.prediction.known}) > 1:
        return []
    found = checksums(context)
    return minority(found) if len(set(found.values())) > 1 else []


def files_break_connections(context: Context) -> bool:
    """Return whether hosts with different files logged different graphs, with which some connection fails."""
    prediction = context.prediction
    if not prediction.plan or not hosts_with_another_file(context):
        return False
    if len({node.graph.islands for node in prediction.known if node.graph}) < 2:
        return False
    return any(use.status == "fails" for use in prediction.all_uses(context.required))
