"""Why a queue pair failed, as far as the GIDs in the logs can tell without the hosts' facts."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from ipaddress import ip_address, ip_network

from inspector.checks.finding import Finding, grouped
from inspector.checks.logs.advice import GID_FIX
from inspector.checks.logs.wording import RERUN, found
from inspector.logs import events as e
from inspector.logs.job import Job, Line, Process, in_order
from inspector.nccl.node import FIRST_WITH_ROUTING
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING

PICKS_GID_SINCE = (2, 21)
SWITCHLESS = f"  {ROUTING}=1\n  NCCL_NET_PLUGIN=none"
WRONG_PORT = "NCCL used a port that does not lead to the peer, although another does"
NO_CABLE = "between hosts that share no cable, and NCCL never relays"
FACTS = "`inspect logs --cluster hosts.yaml` tells which."
# In the order in which they are best mended: the code, the message and the fix.
CAUSES = {
    "gid": (
        "gid-index",
        "NCCL took a GID that is empty, link-local or of another family than its peer's.",
        GID_FIX,
    ),
    "bare": (
        "port-unaddressed",
        "NCCL used a port that has no IP address, and so only a link-local GID.",
        "Give that port an address in netplan, or leave it out of NCCL_IB_HCA.",
    ),
    "plugin": (
        "net-plugin",
        f"{WRONG_PORT}: a plugin replaces the transport that has subnet-aware routing.",
        f"With NCCL 2.30.7 or later, set on every host:\n{SWITCHLESS}",
    ),
    "old": (
        "subnet-routing-unsupported",
        f"{WRONG_PORT}, and this version has no subnet-aware routing.",
        f"Load NCCL 2.30.7 or later in every process, and set:\n{SWITCHLESS}",
    ),
    "off": (
        "subnet-routing-off",
        f"{WRONG_PORT}, and subnet-aware routing is off.",
        f"Set on every host, and see that the launcher passes them on:\n{SWITCHLESS}",
    ),
    "unfused": (
        "nic-fusion",
        f"{WRONG_PORT}: with NIC fusion off, a receiver names only one port.",
        "Remove NCCL_IB_MERGE_NICS=0, or cable port 0 to the next host's port 1 all round.",
    ),
    "fused": (
        "nic-fusion",
        "NCCL fuses each host's two ports into one device, and so pairs ports that are not cabled together.",
        "Set on both hosts:\n  NCCL_IB_MERGE_NICS=0",
    ),
    "rails": (
        "cross-rail",
        "NCCL joined ports of different rails, and the rails do not reach each other.",
        "Route between the rails, or set on every host:\n  NCCL_CROSS_NIC=0\n"
        "Where a host's GPUs have no NVSwitch, also:\n  NCCL_NET_DISABLE_INTRA=1",
    ),
    "order": (
        "rank-order",
        "Consecutive ranks share no cable, and NCCL's ring joins consecutive ranks.",
        "Number the ranks along the cables, and use the whole ring or one cabled pair.",
    ),
    "eager": (
        "eager-connect",
        f"Init connects Tree and PAT at once, whatever NCCL_ALGO says. They run {NO_CABLE}.",
        "With NCCL 2.22 or later, set everywhere:\n  NCCL_ALGO=Ring\n  NCCL_CUMEM_ENABLE=1\n  NCCL_RUNTIME_CONNECT=1",
    ),
    "tree": (
        "no-cable",
        f"NCCL chose Tree or PAT, which run {NO_CABLE}.",
        "Set on every host:\n  NCCL_ALGO=Ring",
    ),
    "send": (
        "no-cable",
        f"The job sends {NO_CABLE}.",
        "No setting helps. Use an engine mode that is built on all-gather, or a switch.",
    ),
    "one-subnet": (
        "queue-pair-timeout",
        "A queue pair could not reach an address that seems to be in its own subnet. The log does not show why.",
        f"{FACTS} By hand, run `ping -I NETDEV ADDRESS` from that port, and read `ip -brief address`:\n"
        f"If the links are narrower than /24: set {PREFIX_LENGTH} to their length.\n"
        "If two ports of a host share the subnet: give each link its own.\n"
        "If neither, and the ping fails: the cable goes to another host, or the switch drops the traffic.",
    ),
    "unknown": (
        "queue-pair-timeout",
        "A queue pair could not reach its peer. The log does not show which of three causes it is.",
        "",  # see open_causes
    ),
}


def link_local(address: str | None) -> bool:
    return bool(address and ":" in address and ip_address(address).is_link_local)


def pinned(process: Process) -> bool:
    return not process.log.settings.get("NCCL_IB_GID_INDEX", "-1").startswith("-")


def routes(process: Process) -> bool | None:
    """A setting that was read is logged, so where others are, silence means off."""
    if process.log.overrides or process.log.settings.get(ROUTING, "0") != "0":
        return True
    return False if process.log.settings and process.stage("started") else None


def eager(process: Process) -> bool:
    return "0" in (process.log.settings.get(name) for name in ("NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT"))


def open_causes(job: Job, process: Process) -> str:
    """The three causes of errno 110, with the cure for a wrong port that suits this job's library and settings."""
    version, unfused = job.version_of(process), process.log.settings.get("NCCL_IB_MERGE_NICS") == "0"
    if routes(process):
        cure = "routing is on, so " + ("remove NCCL_IB_MERGE_NICS=0" if unfused else "try NCCL_IB_MERGE_NICS=0")
    else:
        upgrade = "" if version and version >= FIRST_WITH_ROUTING else "load NCCL 2.30.7 or later, and "
        cure = f"{upgrade}set {ROUTING}=1 and NCCL_NET_PLUGIN=none"
    return (
        f"{FACTS} By hand, compare `ip -brief address` on the two hosts:\n"
        f"Wrong port, if they share a subnet that no third host is in: {cure}.\n"
        "No cable, if they share no subnet: number the ranks along the cables, and set NCCL_ALGO=Ring.\n"
        "Crossed rails, if every host is in each subnet: set NCCL_CROSS_NIC=0."
    )


