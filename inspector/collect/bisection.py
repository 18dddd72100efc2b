"""The smallest reproduction: each rank alone, each linked pair, then all."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from inspector.collect import run_plan
from inspector.collect.session import Session
from inspector.facts.hang import TITLES, Bisection, Trial, identity
from inspector.facts.run import LiveRun, Run
from inspector.facts.snapshot import Host, Snapshot
from inspector.inputs.inventory import Variable
from inspector.model.fabric.ports import RdmaPort
from inspector.model.fabric.segments import Fabric
from inspector.model.fabric.topology import ring_pairs
from inspector.model.nccl.prediction import Model

MOST_PAIRS = 28  # all the pairs of eight hosts; beyond that, a switch is tested between neighbours in rank order


def single_host_trials(snapshot: Snapshot) -> Iterator[Trial]:
    for host in snapshot.hosts:
        for index in range(len(host.gpus)):
            yield Trial(identity(host, index), Snapshot([host]), {host.name: [index]})
        if len(host.gpus) > 1:  # or a fault between its GPUs would be laid to a link
            yield Trial(f"the {len(host.gpus)} GPUs of {host.name}", Snapshot([host]))


def confined_to(host: Host, ends: Sequence[RdmaPort]) -> Host:
    """Return the host with an NCCL_IB_HCA that names only these ports."""
    ports = ",".join(f"{end.device.name}:{end.port.number}" for end in ends)
    return host.changed(host.env | {"NCCL_IB_HCA": Variable(f"={ports}", "--bisect")})


def pair_trials(snapshot: Snapshot) -> Iterator[Trial]:
    """Yield a trial for each cable, and for pairs of hosts that are joined in any other way.

    NCCL is held to the link under test. Left alone, a pair out of a ring would also try the ports that lead away.
    """
    fabric = Fabric(snapshot)
    nodes = Model(fabric).predict().nodes
    usable = {port_gid.rdma_port for node in nodes.values() for port_gid in node.port_gids if node.transport == "IB"}
    all_pairs = list(combinations(fabric.hosts, 2))
    neighbours = {frozenset(pair) for pair in ring_pairs(tuple(fabric.hosts))}
    for pair in all_pairs:
        hosts = [fabric.hosts[name] for name in pair]
        segments = fabric.between(*pair)
        sampled = len(all_pairs) <= MOST_PAIRS or frozenset(pair) in neighbours
        transports = {nodes[name].transport for name in pair}
        routed = not segments and fabric.routed >= set(pair)
        if transports != {"IB"} or routed:  # there is no link to hold NCCL to
            if sampled and (fabric.adjacent(*pair) is not False or transports == {"Socket"}):
                yield Trial(" - ".join(pair), Snapshot(hosts))
            continue
        links = [[segment] for segment in segments if len(segment.hosts) == 2]  # each cable alone
        if sampled:
            links.append([segment for segment in segments if len(segment.hosts) > 2])  # all switches together
        for link in links:
            ends = {name: [end for segment in link for end in segment.hosts[name] if end in usable] for name in pair}
            if all(ends.values()):
                subject = " - ".join(f"{name} {'+'.join(end.name for end in ends[name])}" for name in pair)
                yield Trial(subject, Snapshot([confined_to(host, ends[host.name]) for host in hosts]))


def climb(session: Session, run: Run, force: bool, progress: Callable[[str], None]) -> Bisection:
    """Return the phases up to the first that fails. That one is finished, so every host or link at fault is named."""
    snapshot, left_out = run_plan.without_busy_hosts(run.snapshot, force)
    bisection = Bisection(run, [], left_out)
    obstacles = [obstacle for host in snapshot.hosts for obstacle in run_plan.obstacles(host, force)]
    if obstacles:
        run.live = LiveRun(obstacles=obstacles + left_out)
        return bisection
    together = Trial(f"{sum(len(host.gpus) for host in snapshot.hosts)} ranks", snapshot)
    phases = [list(single_host_trials(snapshot)), list(pair_trials(snapshot)), [together]]
    for number, trials in enumerate(phases, 1):
        bisection.phases.append(trials)
        for trial in trials:
            progress(f"Phase {number} of {len(TITLES)}, {TITLES[number - 1]}: {trial.subject}")
            trial.live = session.run_nccl(trial.snapshot, gpus=trial.gpus)
        if not all(trial.passed for trial in trials):
            break
    together.live.obstacles += left_out
    run.live = together.live if len(bisection.phases) == len(TITLES) else None
    return bisection
