"""Hosts that cannot be inspected, or that lack what RDMA needs."""

from collections.abc import Iterator, Mapping

from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.containers import add_flags
from inspector.checks.finding import Finding, Gap, capped, grouped, listed, naming, per_host, ranges
from inspector.nccl.settings import Settings
from inspector.snapshot.facts import Host, HostFacts, Unreached, Unreadable, Verbs

LOCK_FLAGS = "--cap-add IPC_LOCK --ulimit memlock=-1"
CONTAINER_FLAGS = f"--device /dev/infiniband {LOCK_FLAGS}"
OR_TCP = "\nIf TCP is what you want, set NCCL_IB_DISABLE=1 on every host."


def unreachable(case: Case) -> Iterator[Finding]:
    lost = {host.name: host.facts for host in case.hosts if isinstance(host.facts, Unreached)}
    lost |= case.run.live.lost if case.run.live else {}
    for (cause, fix), hosts in grouped(((why.cause, why.fix), host) for host, why in lost.items()).items():
        if case.fabric.large and 2 * len(lost) < len(case.hosts):
            fix += f"\nOr go on with the hosts that answer:\n  --exclude {paste.word(','.join(ranges(lost)))}"
        yield Finding(
            code="host-unreachable",
            severity="warning",
            basis="observed",
            hosts=hosts,
            message=naming(f"{listed(hosts)} could not be inspected: {cause.rstrip('.')}.", hosts),
            evidence=capped(per_host([host for host in hosts if lost[host].detail], lambda host: lost[host].detail)),
            fix=naming(fix, hosts),
        )


def missing_in_container(facts: HostFacts) -> tuple[str, str, str] | None:
    devices = add_flags(
        CONTAINER_FLAGS, "`devices: [/dev/infiniband]`, `cap_add: [IPC_LOCK]` and `ulimits: {memlock: -1}`"
    )
    install = "Add this to the image:\n  RUN apt-get update && apt-get install -y libibverbs1 ibverbs-providers"
    if isinstance(facts.verbs, Unreadable) or (facts.verbs and facts.verbs.devices):
        return None
    if not (isinstance(facts.device_nodes, list) and facts.device_nodes):
        fix = devices if facts.verbs else f"{devices}\nThe image also lacks libibverbs. {install}"
        return "no-rdma-device", "the container lacks the host's /dev/infiniband", fix
    if facts.verbs is None:
        return "no-verbs-library", "the image has no libibverbs.so.1", install
    fix = f"{install}\nIf it has them, the devices may be mounted with -v, which does not let it open them. {devices}"
    return "no-verbs-library", "the image's libibverbs opens none of the RDMA devices", fix


def missing_rdma(facts: HostFacts) -> tuple[str, str, str] | None:
    """The code, the cause and the fix."""
    if facts.container and facts.container.host_devices and facts.container.host_device_nodes:
        return missing_in_container(facts)
    if facts.devices == []:
        fix = (
            "On a DGX Spark the ConnectX leaves the PCI bus while no cable is in: plug one in. "
            "Elsewhere load the driver:\n  sudo modprobe mlx5_ib"
        )
        return "no-rdma-device", "/sys/class/infiniband lists no device", fix
    install = "Install the library and its providers:\n  sudo apt install libibverbs1 ibverbs-providers"
    if facts.verbs is None:
        return "no-verbs-library", "libibverbs.so.1 does not load", install
    if not isinstance(facts.verbs, Verbs) or facts.verbs.devices:
        return None
    if isinstance(facts.device_nodes, list) and any(name.startswith("uverbs") for name in facts.device_nodes):
        fix = f"{install}\nIf they are there, check that this user may open /dev/infiniband/uverbs*."
        return "no-verbs-library", "libibverbs opens none of the RDMA devices", fix
    fix = (
        f"Give a container the devices:\n  {CONTAINER_FLAGS}\nOn a host, load their driver:\n  sudo modprobe ib_uverbs"
    )
    return "no-rdma-device", "/dev/infiniband has no uverbs device", fix