class Wiring:
    """The hosts' subnets, from the GIDs that they logged. A port that made no queue pair logs none."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.ports: dict[str, dict[str, str]] = {}  # by host, then by address: the device
        for process in job.named:
            own, names = self.ports.setdefault(process.host or "", {}), process.log.devices
            own |= {gid.address: names.get(gid.device, "") for gid in process.log.of(e.LocalGid) if gid.address}
            own |= {one.local: one.device or "" for one in process.log.queue_pair_failures if one.local}
        self.owner = {address: host for host, own in self.ports.items() for address in own}
        lengths = [one.value for _, one, _ in job.of(e.Setting) if one.name == PREFIX_LENGTH]
        self.bits = next((bits for bits in range(1, 33) if str(bits) in lengths), 24)
        self.members = grouped((self.subnet(address), host) for address, host in self.owner.items())
        self.processes = {one.host: one for one in reversed(job.named)}

    def subnet(self, address: str) -> str:
        return str(ip_network(f"{address}/{64 if ':' in address else self.bits}", strict=False))

    def shared(self, first: str, second: str) -> list[str]:
        own = {self.subnet(address) for address in self.ports[first] if not link_local(address)}
        return sorted(subnet for subnet in own if second in self.members.get(subnet, ()))

    def devices(self, host: str, subnet: str) -> set[str]:
        return {device for address, device in self.ports[host].items() if self.subnet(address) == subnet}

    def complete(self, host: str) -> bool:
        listed = set(self.processes[host].log.devices.values())
        return bool(listed) and listed <= set(self.ports[host].values())

    @cached_property
    def neighbours(self) -> dict[str, set[str]]:
        """Over subnets that hold two hosts and no more."""
        pairs = [hosts for hosts in map(set, self.members.values()) if len(hosts) == 2]
        return {host: {other for pair in pairs if host in pair for other in pair - {host}} for host in self.ports}

    def wrong_port(self, process: Process, peer: Process) -> str:
        version, states = self.job.version_of(process), {routes(process), routes(peer)}
        if process.log.network not in (None, "IB"):
            return "plugin"
        if version and version < FIRST_WITH_ROUTING and True not in states:
            return "old"
        # Where lines were lost, one rank's silence is no proof.
        if False in states and not ((self.job.torn or self.job.folded) and any(map(routes, self.job.named))):
            return "off"
        if states == {True} and "0" in (one.log.settings.get("NCCL_IB_MERGE_NICS") for one in (process, peer)):
            return "unfused"
        return "fused" if states == {True} and process.log.fused and self.job.sizes[-1:] == [2] else "unknown"

    def no_cable(self, process: Process, peer: Process) -> str:
        if not (process.size and len(process.ranks) == len(peer.ranks) == 1):
            return "unknown"
        if (process.ranks[0] - peer.ranks[0]) % process.size in (1, process.size - 1):
            # With a cable out the order may be right, and then the ends of the chain have one neighbour.
            return "order" if all(len(self.neighbours[one.host or ""]) > 1 for one in (process, peer)) else "unknown"
        if not any(one.stage("complete") for one in self.job.named):
            return "eager" if process.stage("started") else "unknown"
        sends = any(one.point_to_point and one.peer in peer.ranks for one in process.log.of(e.Channel))
        return "send" if sends else "tree"

    def timeout(self, process: Process, local: str, remote: str) -> str:
        if self.subnet(local) == self.subnet(remote):
            return "one-subnet"
        host, far = process.host, self.owner.get(remote)
        if not host or not far or far == host:
            return "unknown"
        peer = self.processes[far]
        if shared := self.shared(host, far):
            if any(len(set(self.members[subnet])) > 2 for subnet in shared):
                both = {self.subnet(local), self.subnet(remote)} <= set(shared)
                return "rails" if both else "unknown"
            # Two hosts look the same on rails as on cables, unless the cables cross.
            crossed = any(self.devices(host, subnet) != self.devices(far, subnet) for subnet in shared)
            return self.wrong_port(process, peer) if crossed or len(self.neighbours[host]) > 1 else "unknown"
        all_logged = all(len(self.neighbours[one]) > 1 and self.complete(one) for one in (host, far))
        # A fused device names both its ports, so routing would have found a cable.
        searched = all(one.log.overrides and one.log.fused for one in (process, peer))
        return self.no_cable(process, peer) if all_logged or searched else "unknown"

    def beyond_ring(self, process: Process) -> str:
        """With no GID of the peer's: on a switchless fabric the ring connected, and then a rank across it did not."""
        log, size = process.log, process.size or 0
        ring = next((seen.first for one, seen in log.of(e.Connected).items() if one.algorithm == "ring"), None)
        alone = all(one.nodes in (None, one.size) for one in log.of(e.Member)) and len(process.ranks) == 1
        if ring is None or not (alone and routes(process)):
            return "unknown"
        later = [one for one, seen in log.of(e.Channel).items() if seen.first > ring]
        if not (across := [one for one in later if 1 < abs(one.rank - one.peer) < size - 1]):
            return "unknown"
        if not any(one.stage("complete") for one in self.job.named) and (process.stage("started") or eager(process)):
            return "eager"
        return "send" if across[-1].point_to_point else "tree"

    def bad_gid(self, process: Process) -> str:
        version = self.job.version_of(process)
        return "gid" if any(map(pinned, self.job.processes)) or (version and version < PICKS_GID_SINCE) else "bare"

    def cause(self, process: Process, failure: e.QueuePairFailure) -> str:
        if failure.empty or failure.errno == 61:
            return "gid"
        if link_local(failure.local) or link_local(failure.remote):
            return self.bad_gid(process)
        if failure.errno in (19, 22):
            return "gid"
        cause = self.timeout(process, failure.local, failure.remote) if failure.local and failure.remote else "unknown"
        return self.beyond_ring(process) if cause == "unknown" else cause

    def at_fault(self, process: Process, failure: e.QueuePairFailure, cause: str) -> Process | None:
        """Both ends report a bad GID, and only one has it."""
        far = self.processes.get(self.owner.get(failure.remote or ""))
        if cause in ("gid", "bare") and failure.local and not link_local(failure.local):
            return far if link_local(failure.remote) else None if failure.empty else process
        return far if cause == "off" and routes(process) is not False else process


