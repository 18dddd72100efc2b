"""What stopped the job. Each check yields its own findings, or confirms those that the hosts' facts predict."""

import re
from collections.abc import Iterator

from inspector.checks import observed, paste
from inspector.checks.finding import Finding, grouped, listed, minority
from inspector.checks.hosts import CONTAINER_FLAGS, OR_TCP
from inspector.checks.logs import advice
from inspector.checks.logs.advice import ONE_INTERFACE
from inspector.checks.logs.progress import loose_warnings, unfinished
from inspector.checks.logs.wording import RERUN, found, found_by, quoted, unless_predicted, witnesses
from inspector.logs import events as e
from inspector.logs import signatures
from inspector.logs.job import Job, Line, Process, in_order

LOCAL_ONLY = re.compile(r"127\.|::1$|172\.17\.")  # loopback, and Docker's bridge
FIRST_COLLECTIVES = 10
LONGEST_SUMMARY = 160
RDMA_AGAIN = "To use RDMA, remove NCCL_IB_DISABLE=1 and NCCL_NET=Socket."


def never_started(job: Job) -> bool:
    """No communicator of several ranks completed its init, and one was tried."""
    done = any(one.kind == "complete" and one.size != 1 for _, one, _ in job.of(e.Member))
    return not (done or job.finished or job.sizes == [1] or any(one.log.connected for one in job.processes))


def stalled_early(job: Job) -> bool:
    early = any(one.sequence < FIRST_COLLECTIVES for _, one, _ in job.of(e.Watchdog))
    return early or any(unfinished(job, one) for one in job.named)


def one_each(job: Job, wanted: type[e.Version] | type[e.Network], values: dict[Process, str]) -> list[str]:
    """A line for each value, the rarest first."""
    groups = sorted(grouped((value, process) for process, value in values.items()).items(), key=lambda g: len(g[1]))
    lines = [
        (own[0], seen)
        for value, own in groups
        for event, seen in own[0].log.of(wanted).items()
        if value == (event.number if isinstance(event, e.Version) else event.name)
    ]
    return quoted(lines)


