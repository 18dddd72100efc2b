"""What a run showed, live or in its logs. It confirms predicted findings, adds its own, and wins where they differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address

from inspector.agent.steps import NO_STORE
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, minority, unique
from inspector.checks.logs.advice import ACS_FIX, ACS_MESSAGE, ONE_INTERFACE, advice_for
from inspector.fabric.ports import Endpoint
from inspector.logs.events import QueuePairFailure
from inspector.logs.nccl import RankLog, Seen
from inspector.logs.warnings import REFUSED, Completion, Fault
from inspector.snapshot.run import STEPS, RankRun

# The predicted errors that each kind of failure confirms, the likeliest first.
MISSING_CABLE = ("rank-order", "port-down", "eager-connect", "no-cable", "cable-mismatch")
WRONG_PORT = (
    "cable-mismatch", "duplicate-address", "subnet-routing-unsupported", "subnet-routing-off", "subnet-prefix-length",
    "nic-fusion", "hca-selection", "port-unaddressed", "gid-index", "subnet-overlap", "address-plan", "cross-rail",
    "net-plugin", "rail-route", "ib-partition", "link-mode", "port-down", "no-rdma-device",
)  # fmt: skip
WRONG_GID = ("gid-index", "port-unaddressed", *WRONG_PORT)
RERUN = "`inspect cluster --save run.json` keeps every rank's log, in `run.live.ranks`."
WRONG_RESULT_FIX = (
    "Do not use these hosts yet. Remove NCCL_PROTO if it forces LL128, then try NCCL_NET_GDR_LEVEL=0, "
    "and look for Xid and ECC errors in the kernel log."
)
FAULTS: dict[Fault, tuple[tuple[str, ...], str, str]] = {
    "version": (
        ("nccl-version-mismatch",),
        "The ranks run different NCCL versions.",
        "Load one version on every host.",
    ),
    "socket": (
        ("bootstrap-interface",),
        "The ranks could not reach each other over TCP.",
        ONE_INTERFACE,
    ),
    "registration": (
        ("memory-registration",),
        "RDMA memory could not be registered.",
        "Lift the locked-memory limit. If it is unlimited on a DGX Spark with kernel 7.0, boot with kho=off.",
    ),
    "completion": (
        ("completion-error", "mtu-mismatch", *WRONG_GID),
        "Queue pairs came up, but data did not arrive.",
        "Check the MTU and the GID type at both ends, and with GPUDirect that ACS is off.",
    ),
}


@dataclass(frozen=True, eq=False)
class Witness:
    """A process, and how to quote it."""

    host: str  # empty if it is not known
    log: RankLog
    cite: Callable[[Seen], str]


def live_witnesses(case: Case) -> list[Witness]:
    def cite(rank: int, seen: Seen) -> str:
        return f"rank {rank}: {seen.text}"

    pairs = zip(case.ranks, case.logs, strict=True)
    return [Witness(rank.host, log, partial(cite, rank.rank)) for rank, log in pairs]


def first_stop(case: Case) -> str | None:
    return next((step for step in STEPS if any(r.steps.get(step) in ("failed", "timeout") for r in case.ranks)), None)


def strays(case: Case) -> list[RankRun]:
    """The ranks in which torch called another libnccl than the job's."""
    own = {host.name: host.library.path for host in case.hosts if host.library}
    return [rank for rank in case.ranks if rank.library and rank.library != own.get(rank.host)]


def passed(case: Case, step: str) -> bool:
    """With the job's own NCCL."""
    return bool(case.ranks) and not strays(case) and all(rank.steps.get(step) == "ok" for rank in case.ranks)


def confirm(findings: list[Finding], codes: tuple[str, ...], evidence: list[str]) -> bool:
    """Adds the evidence to the first predicted finding that explains it."""
    candidates = [one for code in codes for one in findings if one.code == code and one.severity != "info"]
    finding = next((one for one in candidates if one.severity == "error"), None)
    finding = finding or next((one for one in candidates if one.code in codes[:1]), None)
    if finding:
        finding.severity, finding.basis = "error", "observed"
        finding.evidence = [line for line in finding.evidence if " would " not in line] + evidence
    return finding is not None


def error(code: str, hosts: list[str], message: str, evidence: list[str], fix: str) -> Finding:
    named = unique(filter(None, hosts))
    return Finding(
        code=code, severity="error", basis="observed", hosts=named, message=message, evidence=evidence, fix=fix
    )


def owner(case: Case, host: str, address: str | None) -> Endpoint | None:
    ends = (end for end in case.fabric.active if end.host != host)
    return next(
        (end for end in ends if any(address and ip_address(g.address) == ip_address(address) for g in end.gids)), None
    )


