"""What is amiss in a job's set-up, and need not have stopped it."""

import re
from collections import Counter
from collections.abc import Iterator

from inspector.checks.affinity import TOPOLOGY_FIX
from inspector.checks.finding import Finding, capped, grouped, listed, minority
from inspector.checks.logs import advice, progress
from inspector.checks.logs.advice import SAME_VALUE
from inspector.checks.logs.wording import found, found_by
from inspector.checks.plugins import PAIR_FIX
from inspector.logs import events as e
from inspector.logs import signatures
from inspector.logs.job import Job, Line, Process
from inspector.nccl.agreement import NUMBERS

# A DGX Spark's cable is two devices, one in each PCI domain.
FIRST_HALF, SECOND_HALF = re.compile(r"rocep1s0f\d"), re.compile(r"roceP2p1s0f\d")
LARGE_BYTES, DEGRADED_GB_PER_S = 1 << 26, 5


def device_lines(processes: list[Process]) -> list[Line]:
    return [(one, seen) for one in processes for seen in one.log.of(e.Devices).values()]


def is_spark(job: Job, process: Process) -> bool:
    return job.on_sparks or any(map(FIRST_HALF.fullmatch, process.log.devices.values()))


def libraries(job: Job) -> Iterator[Finding]:
    fix = "Keep one libnccl: replace the file in the nvidia-nccl wheel. `inspect verify` shows what each rank loads."
    for process in job.processes:
        versions = process.log.of(e.Version)
        loaded = {one.number: seen for one, seen in versions.items() if one.origin != "headers"}
        built = {one.number: seen for one, seen in versions.items() if one.origin == "headers"}
        if process.host and len(loaded) > 1:
            message = f"One process uses two NCCL libraries, {listed(loaded)}."
        elif built and loaded and not built.keys() & loaded.keys():
            message = f"nccl-tests was built with NCCL {listed(built)}, and loaded {listed(loaded)}."
        else:
            continue
        lines = [(process, seen) for seen in (built | loaded).values()]
        finding = found(job, "nccl-shadowed", lines, message, fix, "warning")
        finding.evidence = capped(process.cite(seen) for _, seen in lines)
        yield finding
        return
    if twice := job.noted("duplicate-runtime"):
        yield found_by(job, signatures.by_id()["duplicate-runtime"], twice)


def halves(job: Job) -> Iterator[Finding]:
    def unlisted(process: Process) -> bool:
        names = process.log.devices.values()
        return any(map(FIRST_HALF.fullmatch, names)) != any(map(SECOND_HALF.fullmatch, names))

    def leaves_second_half(process: Process) -> list[Line]:
        name = process.log.device_name
        moved = {one: seen for one, seen in process.log.of(e.Override).items() if SECOND_HALF.match(name(one.old))}
        return [] if any(SECOND_HALF.match(name(one.new)) for one in moved) else [(process, s) for s in moved.values()]

    effect = "one of the two PCI functions of each cable, for about 13 GB/s where 23 are possible."
    fix = "Give each function an address in a subnet of its own, and list all of them in NCCL_IB_HCA."
    if job.spans_hosts and (lines := device_lines(list(filter(unlisted, job.named)))):
        yield found(job, "half-bandwidth", lines, f"NCCL was given only {effect}", fix, "warning")
    elif lines := [line for one in job.named for line in leaves_second_half(one)]:
        fix += " A patched NCCL may advertise two devices only."
        yield found(job, "half-bandwidth", lines, f"Routing moves the traffic to {effect}", fix, "warning")


def speed(job: Job) -> Iterator[Finding]:
    smallest = [one.value for _, one, _ in job.of(e.Measured) if one.kind == "smallest-bytes"]
    slow = [
        (process, seen)
        for process, one, seen in job.of(e.Measured)
        if one.kind == "bus-bandwidth" and 0 < one.value < DEGRADED_GB_PER_S
    ]
    large = bool(smallest) and min(smallest) >= LARGE_BYTES  # small sizes pull the average down
    if slow and large and job.on_sparks and job.spans_hosts and "Socket" not in job.networks:
        fix = "If NCCL used RDMA, the NIC came up degraded: reboot both ends with the cables in."
        yield found(job, "slow-link", slow, "The bus bandwidth is a fraction of what DGX Sparks reach.", fix, "warning")


def logged(job: Job) -> Iterator[Finding]:
    for signature in advice.hazards():
        if signature.level != "DIAG" and (lines := job.noted(signature.id)):
            yield found_by(job, signature, lines)