def failing(job: Job) -> list[Process]:
    """NCCL retries for 95 s before it warns, and people stop it sooner. A retry that succeeded is no fault."""
    return [
        one
        for one in job.processes
        if one.log.warned("queue-pair")
        or (not job.tested and any(not job.survived(one, seen) for seen in one.log.of(e.QueuePairFailure).values()))
    ]


def narrowed(job: Job, processes: Sequence[Process]) -> Iterator[Finding]:
    wiring = Wiring(job)
    failures = ((one, *item) for one in processes for item in one.log.of(e.QueuePairFailure).items())
    causes = grouped((wiring.cause(one, failure), (one, failure, seen)) for one, failure, seen in failures)
    if not causes:  # the warning was cut short
        code, message, _ = CAUSES["unknown"]
        yield found(job, code, job.warned("queue-pair"), message, open_causes(job, processes[0]))
    for cause in [name for name in CAUSES if name in causes]:
        if CAUSES[cause][0] == "queue-pair-timeout" and cause != next(name for name in CAUSES if name in causes):
            continue  # where one failure is explained, it is mended first
        lines: list[Line] = in_order((one, seen) for one, _, seen in causes[cause])
        finding = found(job, CAUSES[cause][0], lines, *CAUSES[cause][1:])
        blamed = [other for one, failure, _ in causes[cause] if (other := wiring.at_fault(one, failure, cause))]
        finding.hosts = sorted({job.host_of(one) for one in blamed} - {""})
        finding.ranks = sorted({rank for one in blamed for rank in one.ranks})
        process, failure, _ = causes[cause][0]
        finding.fix = finding.fix or open_causes(job, process)
        if process.host and (far := wiring.owner.get(failure.remote or "")) and cause not in ("gid", "bare"):
            shared = " and ".join(wiring.shared(process.host, far)[:2]) or "no subnet"
            finding.evidence.append(
                f"{failure.remote} is on {far}. Its logged GIDs share {shared} with {process.host}'s"
            )
        if finding.code == "queue-pair-timeout" and not any(job.of(e.LocalGid)):
            finding.fix += f"\nThe logs of every rank may also tell, if made with:\n  {RERUN}"
        yield finding
