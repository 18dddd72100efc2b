"""What a line means and what to do about it, where the line says it all."""

from collections.abc import Iterable
from typing import NamedTuple

from inspector.logs.nccl import RankLog
from inspector.logs.signatures import NCCL, Signature, standalone

ONE_INTERFACE = "Name a network that all hosts share in NCCL_SOCKET_IFNAME, and let the firewall pass every port on it."
EXACT_PORTS = "List the job's ports exactly, for each host if their names differ:\n  NCCL_IB_HCA==mlx5_0,mlx5_1"
CHECK_PLAN = "To check a launch command against the hosts and the model:\n  inspect plan hosts.yaml -- COMMAND"
ACS_MESSAGE = "The NIC was refused access to GPU memory, which usually means that ACS or the IOMMU blocks GPUDirect."
ACS_FIX = (
    "If the job works with NCCL_NET_GDR_LEVEL=0, turn ACS off on the PCIe bridges that show SrcValid+ in:\n"
    "  sudo lspci -vvv | grep ACSCtl"
)
GID_FIX = (
    "From NCCL 2.21 on, remove NCCL_IB_GID_INDEX. Before, set it on each host to the index of the RoCE v2 IPv4 "
    "entry that `show_gids` lists."
)
SAME_VALUE = "Give every rank the same value, and see that the launcher passes it on."


class Advice(NamedTuple):
    code: str
    message: str
    fix: str


def advice_of(signature: Signature) -> Advice:
    return Advice(signature.code, signature.message, signature.fix)


def errors_of_nccl() -> list[Signature]:
    """Return the causes that NCCL itself logs. Each is a fault of the process that logs it."""
    return [signature for signature in standalone("cause") if is_error_of_nccl(signature)]


def is_error_of_nccl(signature: Signature) -> bool:
    is_cause = signature.role == "cause" and not signature.in_context
    return is_cause and signature.program == NCCL and signature.severity == "error" and not signature.waits


def refusals() -> list[Signature]:
    """Return the causes that other programs log, and that stop a job whatever its peers do."""
    errors = [signature for signature in standalone("cause") if signature.severity == "error"]
    return [signature for signature in errors if signature.program != NCCL and not signature.waits]


def waits() -> list[Signature]:
    """Return the causes that also follow from a fault on another host, and so count only if there is no other."""
    return [signature for signature in standalone("cause") if signature.severity == "error" and signature.waits]


def hazards() -> list[Signature]:
    return [signature for signature in standalone("cause") if signature.severity == "warning"]


def consequences() -> list[str]:
    """Return the ids of what a rank logs when another has failed."""
    return [signature.id for signature in standalone("consequence")]


def advice_for(logs: Iterable[RankLog]) -> Advice | None:
    """Return the advice for the first line of NCCL's that names a cause."""
    for log in logs:
        for signature, _ in log.signed_lines:
            if is_error_of_nccl(signature):
                return advice_of(signature)
    return None
