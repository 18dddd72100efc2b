"""What NCCL's warnings mean. The texts are those of NCCL 2.4 to 2.32."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Literal

Fault = Literal["queue-pair", "completion", "registration", "version", "socket"]
# Warnings after which the operation cannot succeed. Many others appear in healthy runs.
FAULTS: dict[Fault, re.Pattern[str]] = {
    "queue-pair": re.compile(r"ibv_modify_qp failed"),
    "completion": re.compile(r"Got (completion|CQE)\b.*(error|status)"),
    "registration": re.compile(r"ibv_(reg_mr\w*|create_cq|create_qp) failed(.*allocate memory|$)"),
    "version": re.compile(r"Mismatched NCCL version|NCCL version mismatch|Bootstrap Root : mismatch"),
    "socket": re.compile(
        r"[Cc]onnect.*(No route to host|timed out|unreachable|exceeded timeouts)"
        r"|no socket interface found|No usable listening|NET/Socket : no interface found"
    ),
}
# These are a cause only if the process got no further. The first that matches counts.
OTHERS = {
    "harmless": re.compile(
        r"\[Service thread\]|Failed to execute operation (Close|Stop)|SHARP coll init error|driver shutting down"
        r"|async (error )?event ?: (client rereg|GID table|port active|SM change|LID change|P_Key|communication estab)"
        r"|GID table changed|Could not find:? ?(\S*libnccl|\S+\.so|a path for pattern)|Failed to load external plugin"
        r"|dlvsym failed|cpumap|Missing \"iommu=pt\"|NUMA auto balancing|Failed to open libibverbs|No device found"
        r"|Unable to (open|query) device|has a different number of devices|Profiler init failed|No NVML device handle"
        r"|is being ignored|cap it to|[Ll]imiting (value )?to|disabling CollNet|Cannot initialize CollNet"
        r"|^NET/OFI .*(initialization failed|Only EFA provider|Unable to find)"
    ),
    "port-flap": re.compile(r"async (error )?event ?: port error"),
    # Before 2.24 a bug turns a connect that was refused or timed out into one that was aborted.
    "unaccepted": re.compile(
        r"[Cc]onnect\b.*(Connection refused|caused connection abort|exceeded (retries|error retry))"
    ),
    "lost-peer": re.compile(
        r"Connection (closed|reset) by|Connection refused|Broken pipe|remote process exited|caused connection abort"
        r"|exceeded (retries|error retry)|Failed to execute operation|Socket recv failed while polling"
        r"|Proxy Call to rank|communicator encountered a fatal error"
    ),
    "shared-memory": re.compile(r"(creat|extend|allocat)\w* .*(shared memory|/dev/shm)|posix_fallocate failed"),
    "foreign-memory": re.compile(r"attaching to shared memory"),
    "duplicate-gpu": re.compile(r"Duplicate GPU detected|Multiple Ranks are using the same GPU"),
    "duplicate-rank": re.compile(r"has already checked in|Invalid rank requested"),
    "truncated": re.compile(r"[Mm]essage truncated|collective mismatch"),
    "other-call": re.compile(r"Mismatched collective detected"),
    "other-transport": re.compile(r"wrong type (3 != 4|4 != 3)"),  # enum ncclSocketType
    "link-layer": re.compile(r"is incompatible with the local|incompatible devices|devices with different link"),
    "port-count": re.compile(r"Detected mixed local Net device counts"),
    "no-queue": re.compile(r"ibv_create_(cq|qp) failed"),
    "unregistered": re.compile(r"ibv_reg_\w+ failed"),
    "no-algorithm": re.compile(r"[Nn]o algorithm/protocol available|Unrecognized (element|prefix) token"),
    "gid-table": re.compile(r"ncclIbRoceGetVersionNum"),
    "no-partition": re.compile(r"not found in PKey table"),
    "root-subnet": re.compile(r"No interface found in the same subnet"),
    "no-network": re.compile(r"network \S+ not found|Failed to initialize any NET plugin"),
    "ring-build": re.compile(r"SWITCHLESS/HARDENED: (?!skipping|listener slot)"),
    "port-event": re.compile(r"async fatal event|(?<!non-fatal )async (error )?event ?:"),
    "nvls": re.compile(r"Failed to bind NVLink SHARP|Cuda failure(?!.*out of memory).* in \S*nvls\.cc$"),
    "peer-access": re.compile(
        r"peer (access is not supported|mapping resources)|open CUDA IPC handle|peer with device"
    ),
    "nvml": re.compile(r"nvml\w+\(\S*\) failed|Failed to open libnvidia-ml"),
    "gpu-memory": re.compile(r"Cuda failure.*out of memory|Failed to CUDA (host alloc|calloc|malloc)"),
    "cuda": re.compile(r"Cuda failure|CUDA driver version is insufficient"),
}
STATUS = re.compile(r"(?:with error |status=(?:\w+\()?)(\d{1,3})\b")
GIDS = re.compile(r"localGid ?([\da-f:.]+) remoteGids? ?([\da-f:.]+)")
REFUSED, FLUSHED, UNANSWERED = 4, 5, 12  # of enum ibv_wc_status


def kind_of(text: str) -> str:
    return next(
        (kind for table in (FAULTS, OTHERS) for kind, pattern in table.items() if pattern.search(text)), "unknown"
    )


def gid_address(text: str | int | None) -> str | None:
    try:
        address = IPv6Address(text)
    except ValueError:
        return None
    return None if address.is_unspecified else str(address.ipv4_mapped or address)


@dataclass(frozen=True)
class Completion:
    status: int | None  # enum ibv_wc_status
    local: str | None
    remote: str | None

    @classmethod
    def parse(cls, text: str) -> "Completion":
        status, gids = STATUS.search(text), GIDS.search(text)
        local, remote = map(gid_address, gids.groups() if gids else (None, None))
        return cls(int(status[1]) if status else None, local, remote)