def attempt(case: Case, host: str, failure: QueuePairFailure) -> tuple[tuple[str, ...], str]:
    """The causes that could explain a failed queue pair, and what happened, with hosts in place of GIDs."""
    source, peer = f"{host} {failure.device or ''}".strip(), owner(case, host, failure.remote)
    if failure.errno in (22, 61) and failure.device:
        own, far = failure.local or "empty", failure.remote or "empty"
        return WRONG_GID, f"{source} tried GID {failure.gid_index} ({own}) against {peer or 'a peer'} ({far})"
    if peer is None:
        return (*WRONG_PORT, *MISSING_CABLE), f"{source} could not reach {failure.remote or 'its peer'}"
    if case.fabric.adjacent(host, peer.host) is False:
        return (*MISSING_CABLE, *WRONG_PORT), f"{source} tried {peer.host}, to which it has no cable"
    port = next((end for end in case.fabric.active if end.host == host and end.device.name == failure.device), None)
    if port and case.fabric.linked(port, peer) is False:
        others = [other for other in case.fabric.segment(port).hosts if other != host]
        leads = f"leads to {'another port of ' * (peer.host in others)}{listed(others) or 'none of these hosts'}"
        return WRONG_PORT, f"{source} tried {peer}, but its cable {leads}"
    return WRONG_PORT, f"{source} tried {peer} and got no answer"


def queue_pairs(case: Case, witnesses: Sequence[Witness], findings: list[Finding]) -> Iterator[Finding]:
    failures = ((one, *item) for one in witnesses for item in one.log.of(QueuePairFailure).items())
    tried = [(one, seen, *attempt(case, one.host, failure)) for one, failure, seen in failures]
    for codes, items in grouped((codes, (one, seen, text)) for one, seen, codes, text in tried).items():
        firsts = [own[0] for own in grouped((item[0], item) for item in items).values()][:4]
        evidence = [text for _, _, text in firsts] + [one.cite(seen) for one, seen, _ in firsts]
        if not confirm(findings, codes, evidence):
            yield error(
                "gid-index" if codes is WRONG_GID else "queue-pair-timeout",
                [one.host for one, _, _ in items],
                "A queue pair could not reach its peer, and the hosts' facts do not show why.",
                evidence,
                "Ping the peer from that port (`ping -I NETDEV ADDRESS`), then check the cable and the switch.",
            )


def fault(kind: Fault, witnesses: Sequence[Witness], findings: list[Finding]) -> Iterator[Finding]:
    codes, message, fix = FAULTS[kind]
    lines = [(one, seen) for one in witnesses for seen in one.log.warned(kind)[:1]]
    evidence = capped((one.cite(seen) for one, seen in lines), 4)
    if kind == "completion" and any(Completion.parse(seen.text).status == REFUSED for _, seen in lines):
        codes, message, fix = codes[:1], ACS_MESSAGE, ACS_FIX
    if lines and not confirm(findings, codes, evidence):
        yield error(codes[0], [one.host for one, _ in lines], message, evidence, fix)


def networks(used: Mapping[str, str], evidence: list[str], rdma: bool, findings: list[Finding]) -> Iterator[Finding]:
    """`used` is by host, and `rdma` says that TCP was not what was wanted."""
    causes = ("no-rdma-device", "no-verbs-library", "hca-selection", "port-down", "mixed-transports")
    if len(set(used.values())) > 1 and not confirm(findings, ("", *causes), evidence):
        message = "The ranks chose different networks, and cannot connect."
        fix = "Run `ibv_devinfo` where the job runs on the odd host, and compare its net plugin with the others'."
        yield error("mixed-transports", minority(used), message, evidence, fix)
    elif set(used.values()) == {"Socket"} and rdma and not confirm(findings, ("", *causes), evidence):
        message = "NCCL fell back on TCP, at about a tenth of the speed."
        yield error("socket-fallback", list(used), message, evidence, "Run again with --env NCCL_NET=IB to see why.")


def wrong_results(ranks: Sequence[RankRun]) -> Iterator[Finding]:
    wrong = [(rank, step) for step in STEPS for rank in ranks if rank.steps.get(step) == "wrong-result"]
    if wrong:
        finding = error(
            "wrong-result",
            unique(rank.host for rank, _ in wrong),
            f"{listed(step for _, step in wrong)} completed with wrong values.",
            capped(f"rank {rank.rank} {step}: {rank.details.get(step, '')}" for rank, step in wrong),
            WRONG_RESULT_FIX,
        )
        finding.ranks = sorted({rank.rank for rank, _ in wrong})
        yield finding


def store_failures(ranks: Sequence[RankRun], findings: list[Finding]) -> Iterator[Finding]:
    """torch's ranks meet over TCP before NCCL or Gloo starts."""
    if cut_off := [rank for rank in ranks if missed_store(rank)]:
        codes, message, fix = FAULTS["socket"]
        evidence = capped((f"rank {rank.rank}: {rank.details['init']}" for rank in cut_off), 4)
        if not confirm(findings, codes, evidence):
            yield error(codes[0], [rank.host for rank in cut_off], message, evidence, fix)


