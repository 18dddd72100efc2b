"""The fabric in text, within 80 columns."""

from collections.abc import Iterator

from inspector.checks.finding import listed
from inspector.report.model import Link, Report, Topology

MOST_DRAWN = 12


def label(link: Link) -> str:
    return "InfiniBand" if link.infiniband else " ".join(link.subnets[:2]) or "no address"


def cable(link: Link, first: str, second: str) -> str:
    return f"{link.ports[first][0]} - {link.ports[second][0]}  {label(link)}"


def loop(topology: Topology, ranks: dict[str, str]) -> Iterator[str]:
    """The hosts top to bottom, each cable between its two, and the closing cable up the left side."""
    order, closes = topology.order, len(topology.order) > 2
    for at, host in enumerate(order):
        last, following = at == len(order) - 1, order[(at + 1) % len(order)]
        side = "│ " if closes else ""
        yield f"{'┌─' if closes and not at else side}● {host}  {ranks[host]}"
        if last and not closes:
            return
        cables = [link for link in topology.links if link.ports.keys() == {host, following}]
        labels = [cable(link, host, following) for link in cables] or ["no link"]
        for index, text in enumerate(labels):
            line = "│" if cables else "x"
            yield f"{'└─' + ('┘' if cables else 'x') if last and index == len(labels) - 1 else side + line}  {text}"


def draw(report: Report) -> list[str]:
    topology = report.topology
    if not topology or not topology.links:
        return []
    ranks = {host: [rank.rank for rank in report.ranks if rank.host == host] for host in topology.order[:MOST_DRAWN]}
    labels = {
        host: f"ranks {own[0]}-{own[-1]}" if len(own) > 1 else f"rank {own[0]}" if own else "no rank"
        for host, own in ranks.items()
    }
    few = len(topology.order) <= (3 if topology.kind == "mesh" else MOST_DRAWN)
    if few and topology.kind in ("pair", "mesh", "ring", "chain"):
        return list(loop(topology, labels))
    lines = [f"● {label(link)}: {listed(link.ports, 4)}" for link in topology.links]
    return lines if len(lines) <= MOST_DRAWN else [*lines[:MOST_DRAWN], f"... and {len(lines) - MOST_DRAWN} more links"]
