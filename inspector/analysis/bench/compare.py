"""How a benchmark differs from a saved one."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from inspector.analysis.bench.analysis import Analysis
from inspector.analysis.bench.curves import Curve
from inspector.analysis.bench.spread import Spread, amount, duration, rate

Verdict = Literal["slower", "faster", "same", "cannot-tell"]
LEAST_CHANGE = 1.2  # the ratio of two times


class Change(Struct):
    subject: str
    before: float  # seconds
    after: float
    size: int | None  # the bytes moved in that time, where the figure is a rate
    verdict: Verdict
    hosts: list[str] = []  # if it concerns only these

    @property
    def figures(self) -> list[str]:
        """The figure before and the figure after, in words."""
        return [rate(self.size / seconds) if self.size else duration(seconds) for seconds in (self.before, self.after)]


def verdict_of(before: Spread, after: Spread) -> Verdict:
    """Return how two times compare. They differ only if even their nearest quartiles are LEAST_CHANGE apart."""
    quick, slow = sorted((before, after), key=lambda seconds: seconds.median)
    if slow.median < LEAST_CHANGE * quick.median:
        return "same"
    if slow.low < LEAST_CHANGE * quick.high:
        return "cannot-tell"
    return "slower" if slow is after else "faster"


def change(subject: str, before: Spread, after: Spread, size: int | None, hosts: list[str]) -> Change:
    return Change(subject, before.median, after.median, size, verdict_of(before, after), hosts)


def seconds_for(size: int, speed: Spread) -> Spread:
    """Return the time that `size` bytes take at this speed."""
    return Spread(size / speed.median, size / speed.high, size / speed.low, speed.samples)


def curve_changes(earlier_curves: list[Curve], new: Curve) -> Iterator[Change]:
    """Yield the changes of latency, and of bus bandwidth at the largest size that both runs timed."""
    old = next(
        (curve for curve in earlier_curves if curve.hosts == new.hosts and len(curve.ranks) == len(new.ranks)), None
    )
    if not old:
        return
    yield change("latency", old.latency, new.latency, None, [])
    for sample in reversed(new.samples[1:]):
        if old_sample := old.at(sample.size):
            moved = round(sample.bus_bandwidth * sample.seconds.median)
            yield change(f"bus bandwidth at {amount(sample.size)}", old_sample.seconds, sample.seconds, moved, [])
            return


def changes(before: Analysis, after: Analysis) -> Iterator[Change]:
    """Yield a change for each figure that both runs measured, with the same number of ranks and the same size."""
    if after.curves:
        yield from curve_changes(before.curves, after.curves[0])
    hops = {(hop.sender, hop.receiver, hop.ranks, hop.size): hop for hop in before.hops}
    for hop in after.hops:
        if earlier := hops.get((hop.sender, hop.receiver, hop.ranks, hop.size)):
            times = seconds_for(hop.size, earlier.rate), seconds_for(hop.size, hop.rate)
            yield change(f"{hop.sender} to {hop.receiver}", *times, hop.size, [hop.sender, hop.receiver])