def rdma(case: Case) -> Iterator[Finding]:
    builtin = [
        (host, facts)
        for host, facts in case.known
        if case.now.nodes[host.name].transport != "plugin" and not host.foreign
    ]
    faults = ((fault, host.name) for host, facts in builtin if (fault := missing_rdma(facts)))
    effect = "falls back on TCP without a word" if "IB" not in case.now.transports else "cannot join the other ranks"
    for (code, cause, fix), hosts in grouped(faults).items() if case.uses_fabric else ():
        message = f"On {listed(hosts)}, {cause}, so NCCL {effect}."
        fix += OR_TCP
        yield Finding(code=code, severity="error", hosts=hosts, message=message, fix=fix)


def left_alone(reasons: Mapping[str, str], what: str, *ways: str) -> Iterator[Finding]:
    """`what` was not done, on the hosts that have a reason. `ways` are the command's own ways round that."""
    if reasons:
        yield Finding(
            code="gpu-busy",
            severity="warning",
            basis="observed",
            hosts=list(reasons),
            message=f"{what}, because that could disturb a job on {listed(reasons)}.",
            evidence=capped(per_host(list(reasons), reasons.__getitem__)),
            fix=f"{', '.join(['Stop the job and run again', *ways])}, or run anyway with --force.",
        )


def busy(case: Case) -> Iterator[Finding]:
    reasons = {one.host: one.reason for one in (case.run.live.obstacles if case.run.live else []) if one.kind == "busy"}
    return left_alone(reasons, "NCCL was not run", "settle for the prediction with --no-run")


def unresolved(facts: HostFacts) -> Iterator[str]:
    """Why it is not known which libnccl the job loads."""
    if isinstance(facts.torch, Unreadable):
        yield f"which libnccl torch loads is not known: {facts.torch.reason}; mend `import torch`, or set nccl.library"
    elif facts.library is None:
        yield "no libnccl.so.2 was found; name the job's `container`, `python` or `nccl.library` in hosts.yaml"


def see(command: str) -> str:
    return f"see that `{command}` works where the job runs"


def unreadable(host: Host, facts: HostFacts, uses_fabric: bool) -> Iterator[str]:
    if isinstance(facts.network, Unreadable):
        yield f"its addresses and routes could not be read: {facts.network.reason}; {see('ip route')}"
    if isinstance(facts.cuda, Unreadable):
        yield f"its GPUs could not be read: {facts.cuda.reason}; {see('nvidia-smi')}"
    elif not (facts.cuda and facts.cuda.gpus):
        settings = Settings.of(host)
        if "CUDA_VISIBLE_DEVICES" in settings.variables:
            yield f"no GPU is visible with {settings.describe('CUDA_VISIBLE_DEVICES')}; correct or remove that"
        else:
            yield "no GPU is visible; see that `nvidia-smi -L` lists one where the job runs"
    yield from unresolved(facts)
    if uses_fabric:
        tables = (
            [port.gids for device in facts.devices for port in device.ports] if isinstance(facts.devices, list) else []
        )
        subjects = [("RDMA devices", facts.devices), ("verbs devices", facts.verbs), ("net plugins", facts.plugins)]
        for subject, fact in [*subjects, *(("GID table", table) for table in tables)]:
            if isinstance(fact, Unreadable):
                advice = "try again with NCCL_NET_PLUGIN=none" if fact is facts.plugins else see("ibv_devinfo -v")
                yield f"its {subject} could not be read: {fact.reason}; {advice}"


def gaps(case: Case) -> Iterator[Gap]:
    pairs = [
        (reason, host.name) for host, facts in case.known for reason in set(unreadable(host, facts, case.uses_fabric))
    ]
    for reason, hosts in sorted(grouped(pairs).items()):
        yield Gap(hosts, reason)


def check(case: Case) -> Iterator[Finding]:
    for subject in (unreachable, rdma, busy):
        yield from subject(case)
