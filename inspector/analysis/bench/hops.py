"""Which hops between hosts are slower than their siblings, and whose fault that is."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Literal

from msgspec import Struct

from inspector.analysis.bench.spread import Spread, spread
from inspector.facts.bench import Bench
from inspector.facts.run import Backend

# Of a sound hop's rate. A link at half its width must show; but TCP's speed also follows the CPUs' load.
SLOW_BELOW: dict[Backend, float] = {"nccl": 0.65, "gloo": 0.35}
FEWEST_SAMPLES = 3


class HopRate(Struct):
    sender: str
    receiver: str
    ranks: tuple[int, int]
    size: int
    rate: Spread
    state: Literal["ok", "slow", "cannot-tell"] = "ok"


class SlowPlace(Struct):
    """One host, if it is slow with more than one peer; otherwise the two ends of a link."""

    hosts: list[str]
    hops: list[HopRate]


def reference(hops: Sequence[HopRate]) -> Spread:
    """Return the rate of a sound hop: the upper quartile, since one bad host of three spoils four hops of six."""
    slowest_first = sorted((hop.rate for hop in hops), key=lambda rate: rate.median)
    return slowest_first[ceil(0.75 * (len(hops) - 1))]


def rates(bench: Bench, backend: Backend) -> list[HopRate]:
    """Return the rate of each hop, and whether it is slow beside the others."""
    if not bench.hops:
        return []
    samples = [[hop.size / seconds for seconds in hop.seconds] for hop in bench.hops]
    found = []
    for hop, speeds in zip(bench.hops, samples, strict=True):
        sender, receiver = bench.places[hop.sender], bench.places[hop.receiver]
        found.append(HopRate(sender, receiver, (hop.sender, hop.receiver), hop.size, spread(speeds)))
    sound, threshold = reference(found), SLOW_BELOW[backend]
    for measured, speeds in zip(found, samples, strict=True):
        if measured.rate.median < threshold * sound.median:
            # Noise only ever slows a sample. A hop that was quick even once is not held back by its link.
            never_quick = max(speeds) < min(sound.low, (1 + threshold) / 2 * sound.median)
            clear = never_quick and len(speeds) >= FEWEST_SAMPLES and measured.rate.high < threshold * sound.low
            measured.state = "slow" if clear else "cannot-tell"
    return found


def hosts_of(hops: Sequence[HopRate]) -> list[str]:
    return list(dict.fromkeys(host for hop in hops for host in (hop.sender, hop.receiver)))


def slow_places(hops: Sequence[HopRate]) -> Iterator[SlowPlace]:
    """Yield the hosts and links that account for the slow hops, beginning with the host that has most slow peers."""
    unexplained = [hop for hop in hops if hop.state == "slow"]

    def hops_of(host: str) -> list[HopRate]:
        return [hop for hop in unexplained if host in (hop.sender, hop.receiver)]

    def suspicion(host: str) -> tuple[int, int]:
        slow_sends = sum(hop.sender == host for hop in unexplained)
        return len(hosts_of(hops_of(host))), slow_sends

    while unexplained:
        host = max(hosts_of(unexplained), key=suspicion)
        slow_hops = hops_of(host)
        ends = hosts_of(slow_hops)
        yield SlowPlace([host] if len(ends) > 2 else ends, slow_hops)
        unexplained = [hop for hop in unexplained if hop not in slow_hops]
