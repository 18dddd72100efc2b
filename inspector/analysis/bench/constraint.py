"""What limits the speed, what would look the same, and how to tell the two apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from inspector.analysis.bench.analysis import Analysis
from inspector.analysis.bench.arrivals import FEWEST_ROUNDS
from inspector.analysis.bench.curves import Curve, Sample
from inspector.analysis.bench.hops import slow_places
from inspector.analysis.bench.spread import amount, duration, rate

Kind = Literal[
    "straggler", "slow-link", "jitter", "latency", "oversubscription", "injection",
    "link-rate", "below-link-rate", "bandwidth", "cannot-tell",
]  # fmt: skip
JITTER = 0.15  # of the work, lost in each round to whoever is last
NOISY = 0.5  # an interquartile range, as a share of the median
FALL = 0.7  # more hosts that leave less than this share of the bus bandwidth are oversubscribed
GAIN = 1.2  # more ranks on each host should raise the bus bandwidth by this factor
NEAR_RATE = 0.7  # from this share of the link rate, the link is the limit
LOW_OF_RATE = 0.5  # below this share of the link rate, something is wrong
# NCCL gives small messages few channels and protocols that trade bandwidth for latency. A slow link shows by the time.
FULL_SIZE, FULL_SECONDS = 64 << 20, 0.005

# Each kind's look-alike, and the measurement that separates them.
LOOK_ALIKES: dict[Kind, tuple[str, str]] = {
    "straggler": (
        "A slow link, which also makes every other rank wait.",
        "This work uses no network. Run it again with the ranks in another order: a sick host stays late.",
    ),
    "slow-link": (
        "A starved CPU or PCIe slot at one end of the link.",
        "`inspect links` drives each link with perftest, without NCCL or the GPU.",
    ),
    "jitter": (
        "One host that stalls now and then, or other work on these hosts.",
        "Run again on idle hosts. Jitter moves from rank to rank, and a sick host is last again and again.",
    ),
    "latency": (
        "The cost of launching each operation from the CPU.",
        "Launching costs the same at every rank count, and the network's share grows. nccl-tests launches from C.",
    ),
    "oversubscription": (
        "NCCL changing its algorithm with the host count, or hosts that share their CPUs.",
        "Run again with --env NCCL_ALGO=Ring, and then on hosts of one leaf switch alone.",
    ),
    "injection": (
        "NCCL leaving ports idle.",
        "The port counters: a ceiling loads every port alike, and a wrong NCCL_IB_HCA does not.",
    ),
    "link-rate": (
        "A PCIe link of about the same speed.",
        "Compare the port's rate in `ibstat` with LnkSta in `lspci -vv`; only the lower is worth raising.",
    ),
    "below-link-rate": (
        "Links that are all slow alike.",
        "`inspect links` measures the links alone. If they reach their rate, the hosts or the settings are the limit.",
    ),
    "bandwidth": (
        "The hosts' CPUs or memory, which bound TCP and copies before a fast link does.",
        "Measure the same path with `inspect links` or iperf3: if that is faster, the hosts are the limit.",
    ),
    "cannot-tell": (
        "Anything: these measurements fit several causes.",
        "Run again on idle hosts, with more --seconds and --memory.",
    ),
}


@dataclass(frozen=True)
class Context:
    link_rate: float | None = None  # what one host can send to the next, in bytes per second
    switched: bool = True  # hosts may share a path
    rdma: bool = True  # TCP seldom fills a fast link
    message: int | None = None  # the size that matters to the job; otherwise the largest measured


class Constraint(Struct):
    kind: Kind
    reason: str
    look_alike: str
    separating_measurement: str


Candidate = tuple[Kind, str]  # a possible limit, and the reason


def shows_bandwidth(whole: Curve, context: Context) -> bool:
    """Return whether the largest size timed on all ranks is large enough to show the bandwidth."""
    top = whole.largest
    if context.rdma and context.link_rate and top.bus_bandwidth < NEAR_RATE * context.link_rate:
        return whole.levelled(top) and (top.size >= FULL_SIZE or top.seconds.median >= FULL_SECONDS)
    return whole.levelled(top)


def slow_hosts_and_links(analysis: Analysis) -> Iterator[Candidate]:
    """Yield the stragglers, and then each slow link."""
    barrier = analysis.barrier
    if barrier and barrier.stragglers:
        hosts = ", ".join(dict.fromkeys(rank.host for rank in barrier.stragglers))
        yield "straggler", f"Waiting for {hosts} makes each round of equal work {barrier.cost:.0%} longer."
    for place in slow_places(analysis.hops):
        slowest = min(place.hops, key=lambda hop: hop.rate.median)
        speed = rate(slowest.rate.median)
        yield "slow-link", f"Every ring runs at the pace of {slowest.sender} to {slowest.receiver}, which is {speed}."


def jitter(analysis: Analysis) -> Iterator[Candidate]:
    """Yield jitter if waiting for the last rank, whichever that is, costs much of each round."""
    barrier = analysis.barrier
    if barrier and barrier.rounds >= FEWEST_ROUNDS and barrier.cost >= JITTER:
        cost = f"{barrier.cost:.0%}"
        yield "jitter", f"Waiting for the last rank makes each round of equal work {cost} longer; no host stands out."


def clearly_below(first: Sample, second: Sample, ratio: float) -> bool:
    """Return whether `first` has less than `ratio` of `second`'s bus bandwidth, with the quartiles in its favour."""
    first_at_best = first.bus_bandwidth * first.seconds.median / first.seconds.low
    second_at_worst = second.bus_bandwidth * second.seconds.median / second.seconds.high
    return first_at_best < ratio * second_at_worst


