"""The connections that are predicted to fail, whose hosts they are, and examples of them in words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inspector.checks.diagnostic import Evidence, about_ports, capped_evidence
from inspector.model.fabric.paths import PathStatus
from inspector.model.fabric.ports import RdmaPort
from inspector.model.nccl.prediction import Prediction, Use
from inspector.model.nccl.routing import QueuePair
from inspector.wording import unique

PATTERN_NAMES = {
    "ring": "Ring",
    "tree": "Tree",
    "pat": "PAT",
    "nvls": "NVLS",
    "collnet": "CollNet",
    "send_recv_neighbours": "send/recv",
    "all_to_all": "all-to-all",
}


class FailingPath(NamedTuple):
    use: Use
    queue_pair: QueuePair | None  # None where the whole hop is ruled out
    why: PathStatus

    @property
    def hosts(self) -> tuple[str, str]:
        return self.use.hop.hosts


def failing_paths(uses: Iterable[Use], status: str = "fails") -> Iterator[FailingPath]:
    """Yield the paths for which these uses have that status, which is `fails` or `depends`."""
    for use in uses:
        if use.status != status:
            continue
        if use.hop.verdict:
            yield FailingPath(use, None, use.hop.verdict)
        for pair in use.hop.queue_pairs:
            if pair.verdict.status == "fails" or (status == "depends" and pair.verdict is not PathStatus.DIRECT):
                yield FailingPath(use, pair, pair.verdict)


def hosts_at_fault(prediction: Prediction, hops: Iterable[tuple[str, str]]) -> list[str]:
    """Return the hosts of failing hops.

    Among many hosts a hop stands for two classes. The largest class is cleared if its hosts reach each other.
    """
    class_pairs = unique((prediction.peers[sender][0], prediction.peers[receiver][0]) for sender, receiver in hops)
    largest = max(prediction.classes, key=len)[0]
    cleared = largest if prediction.folded and (largest, largest) not in class_pairs else None
    classes = unique(first_host for pair in class_pairs for first_host in pair if first_host != cleared)
    return [host for first_host in classes for host in prediction.peers[first_host]]


def described(path: FailingPath) -> Evidence:
    hop, pair = path.use.hop, path.queue_pair
    if pair and path.why is not PathStatus.NO_CABLE:
        text = f"{pair.sender} would try {pair.receiver}: {path.why.meaning}"
        return about_ports(text, pair.sender.rdma_port, pair.receiver.rdma_port, kind="prediction")
    ends = f"the GPUs of {hop.sender}" if hop.is_inside else f"{hop.sender} and {hop.receiver}"
    text = f"{PATTERN_NAMES[path.use.pattern]} would join {ends}: {path.why.meaning}"
    return Evidence(text, "prediction")


def examples(paths: Iterable[FailingPath], most: int = 3) -> tuple[Evidence, ...]:
    """Return one line for each two hosts."""
    firsts: dict[frozenset[str], FailingPath] = {}
    for path in paths:
        firsts.setdefault(frozenset(path.hosts), path)
    return capped_evidence(map(described, firsts.values()), most + 1)


def with_peers(prediction: Prediction, ports: Iterable[RdmaPort]) -> list[RdmaPort]:
    """Return these ports, and those that they stand for on the other hosts of their classes."""
    found = []
    for first_host, name in unique((prediction.peers[port.host][0], port.name) for port in ports):
        for host in prediction.peers[first_host]:
            found += [port for port in prediction.fabric.rdma_ports[host] if port.name == name]
    return found
