"""Who is late at a barrier after equal work: the same few ranks, or each in its turn."""

from collections import Counter
from math import ceil
from statistics import fmean, median, median_low

from msgspec import Struct

from inspector.analysis.bench.spread import Spread, quantile, spread
from inspector.facts.bench import Arrivals

FEWEST_ROUNDS = 30
LEAST_DELAY = 0.1  # of the work: less is within what sound GPUs of one model differ by
LEAST_SHARE = 0.1  # of the rounds
BINS = 12


class RankArrival(Struct):
    rank: int
    host: str
    work: Spread  # from leaving a barrier to reaching the next
    wait: Spread
    late_rounds: int
    last_rounds: int  # in which it was the last to arrive
    delay: float  # in the median of its late rounds
    straggler: bool
    histogram: list[int]


class Barrier(Struct):
    rounds: int
    warm_up: int
    work: float  # of a typical rank
    margin: float  # a rank is late once it is this far behind the round's median
    cost: float  # how much longer the last rank takes than the typical one, as a share of the work
    edges: list[float]  # of the histograms' bins; the last bin also holds all beyond it
    ranks: list[RankArrival]

    @property
    def stragglers(self) -> list[RankArrival]:
        return [rank for rank in self.ranks if rank.straggler]


def is_straggler(late: list[bool], usual_late_rounds: int) -> bool:
    """Return whether a rank, `late` in these rounds, is late far more often than its peers and throughout the run.

    It must be late in three quarters of the run's four, since one bad spell can strike any host.
    """
    if len(late) < FEWEST_ROUNDS or sum(late) < max(LEAST_SHARE * len(late), 4 * usual_late_rounds + 10):
        return False
    quarter = ceil(len(late) / 4)
    late_quarters = sum(any(late[start : start + quarter]) for start in range(0, len(late), quarter))
    return late_quarters >= 3


def histograms(times_by_rank: list[list[float]]) -> tuple[list[float], list[list[int]]]:
    """Return the edges of the bins, and each rank's count in each bin.

    The range leaves out each rank's rare stalls, and so never the bulk of a straggler's rounds.
    """
    low = min(map(min, times_by_rank))
    high = max(quantile(sorted(times), 0.97) for times in times_by_rank)
    width = max(high - low, low * 0.01) / BINS
    counts_by_rank = []
    for times in times_by_rank:
        counts = [0] * BINS
        for seconds in times:
            counts[min(BINS - 1, int((seconds - low) / width))] += 1
        counts_by_rank.append(counts)
    return [low + width * index for index in range(BINS + 1)], counts_by_rank


def barrier(arrivals: Arrivals, places: list[str]) -> Barrier:
    """Return how late each rank reaches the barrier. `places` gives each rank's host.

    The lower median stands for the fleet throughout, so that one host of two can be named.
    """
    rounds = list(zip(*arrivals.work, strict=True))  # for each round, every rank's time
    medians = [median_low(times) for times in rounds]
    work = median(medians)
    scatter = median_low(quantile(times, 0.9) - quantile(times, 0.1) for times in map(sorted, arrivals.work))
    margin = max(LEAST_DELAY * work, scatter)

    # These two go by rank, and then by round.
    delays = [[seconds - usual for seconds, usual in zip(times, medians, strict=True)] for times in arrivals.work]
    late = [[delay > margin for delay in of_rank] for of_rank in delays]
    usual_late_rounds = median_low(map(sum, late))
    last_rounds = Counter(times.index(max(times)) for times in rounds)
    edges, counts = histograms(arrivals.work)
    ranks = [
        RankArrival(
            rank,
            host,
            work=spread(arrivals.work[rank]),
            wait=spread(arrivals.wait[rank]),
            late_rounds=sum(late[rank]),
            last_rounds=last_rounds[rank],
            delay=median([delay for delay in delays[rank] if delay > margin] or [0]),
            straggler=is_straggler(late[rank], usual_late_rounds),
            histogram=counts[rank],
        )
        for rank, host in enumerate(places)
    ]
    cost = fmean(max(times) - usual for times, usual in zip(rounds, medians, strict=True)) / work
    return Barrier(len(rounds), arrivals.warm_up, work, margin, cost, edges, ranks)
