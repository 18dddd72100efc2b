"""Findings from a benchmark. A limit that every cluster has, such as its link rate, is no finding."""

from collections.abc import Iterator
from dataclasses import dataclass

from inspector.bench import compare, rates
from inspector.bench.analysis import Analysis, analyse
from inspector.bench.arrivals import FEWEST_ROUNDS, Barrier
from inspector.bench.constraint import LOW_OF_RATE, NOISY, Constraint, Context, binding, share_of_rate, shows_bandwidth
from inspector.bench.hops import HopRate, SlowPlace, reference, slow_places
from inspector.bench.spread import amount, duration, rate
from inspector.checks import observed, paste
from inspector.checks.case import Case
from inspector.checks.finding import SEVERITIES, Finding, Gap, capped, listed, unique
from inspector.checks.verdict import Verdict, judge, runner_gaps
from inspector.snapshot.bench import Bench
from inspector.snapshot.run import Backend, Run

BROKEN_OF_RATE = 0.25  # a sound DGX Spark pair reaches 90%, and a stuck one 12%
ABOUT_ANY_RUN = ("host-unreachable", "gpu-busy", "wrong-result", "step-failed", "step-timeout")
LINK_FIX = (
    "Measure the link alone with `inspect links`. Reboot DGX Sparks with the cables in; elsewhere check the PCIe link, "
    "the cable and the switch port."
)
# TCP is held against no more than one stream can be expected to carry, and then only loosely.
TCP_STREAM, BROKEN_OF_TCP = 1.25e9, 0.05
FAR_AHEAD = 1.3  # of a typical rank: more than sound GPUs of one model differ by
TOGETHER_FIX = (
    "Look at what the hops share: a switch's uplinks, a host's PCIe and its GPUs' own links, and the ports that "
    "NCCL_IB_HCA admits. The scaling table shows at which size of group the speed is lost."
)


@dataclass
class Outcome:
    verdict: Verdict
    findings: list[Finding]
    gaps: list[Gap]
    analysis: Analysis | None = None
    constraint: Constraint | None = None
    link_rate: float | None = None
    changes: list[compare.Change] | None = None


def backend_of(run: Run) -> Backend:
    return run.live.backend if run.live else "nccl"


def uses_tcp(case: Case) -> bool:
    return backend_of(case.run) == "gloo" or any(log.network == "Socket" for log in case.logs)


def link_rate(case: Case, bench: Bench) -> float | None:
    if len(set(bench.places)) < 2:
        return None
    if uses_tcp(case):
        return rates.over_tcp(bench)
    return rates.over_rdma(case.now, min(map(bench.places.count, set(bench.places))))


def link_fix(bench: Bench, hosts: list[str], tcp: bool) -> str:
    if not tcp:
        return LINK_FIX
    own = [one for one in bench.traffic if one.host in hosts and not one.rdma and one.device != "lo"]
    name = paste.word(max(own, key=lambda one: one.sent).device) if own else "INTERFACE"
    commands = [f"ethtool {name}", f"ip -s link show {name}", f"tc -s qdisc show dev {name}"]
    return "\n  ".join([f"Look for a low link speed, errors or a rate limit on {listed(hosts)}:", *commands])


def straggler(barrier: Barrier, backend: Backend) -> Finding:
    late = barrier.stragglers
    hosts = unique(rank.host for rank in late)
    evidence = [
        f"rank {rank.rank} on {rank.host}: {duration(rank.delay)} late in {rank.late_rounds} of {barrier.rounds} "
        f"rounds, and last in {rank.last_rounds}"
        for rank in late
    ]
    others = max((rank.late_rounds for rank in barrier.ranks if not rank.straggler), default=0)
    command = "top" if backend == "gloo" else "nvidia-smi -q -d PERFORMANCE,CLOCK,TEMPERATURE,POWER; top"
    finding = observed.error(
        "straggler",
        hosts,
        f"{listed(hosts)} {'is' if len(hosts) == 1 else 'are'} late after equal work, and every other rank waits.",
        [*capped(evidence, 5), f"a typical rank takes {duration(barrier.work)}; no other was late over {others} times"],
        f"Look for throttling and for other work on {listed(hosts)}:\n  {command}",
    )
    finding.ranks = [rank.rank for rank in late]
    return finding


def described(hop: HopRate) -> str:
    return f"{hop.sender} to {hop.receiver} (rank {hop.ranks[0]} to {hop.ranks[1]}): {rate(hop.rate.median)}"


