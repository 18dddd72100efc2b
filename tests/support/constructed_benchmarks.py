"""Measurements made from a model of a cluster, with seeded noise."""

import random
from math import log2

from inspector.collect import benchmark_schedule
from inspector.facts.bench import Arrivals, Bench, Hop, Point, Sweep

MIB = 1 << 20
SIZES = [4 * 4**power for power in range(14)]


def ring_latency(ranks):
    return 10e-6 + 6e-6 * (ranks - 1)


def tree_latency(ranks):
    return 10e-6 + 12e-6 * log2(ranks)


def measured(
    hosts=4,
    each=1,
    latency=ring_latency,
    bus=lambda hosts, each: 23e9,
    hop=lambda sender, receiver: 23e9,
    work=lambda rank, turn, dice: 0.02,
    noise=0.02,
    rounds=200,
    sizes=SIZES,
    seed=0,
):
    dice, places = random.Random(seed), [f"host-{host}" for host in range(hosts) for _ in range(each)]

    def blurred(seconds):
        return seconds * (1 + dice.expovariate(1) * noise)

    def sweep(ranks, sizes):
        count, spanned = len(ranks), len({places[rank] for rank in ranks})
        slope = 2 * (count - 1) / count / bus(spanned, count // spanned)
        times = [[blurred(latency(count) + size * slope) for _ in range(7)] for size in sizes]
        return Sweep(list(ranks), [Point(size, 3, 1, [own] * count) for size, own in zip(sizes, times, strict=True)])

    groups, _ = benchmark_schedule.groups(places, lambda _: True)
    sweeps = [sweep(range(len(places)), sizes)]
    sweeps += [sweep(group.ranks, sizes[:1] if group.latency_only else sizes) for group in groups]
    pairs = [pair for some in benchmark_schedule.hop_rounds(places) for pair in some]
    hops = [Hop(*pair, 64 * MIB, [blurred(64 * MIB / hop(*pair)) for _ in range(9)]) for pair in pairs]
    worked = [[blurred(work(rank, turn, dice)) for turn in range(rounds)] for rank in range(len(places))]
    ends = [max(turn) + latency(len(places)) for turn in zip(*worked, strict=True)]
    waited = [[end - own for end, own in zip(ends, row, strict=True)] for row in worked]
    return Bench(places, 60, 512 * MIB, sweeps, hops, Arrivals(1, 9, worked, waited))