def crowding(job: Job) -> Iterator[Finding]:
    """Hosts that have a port for each GPU, and use only some."""
    idle, uneven = [], []
    for own in grouped((one.host, one) for one in job.named).values():
        used = {one.device for process in own for one in process.log.of(e.Used)}
        plain = all(job.connected(one) and not (one.log.fused or one.log.overrides) for one in own)
        if plain and 1 < len(used) < len(own[0].log.devices) == len({rank for one in own for rank in one.ranks}):
            idle.append(own[0])
            # Few channels leave GPUs without a port, and a board with a port for two GPUs shares all alike.
            direct = [{one.device for one in process.log.of(e.Used) if not one.relayed} for process in own]
            counts = Counter(device for devices in direct for device in devices)
            if all(len(devices) == 1 for devices in direct) and len(set(counts.values())) > 1:
                uneven.append(own[0])
    if job.torn or job.folded:
        return
    if uneven:
        message = "A host has a port for each GPU, and NCCL sends several GPUs through one while another stays idle."
        yield found(job, "gpu-nic-affinity", device_lines(uneven), message, TOPOLOGY_FIX, "warning")
    elif idle:
        message = "A host has a port for each GPU, and NCCL's channels leave some of them idle."
        yield found(
            job,
            "half-bandwidth",
            device_lines(idle),
            message,
            f"That matters only if the job is slow. {TOPOLOGY_FIX}",
            "info",
        )


def mtus(job: Job) -> Iterator[Finding]:
    by_host = grouped((process.host, gid.mtu) for process, gid, _ in job.of(e.LocalGid) if process.host)
    if len({frozenset(own) for own in by_host.values()}) > 1:
        lines = {gid.mtu: (process, seen) for process, gid, seen in job.of(e.LocalGid) if process.host}
        message = f"The ports' RDMA MTUs differ ({listed(sorted(lines))}), which can stop large messages."
        fix = "Give every port one MTU with `sudo ip link set NETDEV mtu 9000`, and put it in netplan."
        finding = found(job, "mtu-mismatch", list(lines.values()), message, fix, "warning")
        finding.hosts, finding.ranks = minority({host: frozenset(own) for host, own in by_host.items()}), []
        yield finding


def settings(job: Job) -> Iterator[Finding]:
    for name in NUMBERS:
        values = {one: one.log.settings[name] for one in job.named if name in one.log.settings}
        if len(set(values.values())) > 1:
            lines = [line for line in job.settings(name) if line[0] in values]
            shown = list({values[process]: (process, seen) for process, seen in lines}.values())
            finding = found(job, "setting-mismatch", shown, f"{name} differs between ranks.", SAME_VALUE, "warning")
            finding.hosts, finding.ranks = minority({one.host or "": value for one, value in values.items()}), []
            yield finding


def diagnostics(job: Job) -> Iterator[Finding]:
    for signature in advice.hazards():
        if signature.level == "DIAG" and (lines := job.noted(signature.id)):
            finding = found_by(job, signature, [])
            finding.evidence = capped(process.cite(seen) for process, seen in lines)
            yield finding


def ignored_plugins(job: Job) -> Iterator[Finding]:
    lines = [(process, seen) for process, one, seen in job.of(e.Plugin) if one.interface is None]
    # A tuner is often in a file of the same name, and a second plugin may have been taken.
    if job.spans_hosts and (lines := [line for line in lines if line[0].log.network in ("IB", "Socket")]):
        message = "The net plugin does not suit this NCCL, which took its own transport."
        yield found(job, "plugin-version", lines, message, PAIR_FIX, "warning" if "Socket" in job.networks else "info")


def slow_start(job: Job) -> Iterator[Finding]:
    """Only for a job with no error."""
    tuned = {process: seen.last for process, seen in job.noted("engine-tuned")}
    tuning = [(process, seen) for process, seen in job.noted("engine-tunes") if seen.last > tuned.get(process, 0)]
    stuck = any(progress.unfinished(job, one) for one in job.named)
    if (lines := tuning or progress.waiting(job)) and not (stuck or job.noted("serving", "ended", "killed", "crash")):
        message = "The engine may only be compiling or tuning its kernels. A first start can take over half an hour."
        fix = "If `top` shows compilers or `nvidia-smi` a changing load, wait. Otherwise:\n  inspect hang hosts.yaml"
        yield found(job, "slow-start", lines, message, fix, "info")


def check(job: Job) -> Iterator[Finding]:
    for subject in (libraries, halves, speed, logged, crowding, mtus, settings, diagnostics, ignored_plugins):
        yield from subject(job)