def slow_link(place: SlowPlace, analysis: Analysis, fix: str) -> Finding:
    sound, host = reference(analysis.hops).median, place.hosts[0]
    where = f"between {listed(place.hosts)}"
    if len(place.hosts) == 1:
        ways = {hop.sender == host for hop in place.hops}
        where = f"{'to and from' if len(ways) == 2 else 'from' if ways == {True} else 'to'} {host}"
    share = min(hop.rate.median for hop in place.hops) / sound
    evidence = [*capped(map(described, place.hops), 5), f"a sound hop: {rate(sound)}"]
    message = f"Traffic {where} runs at {share:.{int(share < 0.1)}%} of the speed of the other hops."
    finding = observed.error("slow-link", place.hosts, message, evidence, fix)
    ends = (end for hop in place.hops for end in zip((hop.sender, hop.receiver), hop.ranks, strict=True))
    finding.ranks = sorted({rank for name, rank in ends if name in place.hosts})
    return finding


def explains(barrier: Barrier, place: SlowPlace, sound: float) -> bool:
    """A sick host is slow to send as well, but only about as much as it is slow to work."""
    delay = max((rank.delay for rank in barrier.stragglers if rank.host in place.hosts), default=0)
    times = [(hop.size / hop.rate.median, hop.size / sound) for hop in place.hops]
    slowed = 1 + delay / barrier.work
    return bool(delay) and all(taken <= max(4 * slowed * due, due + 2 * delay) for taken, due in times)


def uneven(bench: Bench, analysis: Analysis, backend: Backend, tcp: bool) -> Iterator[Finding]:
    late = straggler(analysis.barrier, backend) if analysis.barrier and analysis.barrier.stragglers else None
    yield from filter(None, [late])
    for place in slow_places(analysis.hops):
        if late and analysis.barrier and explains(analysis.barrier, place, reference(analysis.hops).median):
            late.evidence += [f"also slow: {described(hop)}" for hop in place.hops[:2]]
        else:
            yield slow_link(place, analysis, link_fix(bench, place.hosts, tcp))


def all_slow(bench: Bench, analysis: Analysis, context: Context) -> Iterator[Finding]:
    """Links that are slow alike have no sound sibling, as on a pair."""
    top, share, expected = analysis.curves[0].largest, share_of_rate(analysis, context), context.link_rate
    if expected and share and share < LOW_OF_RATE:
        reached = f"Bus bandwidth is {rate(top.bus_bandwidth)}, {top.bus_bandwidth / expected:.0%} of the link rate"
        evidence = [f"{amount(top.size)} took {duration(top.seconds.median)}; the link rate is {rate(expected)}"]
        finding = observed.error("slow-link", bench.places, f"{reached}, and no hop stands out.", evidence, LINK_FIX)
        finding.severity = "error" if share < BROKEN_OF_RATE else "warning"
        alone = min((hop.rate.median for hop in analysis.hops), default=0)
        if alone * analysis.curves[0].ranks_per_host >= LOW_OF_RATE * expected and alone > top.bus_bandwidth:
            finding.message, finding.fix = f"{reached}, though each hop alone reaches {rate(alone)}.", TOGETHER_FIX
        yield finding


def all_slow_over_tcp(bench: Bench, analysis: Analysis, context: Context) -> Iterator[Finding]:
    whole, quickest = analysis.curves[0], max(analysis.hops, key=lambda hop: hop.rate.high, default=None)
    if context.rdma or not (context.link_rate and quickest and whole.levelled(whole.largest)):
        return
    sized = whole.at(quickest.size)  # a small message would show only the latency
    if sized and whole.levelled(sized) and quickest.rate.high < BROKEN_OF_TCP * min(context.link_rate, TCP_STREAM):
        message = f"Every hop is slow: none reaches {BROKEN_OF_TCP:.0%} of the link rate of {rate(context.link_rate)}."
        fix = link_fix(bench, bench.places, True)
        yield observed.error("slow-link", bench.places, message, capped(map(described, analysis.hops), 5), fix)


def regression(bench: Bench, changes: list[compare.Change]) -> Iterator[Finding]:
    if slower := [one for one in changes if one.verdict == "slower"]:
        worst = max(slower, key=lambda one: one.after / one.before)
        finding = observed.error(
            "slower-than-saved",
            [host for one in slower for host in one.hosts] or bench.places,
            f"The cluster is slower than in the saved run, by up to {worst.after / worst.before:.1f} times.",
            capped(f"{one.subject}: {' then, '.join(one.figures)} now" for one in slower),
            "Undo what has changed since: the NCCL version, its settings, the cables or the rank order.",
        )
        finding.severity = "error" if worst.after >= 2 * worst.before else "warning"
        yield finding


