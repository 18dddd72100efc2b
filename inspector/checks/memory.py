"""What keeps the NIC from registering NCCL's buffers."""

from collections.abc import Iterator

from inspector.checks.case import Case
from inspector.checks.containers import add_flags
from inspector.checks.finding import Finding, Gap, listed, per_host, unique
from inspector.checks.hosts import LOCK_FLAGS
from inspector.snapshot.facts import HostFacts, Memory

ENOUGH_LOCKED = 1 << 30
FEW_CONNECTIONS = 64 << 20  # each takes about 9 MiB; the usual defaults are 64 KiB and 8 MiB


def registering(case: Case) -> dict[str, HostFacts]:
    return {host.name: facts for host, facts in case.known if case.uses_fabric and host.devices}


def limited(case: Case, enough: int) -> dict[str, int]:
    limits = {host: one.locked_memory for host, one in registering(case).items() if not one.may_exceed_lock_limit}
    return {host: limit for host, limit in limits.items() if limit is not None and limit < enough}


def with_handover(case: Case) -> list[str]:
    memories = {host: facts.memory for host, facts in registering(case).items() if isinstance(facts.memory, Memory)}
    return [host for host, memory in memories.items() if memory.cma_free and not memory.cma_total]


def check(case: Case) -> Iterator[Finding]:
    users = registering(case)
    if low := limited(case, ENOUGH_LOCKED):
        yield Finding(
            code="memory-registration",
            severity="warning",
            hosts=list(low),
            message=f"The locked-memory limit on {listed(low)} may be too low for NCCL to register its buffers.",
            evidence=per_host(list(low), lambda host: f"ulimit -l is {low[host] // 1024} KiB"),
            fix=add_flags(LOCK_FLAGS, "`cap_add: [IPC_LOCK]` and `ulimits: {memlock: -1}`")
            + " A rootless runtime needs the login's own limit raised first."
            if all(users[host].container for host in low)
            else "Start containers with --ulimit memlock=-1. For logins, run this and log in again:\n"
            "  echo '* - memlock unlimited' | sudo tee /etc/security/limits.d/rdma.conf",
        )
    if handed_over := with_handover(case):
        yield Finding(
            code="memory-registration",
            severity="warning",
            hosts=handed_over,
            message=f"Kexec handover is on in the kernel of {listed(handed_over)}, which can make ibv_reg_mr fail.",
            evidence=per_host(
                handed_over, lambda host: f"kernel {users[host].kernel}; CmaTotal is 0 and CmaFree is not"
            ),
            fix="Add kho=off to the kernel command line and reboot, or go back to kernel 6.17.",
        )


def gaps(case: Case) -> Iterator[Gap]:
    """These fail too often for a prediction to say `ready`, and not so surely as to be errors."""
    if not case.ranks and (hosts := unique([*limited(case, FEW_CONNECTIONS), *with_handover(case)])):
        yield Gap(hosts, "NCCL may be unable to register its buffers; a live run settles it")