def steady_samples(curves: list[Curve], size: int) -> list[tuple[Curve, Sample]]:
    """Return the curves that timed this size without much noise, each with its sample."""
    found = []
    for curve in curves:
        sample = curve.at(size)
        if sample and sample.seconds.noise <= NOISY:
            found.append((curve, sample))
    return found


def oversubscription(whole: Curve, others: list[Curve], context: Context) -> Iterator[Candidate]:
    """Yield oversubscription for each run on fewer hosts that was clearly faster, the fastest first."""
    top = whole.largest
    near_rate = context.link_rate and top.bus_bandwidth >= NEAR_RATE * context.link_rate
    if near_rate or not context.switched:
        return
    smaller = [curve for curve in others if curve.hosts < whole.hosts and curve.ranks_per_host == whole.ranks_per_host]
    samples = steady_samples(smaller, top.size)
    # On two hosts Tree reports more than the wire carries, so they count only where nothing else does.
    samples = [(curve, sample) for curve, sample in samples if curve.hosts > 2] or samples
    for curve, sample in sorted(samples, key=lambda pair: -pair[1].bus_bandwidth):
        if clearly_below(top, sample, FALL):
            speeds = f"from {rate(sample.bus_bandwidth)} on {curve.hosts} hosts to {rate(top.bus_bandwidth)}"
            yield "oversubscription", f"Bus bandwidth falls {speeds} on {whole.hosts}, though no hop is slow alone."


def injection(whole: Curve, others: list[Curve]) -> Iterator[Candidate]:
    """Yield injection for each run with fewer ranks on the same hosts that was about as fast, the fewest first."""
    top = whole.largest
    same_hosts = [curve for curve in others if curve.hosts == whole.hosts and curve.hosts > 1]
    for curve, sample in steady_samples(sorted(same_hosts, key=lambda curve: curve.ranks_per_host), top.size):
        if clearly_below(top, sample, GAIN):
            fewer = f"{rate(sample.bus_bandwidth)} with {curve.ranks_per_host}"
            more = f"{rate(top.bus_bandwidth)} with {whole.ranks_per_host}"
            yield "injection", f"More ranks on a host bring no more bus bandwidth: {fewer} and {more}."


def fabric_limits(analysis: Analysis, context: Context) -> Iterator[Candidate]:
    """Yield what would limit the speed if all hosts and links were alike. There is always at least one."""
    whole, *others = analysis.curves
    top, latency = whole.largest, whole.latency
    if context.message and whole.fit and context.message < whole.fit.knee:
        if latency.noise > NOISY:
            yield "cannot-tell", f"The repeats of the smallest all-reduce differ by {latency.noise:.0%}."
        sizes = f"{amount(context.message)} is below {amount(whole.fit.knee)}"
        yield "latency", f"{sizes}, so most of its time is the {duration(latency.median)} that any all-reduce takes."
    if top.seconds.noise > NOISY:
        yield "cannot-tell", f"The repeats at {amount(top.size)} differ by {top.seconds.noise:.0%}."
    if not shows_bandwidth(whole, context):
        yield "cannot-tell", f"{amount(top.size)}, the largest size timed, is too small to show the bandwidth."
    if any(hop.state == "cannot-tell" for hop in analysis.hops):
        yield "cannot-tell", "A hop was slow in most repeats, but the noise is too large to blame it."
    yield from oversubscription(whole, others, context)
    yield from injection(whole, others)
    reached = f"Bus bandwidth reaches {rate(top.bus_bandwidth)}"
    if context.link_rate:
        share = top.bus_bandwidth / context.link_rate
        kind: Kind = "link-rate" if share >= NEAR_RATE else "below-link-rate"
        yield kind, f"{reached}, {share:.0%} of the link rate of {rate(context.link_rate)}."
    yield "bandwidth", f"{reached}; there is no link rate to hold it against."


def share_of_rate(analysis: Analysis, context: Context) -> float | None:
    """Return the share of the link rate that is reached, or None if that is no rate that NCCL should reach.

    The best quartile is taken, to allow for noise.
    """
    whole = analysis.curves[0]
    top = whole.largest
    if not (context.rdma and context.link_rate and shows_bandwidth(whole, context)):
        return None
    return top.bus_bandwidth * top.seconds.median / top.seconds.low / context.link_rate


def binding(analysis: Analysis, context: Context) -> Constraint:
    """Return what limits the speed. Candidates are tried in the order in which one would hide the next."""
    fabric_kind, fabric_reason = next(fabric_limits(analysis, context))
    far_below_rate = (share_of_rate(analysis, context) or 1) < LOW_OF_RATE
    candidates = list(slow_hosts_and_links(analysis))
    if fabric_kind != "latency" and not far_below_rate:  # either of those matters more than jitter
        candidates += jitter(analysis)
    candidates.append((fabric_kind, fabric_reason))
    kind, reason = candidates[0]
    return Constraint(kind, reason, *LOOK_ALIKES[kind])