def versions(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    loaded = {one: one.log.version for one in job.named if one.log.version}
    warnings = job.warned("version")
    differ = len(set(loaded.values())) > 1
    if warnings and not differ and all(seen.signature == "world-size" for _, seen in warnings):
        yield found_by(job, signatures.by_id()["world-size"], warnings)
    elif warnings or differ:
        (code,), _, fix = observed.FAULTS["version"]
        finding = found(job, code, [], f"The ranks run different NCCL versions ({listed(job.versions)}).", fix)
        finding.evidence = [*(one_each(job, e.Version, loaded) if differ else []), *quoted(warnings, 2)]
        if differ:
            finding.hosts = minority({one.host or "": version for one, version in loaded.items()})
        else:
            finding.message = observed.FAULTS["version"][1]
        if warnings or never_started(job):
            yield from unless_predicted(finding, predicted)
        elif not any(one.code == code for one in predicted):
            finding.severity = "warning"  # the logs may be of several jobs
            yield finding


def tcp_settings(process: Process) -> list[Line]:
    def chooses(one: e.Setting) -> bool:
        return (
            one.value.lower() == "socket"
            if one.name == "NCCL_NET"
            else one.name == "NCCL_IB_DISABLE" and one.value != "0"
        )

    return [(process, seen) for one, seen in process.log.of(e.Setting).items() if chooses(one)]


def tcp_fix(job: Job, processes: list[Process]) -> str:
    if job.noted("no-verbs"):
        return "libibverbs does not load. In the job's image:\n  apt install libibverbs1 ibverbs-providers"
    wanted = next((one.log.settings["NCCL_IB_HCA"] for one in processes if "NCCL_IB_HCA" in one.log.settings), None)
    return (
        "Run `ibv_devinfo` where the job runs. "
        + (f"If it lists active ports, NCCL_IB_HCA={paste.word(wanted)} matches none of them. " if wanted else "")
        + f"If it lists none, plug in the cable, or give the container:\n  {CONTAINER_FLAGS}"
    )


def networks(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    used = {one: one.log.network for one in job.processes if one.log.network and (one.host or not job.named)}
    on_tcp = [one for one, name in used.items() if name == "Socket"]
    # IB and IBext speak to each other, and ranks that connected did not differ.
    mixed = len(on_tcp) < len(used)
    if not on_tcp or not job.spans_hosts or (mixed and all(map(job.connected, used))):
        return
    chosen = [line for one in on_tcp for line in tcp_settings(one)]
    if not mixed and all(map(tcp_settings, on_tcp)):
        message = "The job is set to use TCP, at about a tenth of RDMA's speed."
        yield found(job, "socket-fallback", chosen, message, RDMA_AGAIN, "info")
        return
    reasons = in_order(line for line in job.noted("no-verbs", "no-device") if line[0] in on_tcp)
    evidence = [*quoted(chosen or reasons, 2), *one_each(job, e.Network, used)]
    by_host = {job.host_of(one): name for one, name in used.items()}
    for finding in observed.networks(by_host, evidence, True, predicted):
        if job.noted("no-verbs") and not mixed:
            finding.code = "no-verbs-library"
        # Older versions do not log NCCL_NET=Socket, under which they find ports and leave them.
        if not mixed and not reasons:
            finding.severity, finding.message = "warning", "NCCL uses TCP, at about a tenth of RDMA's speed."
        finding.fix = RDMA_AGAIN if chosen else tcp_fix(job, on_tcp)
        finding.fix += OR_TCP
        yield finding


def bootstrap_lines(job: Job) -> dict[str, tuple[str, Line]]:
    """By host: its address, and the line that gives it."""
    return {one.host: (event.address, (one, seen)) for one, event, seen in job.of(e.Bootstrap) if one.host}


def local_bootstrap(job: Job) -> list[Line]:
    """Containers on one machine do reach each other over its bridge, and then their addresses differ."""
    chosen = bootstrap_lines(job).values()
    local = [(address, line) for address, line in chosen if LOCAL_ONLY.match(address)]
    bridged = len({address for address, _ in local if address.startswith("172.")}) == len(chosen)
    return [] if len(job.hosts) < 2 or (bridged and not loose_warnings(job, "unaccepted")) else [x for _, x in local]


def sockets(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    addresses = quoted((line for _, line in bootstrap_lines(job).values()), 3)
    retries = [line for line in job.noted("connect-retry") if not (job.tested or job.survived(*line))]
    silent = [line for line in retries if line[1].signature != "connect-refused"]
    unaccepted, unreached = loose_warnings(job, "unaccepted"), observed.FAULTS["socket"][1]
    stopped = never_started(job) and (retries or unaccepted or any(unfinished(job, one) for one in job.named))
    if nameless := job.warned("no-interface"):
        finding = found_by(job, signatures.by_id()["no-interface"], nameless)
        own = {
            name: [x for x in job.settings(name) if x[0] in dict(nameless)]
            for name in ("NCCL_COMM_ID", "NCCL_SOCKET_IFNAME")
        }
        finding.evidence += quoted(own["NCCL_COMM_ID"] or own["NCCL_SOCKET_IFNAME"])
        if own["NCCL_COMM_ID"]:
            _, finding.message, finding.fix = advice.advice_of(signatures.by_id()["root-subnet"])
    elif (stopped or job.warned("socket")) and (local := local_bootstrap(job)):
        message = "The ranks look for each other on loopback or on a container's bridge."
        finding = found(job, "bootstrap-interface", local, message, f"Use host networking. {ONE_INTERFACE}")
        finding.evidence += quoted([*job.warned("socket"), *unaccepted, *retries], 2)
    elif job.warned("socket"):
        for finding in observed.fault("socket", witnesses(job, job.processes), predicted):
            finding.evidence += addresses
            yield finding
        return
    elif unaccepted:
        fix = f"If the process at that address had ended, read its log. Otherwise: {ONE_INTERFACE}"
        finding = found(job, "bootstrap-interface", [], "A rank's TCP connection to a peer was not accepted.", fix)
        finding.evidence = quoted(unaccepted, 3) + addresses
    # NCCL 2.18 to 2.20 can fail to connect with no warning.
    elif lines := silent or [x for x in job.noted("failed-bootstrap") if never_started(job) and not x[0].log.warnings]:
        finding = found(job, "bootstrap-interface", lines, unreached, ONE_INTERFACE)
        finding.evidence += addresses
    else:
        return
    yield from unless_predicted(finding, predicted)


def local_faults(job: Job, predicted: list[Finding]) -> Iterator[Finding]:
    yield from observed.fault("registration", witnesses(job, job.processes), predicted)
    failed, mismatched = job.noted("exception"), job.warned("version") or len(job.versions) > 1
    causes = {signature.id: signature for signature in advice.errors_of_nccl()}
    lines = {kind: job.noted(kind) if failed else loose_warnings(job, kind) for kind in causes}
    for kind in sorted(filter(lines.__getitem__, lines), key=lambda kind: lines[kind][0][1].first):
        follows = {
            "other-transport": len(job.networks) > 1 and "Socket" in job.networks and job.spans_hosts,
            **dict.fromkeys(("truncated", "foreign-memory"), mismatched and never_started(job)),
        }
        yields = any(lines[other] if other in lines else job.noted(other) for other in causes[kind].yields_to)
        # A special case has a finding of its own.
        own = [line for line in lines[kind] if line[1].signature == kind or line[1].signature not in causes]
        if own and not (yields or follows.get(kind)):
            yield from unless_predicted(found_by(job, causes[kind], own), predicted)


def results(job: Job, _: list[Finding]) -> Iterator[Finding]:
    if wrong := job.noted("test-wrong"):
        finding = found(job, "wrong-result", [], "nccl-tests completed with wrong values.", observed.WRONG_RESULT_FIX)
        finding.evidence = quoted(wrong)
        yield finding
    alone = [(one, seen) for one in job.named for seen in one.stage("complete", "destroyed", "listed")[:1]]
    listed_once = not any(one.size for _, one, _ in job.of(e.Member))
    if (
        job.sizes == [1]
        and len(alone) > 1
        and not (listed_once and len(job.hosts) == 1 and not job.noted("test-passed"))
    ):
        yield found(
            job,
            "lone-ranks",
            alone,
            f"Each of {len(alone)} processes is rank 0 of 1, so nothing crossed the network.",
            "The processes share no world. Build nccl-tests with MPI=1, against the MPI whose mpirun starts it. "
            "Under srun, name its PMI with --mpi=pmix. For PyTorch, check WORLD_SIZE and --nnodes.",
            "error" if job.noted("test-passed", "test-began") else "warning",
        )


def watchdog(job: Job) -> Finding:
    first = min((one for _, one, _ in job.of(e.Watchdog)), key=lambda one: one.sequence, default=None)
    what = f"{first.operation} number {first.sequence}" if first else "a collective"
    fix = "The ranks that report it were waiting. To find the one that strayed, run `inspect hang` on these logs."
    if stalled_early(job):
        fix += " So early in a job, suspect the fabric too: `inspect cluster hosts.yaml` tests it."
    if not job.detailed:
        fix += f" For NCCL's own account, rerun with:\n  {RERUN}"
    message = f"PyTorch gave up waiting for {what}, with no error from NCCL."
    if job.timeouts == job.noted("engine-timeout"):
        message = "The engine gave up waiting for its ranks, with no error from NCCL."
        fix = "Its calls bypass PyTorch's records. The next time that it is stuck, run:\n  inspect hang hosts.yaml"
    finding = found(job, "watchdog-timeout", [], message, fix)
    finding.evidence = quoted(job.timeouts)
    return finding


def unexplained(job: Job) -> Finding | None:
    """The job failed, and no line names a known cause."""
    calls = [line for line in job.noted("failed-call") if not (job.tested or job.survived(*line))]
    raised = job.noted("exception", "peer-gone") or calls
    odd, lost = loose_warnings(job, "unknown"), loose_warnings(job, *advice.consequences()) or job.noted("peer-gone")
    if job.timeouts and not (odd and raised):
        return watchdog(job)
    if not raised:
        return None
    if odd:
        fix = "That warning is the cause, and it is not one that this tool knows. The other errors follow from it."
        return found(job, "step-failed", odd, f"NCCL failed with: {odd[0][1].text[:LONGEST_SUMMARY]}", fix)
    if lost:
        fix = "Read that peer's own log for its first error, and its `dmesg` for the out-of-memory killer."
        finding = found(job, "step-failed", [], "A peer ended or hung up, for a reason not logged here.", fix)
        finding.evidence = quoted(lost)
        return finding
    fix = "Add the logs of the other ranks." if job.detailed else f"Rerun with:\n  {RERUN}"
    return found(job, "step-failed", raised, "An NCCL call failed, and no line here says why.", fix)
