"""What may have stopped a job that did not get through. Healthy jobs have these too, so they are only warnings."""

import re
from collections.abc import Iterator

from inspector.checks.finding import Finding, capped, grouped, listed, minority
from inspector.checks.logs import completions, progress
from inspector.checks.logs.advice import EXACT_PORTS, ONE_INTERFACE
from inspector.checks.logs.failures import bootstrap_lines, never_started, stalled_early
from inspector.checks.logs.hazards import device_lines, is_spark
from inspector.checks.logs.wiring import PICKS_GID_SINCE, Wiring, link_local, pinned, routes
from inspector.checks.logs.wording import found
from inspector.checks.plugins import FORCED_FIX, PAIR_FIX, forces_gpu_direct, interfaces_of
from inspector.checks.settings import FREEZING, FREEZING_FIX, FREEZING_MESSAGE
from inspector.logs import events as e
from inspector.logs.job import Job
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING

IPV4 = re.compile(r"\d+(\.\d+){3}")
RISKY_TEST_BYTES = 8 << 30  # nccl-tests takes three buffers of that size


def transfers(job: Job) -> Iterator[Finding]:
    """A DGX Spark has no GPUDirect, and seldom a switch."""
    cause, lines = completions.first(job)
    lines = [line for line in lines if not is_spark(job, line[0])]
    if cause == "refused" and lines:
        message = "ACS on the PCIe bridges between GPU and NIC is the first suspect."
        fix = "`inspect cluster hosts.yaml` names the bridges if it logs in as root, and otherwise checks the IOMMU."
        yield found(job, "pcie-acs", lines, message, fix, "warning")
    lines = [(one, seen) for one, seen in lines if completions.over_roce(one) and one.log.settings]
    unclassed = [line for line in lines if "NCCL_IB_TC" not in line[0].log.settings]
    explained = job.warned("port-flap") or job.noted("crash", "killed")
    uneven = len({gid.mtu for _, gid, _ in job.of(e.LocalGid)}) > 1
    if cause == "silent" and unclassed and not (explained or uneven or job.torn or job.folded):
        message = "NCCL_IB_TC is not set. If RoCE fails under load only, it is outside the lossless class."
        fix = "Set NCCL_IB_TC to DSCP x 4. `inspect cluster hosts.yaml` shows which DSCP the NICs keep lossless."
        flowed = job.noted("serving") or (any(job.of(e.Watchdog)) and not stalled_early(job))
        yield found(job, "lossy-traffic", unclassed, message, fix, "warning" if flowed else "info")


def plugins(job: Job) -> Iterator[Finding]:
    if not stalled_early(job):
        return
    users = {one for one in job.processes if one.log.network not in (None, "IB", "Socket")}
    forced = [
        (process, seen)
        for process, one, seen in job.of(e.Setting)
        if process in users and one.name == "NCCL_NET_GDR_LEVEL" and forces_gpu_direct(one.value)
    ]
    if forced:
        message = "GPUDirect is forced through the CPU, which can hang a net plugin in the first collectives."
        yield found(job, "gpudirect-forced", forced, message, FORCED_FIX, "warning")
    behind = [
        (process, seen)
        for process, one, seen in job.of(e.Plugin)
        if process in users and one.interface and one.interface < max(interfaces_of(job.version_of(process)), default=0)
    ]
    if behind:
        message = "The net plugin was made for an older NCCL, and such pairs can deadlock."
        yield found(job, "plugin-version", behind, message, PAIR_FIX, "warning")


def engines(job: Job) -> Iterator[Finding]:
    fix = "Give each host its own address on the network of NCCL_SOCKET_IFNAME, in {}."
    met = job.spans_hosts and not never_started(job) and not any(progress.unfinished(job, one) for one in job.named)
    # Without NCCL's lines, SGLang's report of the version is all that shows it to have begun.
    if (began := progress.unjoined(job)) and (met or (job.versions and not job.detailed)):
        message = "SGLang never finished joining its ranks, and NCCL reported no error: suspect its own message queue."
        yield found(job, "engine-address", began, message, fix.format("SGLANG_HOST_IP"), "warning")
    elif (apart := progress.queue_apart(job)) and (met or not job.detailed):
        message = "vLLM's own message queue is on another network than its master address, and it never began to serve."
        yield found(job, "engine-address", apart, message, fix.format("VLLM_HOST_IP"), "warning")


def large_test(job: Job) -> Iterator[Finding]:
    large = [
        (process, seen)
        for process, one, seen in job.of(e.Measured)
        if one.kind == "largest-bytes" and one.value >= RISKY_TEST_BYTES
    ]
    if large and job.unfinished_test and job.on_sparks:
        message = "nccl-tests did not finish, with buffers that can use up a DGX Spark's unified memory and freeze it."
        fix = "Stop other jobs, and test with `-b 256M -e 256M`, or with `inspect bench`, which minds the memory."
        finding = found(job, "test-too-large", [], message, fix, "warning")
        finding.evidence = capped(process.cite(seen) for process, seen in large)
        yield finding