def missed_store(rank: RankRun) -> bool:
    return rank.details.get("init", "").startswith(NO_STORE)


def unexplained(case: Case, step: str, findings: list[Finding]) -> Iterator[Finding]:
    """A step that stopped with no line that names a known fault."""
    failed = [(rank, log) for rank, log in zip(case.ranks, case.logs, strict=True) if rank.steps.get(step) == "failed"]
    stuck = [rank for rank in case.ranks if rank.steps.get(step) == "timeout"]
    lines = [
        f"rank {rank.rank}: {text}"
        for rank, log in failed
        for text in [*log.warnings[:1], rank.details.get(step)]
        if text
    ]
    evidence = capped(lines or [f"{step} did not finish on rank {listed(rank.rank for rank in stuck)}"], 5)
    predicted = tuple(one.code for one in findings if one.severity == "error" and one.code != "nccl-version-required")
    if not confirm(findings, ("", *predicted), evidence):
        ranks = [rank for rank, _ in failed] or stuck
        finding = error(
            "step-failed" if failed else "step-timeout",
            unique(rank.host for rank in ranks),
            f"{step} failed." if failed else f"{step} did not finish in time, and NCCL reported no error.",
            evidence,
            f"Read that rank's first warning. {RERUN}"
            if failed
            else f"On a slow cluster, raise --timeout. Otherwise a firewall or a link drops traffic. {RERUN}",
        )
        finding.ranks = [rank.rank for rank in ranks]
        if advice := advice_for(log for _, log in failed):
            finding.code, finding.message, finding.fix = advice
        yield finding


def refuted(case: Case) -> list[str]:
    """The operations that were predicted to fail, and then passed using the algorithms that were to fail."""
    connected = {name for log in case.logs for name in log.connected} | {"ring", "send_recv_neighbours", "all_to_all"}
    rdma = case.now.over_rdma
    return [
        name
        for name, outcome in case.now.operations.items()
        if outcome in ("fails", "tcp") and passed(case, name)
        and (outcome != "tcp" or all(log.network not in (None, "Socket") for log in case.logs))
        and (not rdma or all(use.pattern in connected for use in case.now.uses(name) if use.status == "fails"))
    ]  # fmt: skip


def differences(case: Case) -> list[str]:
    lines = [f"{name} was predicted not to connect over RDMA, and did." for name in refuted(case)]
    stop, outcomes = first_stop(case), [case.now.operations[name] for name in case.required]
    expected = {str(name): outcome for name, outcome in case.now.operations.items()}
    if stop and not (case.run.live and case.run.live.lost):
        if expected.get(stop) in ("connects", "tcp") or (stop == "init" and set(outcomes) <= {"connects", "tcp"}):
            lines.append(f"{stop} was predicted to connect, and did not finish.")
    elif "connects" in outcomes and case.uses_fabric and any(log.network == "Socket" for log in case.logs):
        lines.append("RDMA was predicted, and NCCL used TCP.")
    return lines


def overrule(case: Case, findings: list[Finding]) -> None:
    """Once all that was asked for has run over RDMA, a predicted error is only a warning."""
    contradicted = refuted(case)
    doubted = [name for name in case.required if case.now.operations[name] in ("fails", "tcp")]
    if all(passed(case, name) for name in case.required) and all(name in contradicted for name in doubted):
        # A mismatch of settings can strike at a size that the run did not try.
        standing = ("nccl-version-required", "nccl-version-mismatch", "setting-mismatch", "duplicate-address")
        for finding in findings:
            if finding.severity == "error" and finding.basis == "predicted" and finding.code not in standing:
                finding.severity = "warning"
                finding.evidence.append("The live run passed all the same.")


def check(case: Case, findings: list[Finding]) -> list[Finding]:
    """Updates the predicted `findings`, and returns those that only the run could show."""
    if not case.ranks:
        return []
    stop, lost = first_stop(case), bool(case.run.live and case.run.live.lost)
    witnesses = live_witnesses(case)
    used = {one.host: one.log.network for one in witnesses if one.log.network}
    lines = [
        f"{listed(hosts)}: Using network {name}" for name, hosts in grouped((v, k) for k, v in used.items()).items()
    ]
    added = [*networks(used, lines, case.uses_fabric, findings), *wrong_results(case.ranks)]
    if any(map(missed_store, case.ranks)) and not lost:
        added += store_failures(case.ranks, findings)
    elif stop and not lost:
        if any("queue-pair" in log.faults for log in case.logs):  # a retry that succeeded is no fault
            added += queue_pairs(case, witnesses, findings)
        added += (finding for kind in FAULTS for finding in fault(kind, witnesses, findings))
        if not any(log.faults for log in case.logs) and all(one.code == "wrong-result" for one in added):
            added += unexplained(case, stop, findings)
    overrule(case, findings)
    return added
