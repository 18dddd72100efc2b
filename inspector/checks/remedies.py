"""Changes to settings, and failing connections, in words."""

from collections.abc import Iterable, Iterator, Mapping

from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.finding import capped, grouped, listed, unique
from inspector.fabric.paths import Verdict
from inspector.fabric.ports import Endpoint
from inspector.nccl.changes import differs
from inspector.nccl.model import Prediction, Use
from inspector.nccl.routing import QueuePair
from inspector.nccl.settings import Edits

PATTERNS = {
    "ring": "Ring",
    "tree": "Tree",
    "pat": "PAT",
    "send_recv_neighbours": "send/recv",
    "all_to_all": "all-to-all",
}


def instructions(case: Case, edits: Mapping[str, Edits]) -> str:
    """What to set and remove on which hosts, leaving out what is already so."""
    nodes, lines = case.now.nodes, []
    needed = [(item, host) for host, own in edits.items() for item in own.items() if differs(nodes[host], *item)]
    by_hosts = grouped((tuple(hosts), item) for item, hosts in grouped(needed).items())
    for hosts, items in by_hosts.items():
        where = "every host" if len(hosts) == len(nodes) > 1 else listed(hosts)
        for name, value in items:
            if value is None:
                origins = listed(nodes[host].settings.variables[name].origin for host in hosts)
                lines.append(f"Remove {name} on {where} (from {origins}).")
        if values := [paste.assignment(name, value) for name, value in items if value is not None]:
            lines += [f"Set this on {where}:", *values]
    return "\n".join(lines)


def troubled(uses: Iterable[Use], status: str = "fails") -> Iterator[tuple[Use, QueuePair | None, Verdict]]:
    for use in uses:
        if use.status == status:
            if use.hop.verdict:
                yield use, None, use.hop.verdict
            for pair in use.hop.queue_pairs:
                if pair.verdict.status == "fails" or (status == "depends" and pair.verdict is not Verdict.DIRECT):
                    yield use, pair, pair.verdict


def blamed(prediction: Prediction, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """The hosts of troubled hops. Among many, a hop stands for two classes, and the commonest may be cleared."""
    classes = unique((prediction.peers[first][0], prediction.peers[second][0]) for first, second in pairs)
    common = max(prediction.classes, key=len)[0]
    cleared = common if prediction.folded and (common, common) not in classes else None
    firsts = unique(name for pair in classes for name in pair if name != cleared)
    return [name for first in firsts for name in prediction.peers[first]]


def examples(faults: Iterable[tuple[Use, QueuePair | None, Verdict]], most: int = 3) -> list[str]:
    """One line for each two hosts."""
    lines: dict[frozenset[str], str] = {}
    for use, pair, verdict in faults:
        hop = use.hop
        line = f"{PATTERNS[use.pattern]} would join {hop.sender} and {hop.receiver}: {verdict.meaning}"
        if pair and verdict is not Verdict.NO_CABLE:
            line = f"{pair.sender} would try {pair.receiver}: {verdict.meaning}"
        lines.setdefault(frozenset((hop.sender, hop.receiver)), line)
    return capped(lines.values(), most + 1)


def with_peers(prediction: Prediction, ends: Iterable[Endpoint]) -> list[Endpoint]:
    """These ports, and those that they stand for on the other hosts of their classes."""
    wanted = unique((prediction.peers[end.host][0], end.name) for end in ends)
    hosts = ((host, name) for first, name in wanted for host in prediction.peers[first])
    return [end for host, name in hosts for end in prediction.fabric.endpoints[host] if end.name == name]