def measurement_gaps(bench: Bench, analysis: Analysis) -> Iterator[Gap]:
    yield from (Gap([], reason) for reason in bench.unfinished)
    if analysis.barrier and analysis.barrier.rounds < FEWEST_ROUNDS and not bench.unfinished:
        rounds = f"{analysis.barrier.rounds} of the {FEWEST_ROUNDS} rounds that it takes to name a straggler"
        yield Gap([], f"only {rounds} fitted in the time; raise --seconds")
    for hop in (hop for hop in analysis.hops if hop.state == "cannot-tell"):
        yield Gap([], f"cannot tell whether this hop is slow or only noisy: {described(hop)}")


def speed_gaps(analysis: Analysis, context: Context) -> Iterator[Gap]:
    whole = analysis.curves[0]
    top, sized = whole.largest, whole.at(analysis.hops[0].size) if analysis.hops else None
    if not shows_bandwidth(whole, context):
        yield Gap([], f"{amount(top.size)} is too small to show the bandwidth; raise --seconds or --memory")
    elif sized and sized.seconds.median < 2 * whole.latency.median:
        yield Gap([], f"the hops were timed with {amount(sized.size)}, too little to show a slow one; raise --seconds")
    if context.rdma and top.seconds.noise > NOISY:  # TCP follows the CPUs' load, and is often this uneven
        yield Gap([], f"the repeats at {amount(top.size)} differ by {top.seconds.noise:.0%}; run again on idle hosts")


def most_behind(barrier: Barrier) -> Iterator[Gap]:
    """Stragglers are held against the typical rank, which hides them once they are the majority."""
    quickest = min(barrier.ranks, key=lambda rank: rank.work.median)
    behind = [rank for rank in barrier.ranks if rank.work.low > FAR_AHEAD * quickest.work.high]
    if barrier.rounds >= FEWEST_ROUNDS and 2 * len(behind) > len(barrier.ranks):
        yield Gap(
            unique(rank.host for rank in behind),
            f"most ranks take {duration(barrier.work)} for work that rank {quickest.rank} on {quickest.host} does in "
            f"{duration(quickest.work.median)}; unless its GPU is a faster model, they are throttled or shared",
        )


def is_relevant(finding: Finding, backend: Backend) -> bool:
    """Of the findings of `inspect cluster`, those about what was run."""
    if backend == "nccl":
        return finding.severity != "info" and not finding.code.startswith(("gloo-", "engine-"))
    about_tcp = finding.code.startswith("gloo-") or finding.code == "bootstrap-interface"
    return finding.code in ABOUT_ANY_RUN or (about_tcp and finding.basis == "observed")


def assess(case: Case, message: int | None = None, saved: Run | None = None) -> Outcome:
    judgement, bench, backend = judge(case), case.run.bench, backend_of(case.run)
    findings = [one for one in judgement.findings if is_relevant(one, backend)]
    outcome = Outcome("unknown", findings, list(runner_gaps(case)) if bench or backend == "gloo" else judgement.gaps)
    if bench:
        outcome.analysis = analysis = analyse(bench, backend)
        outcome.link_rate = link_rate(case, bench)
        outcome.gaps += measurement_gaps(bench, analysis)
        if analysis.barrier and backend == "nccl":  # CPUs differ too much for this
            outcome.gaps += most_behind(analysis.barrier)
        own = list(uneven(bench, analysis, backend, uses_tcp(case)))
        if analysis.curves:
            switched = uses_tcp(case) or case.shape.kind not in ("pair", "mesh", "ring", "chain")
            context = Context(outcome.link_rate, switched, not uses_tcp(case), message)
            outcome.constraint = binding(analysis, context)
            outcome.gaps += speed_gaps(analysis, context)
            own = own or [*all_slow(bench, analysis, context), *all_slow_over_tcp(bench, analysis, context)]
        if saved and saved.bench:
            outcome.changes = list(compare.changes(analyse(saved.bench, backend), analysis))
            if not any(one.severity == "error" for one in own):  # which would be the cause
                own += regression(bench, outcome.changes)
            if not outcome.changes:
                outcome.gaps.append(Gap([], "the saved run has no group of this many ranks and hosts to compare with"))
        findings += own
    findings.sort(key=lambda one: SEVERITIES.index(one.severity))
    if any(one.severity == "error" for one in findings):
        outcome.verdict = "not-ready"
    elif outcome.constraint and not outcome.gaps and not (case.run.live and case.run.live.lost):
        outcome.verdict = "ready"
    return outcome
