"""Keeps what NCCL chose during init with the hosts, where it outlives the run and serves what-ifs."""

from inspector.facts.run import LiveRun
from inspector.facts.snapshot import Snapshot


def keep(live: LiveRun | None, ran_with: Snapshot, *others: Snapshot) -> None:
    """Add the graphs of a live run to the hosts that it ran on, and to the same hosts in `others`.

    The lines that a graph was read from leave the run, since on a thousand hosts they are hundreds of megabytes.
    """
    if not live or not live.ranks:
        return
    from inspector.analysis.logs.graph import graphs_in, without_bulk

    found = graphs_in(ran_with, live)
    for snapshot in (ran_with, *others):
        for host in snapshot.hosts:
            if host.name in found:
                host.graphs = [*host.graphs, found[host.name]]
    for rank in live.ranks:
        if rank.host in found and found[rank.host].islands:
            rank.log = without_bulk(rank.log)