def shared_subnets(job: Job) -> Iterator[Finding]:
    if not (any(job.of(e.QueuePairFailure)) or job.warned("completion")):
        return
    wiring, lines = Wiring(job), []
    for process in job.named:
        gids = [(gid, seen) for gid, seen in process.log.of(e.LocalGid).items() if not link_local(gid.address)]
        by_subnet = grouped((wiring.subnet(gid.address), (gid.address, seen)) for gid, seen in gids if gid.address)
        lines += [(process, own[-1][1]) for own in by_subnet.values() if len(dict(own)) > 1]
    if lines:
        message = f"Several ports of one host are in one /{wiring.bits}, so NCCL cannot tell them apart."
        fix = f"Give each cable, and each PCI half of a cable, a subnet of its own, or set {PREFIX_LENGTH}."
        yield found(job, "subnet-overlap", lines, message, fix, "warning")


def addresses(job: Job) -> Iterator[Finding]:
    chosen = {host: one for host, one in bootstrap_lines(job).items() if IPV4.fullmatch(one[0])}
    networks = {host: address.rsplit(".", 2)[0] for host, (address, _) in chosen.items()}
    if len(set(networks.values())) > 1 and never_started(job):
        lines = list({networks[host]: line for host, (_, line) in chosen.items()}.values())
        message = "The hosts bootstrap on unrelated networks, and each must reach every other there."
        finding = found(job, "bootstrap-interface", lines, message, ONE_INTERFACE, "warning")
        finding.hosts, finding.ranks = minority(networks), []
        yield finding
    if not (any(job.of(e.QueuePairFailure)) or job.warned("completion") or job.timeouts):
        return
    bare = [(one, seen) for one, gid, seen in job.of(e.LocalGid) if link_local(gid.address)]
    fixed = [
        x for x in job.settings("NCCL_IB_GID_INDEX") if pinned(x[0]) and (job.version_of(x[0]) or ()) >= PICKS_GID_SINCE
    ]
    if fixed and (bare or not job.timeouts):
        message = "The GID index is pinned, and the right one can differ between ports and move after a link flap."
        yield found(job, "gid-index", fixed, message, "Remove NCCL_IB_GID_INDEX: this NCCL finds it.", "warning")
    elif bare:
        fix = "Give that port an address in netplan, or leave it out of NCCL_IB_HCA."
        yield found(job, "port-unaddressed", bare, "NCCL uses a port by its link-local GID.", fix, "warning")


def devices(job: Job) -> Iterator[Finding]:
    if job.spans_hosts:
        listing = [one for one in job.named if one.log.devices]
        counts = {one.host or "": len(one.log.devices) for one in listing}
        if mixed := [one for one in listing if any(len(own.link_layers) > 1 for own in one.log.of(e.Devices))]:
            message = "NCCL takes both InfiniBand and RoCE ports; some may be for storage or management."
            yield found(job, "hca-selection", device_lines(mixed), message, EXACT_PORTS, "warning")
        elif len(set(counts.values())) > 1:
            odd = device_lines([one for one in listing if one.host in minority(counts)])
            message = f"The hosts have different numbers of ports in use ({listed(sorted(counts.values()))})."
            yield found(job, "hca-selection", odd, message, EXACT_PORTS, "warning")


def settings(job: Job) -> Iterator[Finding]:
    asked = [
        (process, seen)
        for process, setting, seen in job.of(e.Setting)
        if setting.name == "NCCL_NET_PLUGIN" and setting.value.lower() != "none"
    ]
    if missing := [line for line in asked if line[0].log.network in ("IB", "Socket")]:
        message = "A net plugin was asked for, and NCCL used its own transport."
        yield found(job, "net-plugin", missing, message, "Put the plugin at the same path on every host.", "warning")
    deaf = [one for one in job.named if routes(one) is False and one.log.of(e.Channel)]
    if deaf and not (job.torn or job.folded) and (lines := [line for line in job.settings(ROUTING) if routes(line[0])]):
        hosts = list(dict.fromkeys(one.host or "" for one in deaf))
        fix = f"Pass {ROUTING}=1 to every rank; compare /proc/PID/environ."
        finding = found(job, "subnet-routing-off", lines, f"Routing is on, but not on {listed(hosts)}.", fix, "warning")
        finding.hosts, finding.ranks = hosts, []
        yield finding
    both = [one for one in job.processes if all(one.log.settings.get(name) == "1" for name in FREEZING)]
    if lines := [line for line in job.settings(FREEZING[0]) if line[0] in both]:
        yield found(job, "setting-invalid", lines, FREEZING_MESSAGE, FREEZING_FIX, "warning")


def check(job: Job, errors: set[str]) -> Iterator[Finding]:
    """`errors` are the codes of the causes that were found. A mere guess is told only where they explain nothing."""
    for subject in (devices, settings, addresses, shared_subnets, transfers):
        yield from subject(job)
    if errors <= {"watchdog-timeout"}:
        for subject in (plugins, engines, large_test):
            yield from subject(job)
