"""The report of `inspect bench`."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import asdict

from inspector.bench.arrivals import Barrier, RankArrival
from inspector.bench.compare import Change
from inspector.bench.constraint import Constraint
from inspector.bench.curves import Curve, Growth, Latency
from inspector.bench.hops import HopRate
from inspector.bench.spread import Spread, amount, duration, rate
from inspector.checks.bench import assess
from inspector.checks.case import Case
from inspector.checks.finding import grouped, listed
from inspector.report import build as cluster
from inspector.report import terminal
from inspector.report.model import Report
from inspector.report.page import Page
from inspector.snapshot.bench import Traffic
from inspector.snapshot.run import Run

MOST_ROWS = 12
SHADES = " .:+#"
GROWTH = {
    "flat": "It hardly grows with the rank count.",
    "linear": "It grows linearly with the rank count, as a ring's does.",
    "logarithmic": "It grows with the logarithm of the rank count, as a tree's does.",
    "cannot-tell": "Cannot tell linear growth from logarithmic",
}


class Measurements(Struct, kw_only=True):
    """In seconds, bytes and bytes per second."""

    places: list[str]  # the host of each rank
    budget_seconds: float
    budget_bytes: int
    link_rate: float | None
    curves: list[Curve]  # the first is of all ranks
    latencies: list[Latency]
    latency_growth: Growth
    hops: list[HopRate]
    barrier: Barrier | None
    traffic: list[Traffic]
    notes: list[str]


class Comparison(Struct):
    created: str  # of the saved run
    changes: list[Change]
    circumstances: list[str]  # what else differs between the runs


class BenchReport(Report, kw_only=True):
    COMMAND: ClassVar[str] = "bench"

    constraint: Constraint | None = None
    bench: Measurements | None = None
    comparison: Comparison | None = None


def circumstances(before: Run, after: Run) -> Iterator[str]:
    def described(run: Run) -> dict[str, str]:
        case, places = Case(run), run.bench.places if run.bench else []
        settings = [item for node in case.now.known for item in node.settings.variables.items()]
        return {
            "the rank-to-host map": ", ".join(f"{host} x{places.count(host)}" for host in dict.fromkeys(places)),
            "the runner": run.live.runner if run.live else "",
            "NCCL": listed(case.now.versions.values()),
        } | {name: listed(values) for name, values in grouped((name, one.value) for name, one in settings).items()}

    old, new = described(before), described(after)
    for name in old | new:
        if old.get(name) != new.get(name):
            yield f"{name} was {old.get(name) or 'not set'}, and is {new.get(name) or 'not set'}"


def build(case: Case, message: int | None = None, saved: Run | None = None) -> BenchReport:
    outcome, bench = assess(case, message, saved), case.run.bench
    report = BenchReport(**asdict(cluster.build(case)), constraint=outcome.constraint)
    report.verdict, report.findings, report.unknown = outcome.verdict, outcome.findings, outcome.gaps
    if bench or report.backend == "gloo":
        report.environment = None
    if bench and outcome.analysis:
        report.bench = Measurements(
            **asdict(outcome.analysis),
            places=bench.places,
            budget_seconds=bench.budget_seconds,
            budget_bytes=bench.budget_bytes,
            link_rate=outcome.link_rate,
            traffic=bench.traffic,
            notes=bench.notes,
        )
    if saved and outcome.changes is not None:
        report.comparison = Comparison(saved.created, outcome.changes, list(circumstances(saved, case.run)))
    return report


def summary(report: BenchReport) -> str:
    if any(one.severity == "error" for one in report.findings) or not report.constraint:
        return terminal.summary(report)
    if report.verdict == "unknown":
        return "No error was found, but not everything could be measured."
    speed = "No rank or link stands out"
    if report.bench:
        top = report.bench.curves[0].largest
        speed += f". {len(report.ranks)} ranks reach a bus bandwidth of {rate(top.bus_bandwidth)}"
    return f"{speed}{' over Gloo; NCCL was not run' * (report.backend == 'gloo')}."


def noise(spread: Spread) -> str:
    return f"{spread.noise:.0%}"


def show_constraint(page: Page, constraint: Constraint) -> None:
    page.heading(f"What binds: {constraint.kind.replace('-', ' ')}")
    page.paragraph(constraint.reason, "  ")
    page.paragraph(constraint.look_alike, "  Looks like: ", "    ", lead="dim")
    page.paragraph(constraint.separating_measurement, "  To tell: ", "    ", lead="dim")


def show_sizes(page: Page, bench: Measurements) -> None:
    whole = bench.curves[0]
    page.heading(f"All-reduce on {len(whole.ranks)} ranks")
    rows = [
        [
            *(amount(one.size), duration(one.seconds.median), noise(one.seconds)),
            *(rate(one.algorithm_bandwidth), rate(one.bus_bandwidth), f"{one.seconds.samples} x {one.iterations}"),
        ]
        for one in whole.samples
    ]
    page.table([["size", "time", "spread", "algbw", "busbw", "repeats"], *rows])
    if fit := whole.fit:
        terms = f"{duration(fit.latency)} + size / {rate(fit.bandwidth)}, within {fit.error:.0%}"
        page.paragraph(f"Fit: {terms}. Latency dominates below {amount(fit.knee)}.", "  ")
    if bench.link_rate:
        share = whole.largest.bus_bandwidth / bench.link_rate
        page.paragraph(f"Link rate: {rate(bench.link_rate)}, of which the largest size reaches {share:.0%}.", "  ")
    method = f"Medians of the slowest rank, after {whole.largest.warm_up} warm-ups; spread is the interquartile range."
    page.paragraph(method, "  ", style="dim")


def show_scaling(page: Page, bench: Measurements) -> None:
    page.heading("Scaling")
    rows = [
        [
            *(str(one.hosts), str(one.ranks_per_host), duration(one.latency.median), noise(one.latency)),
            f"{rate(one.largest.bus_bandwidth)} at {amount(one.largest.size)}" if one.samples[1:] else "",
        ]
        for one in sorted(bench.curves, key=lambda one: (one.hosts, one.ranks_per_host))
    ]
    page.table([["hosts", "ranks each", "latency", "spread", "busbw"], *rows])
    text = GROWTH[bench.latency_growth]
    if bench.latency_growth == "cannot-tell":
        text += ": that takes three rank counts." if len(bench.latencies) < 3 else " at this noise."
    page.paragraph(text, "  Latency: ", "    ")


def shown_hops(hops: list[HopRate]) -> list[HopRate]:
    return hops if len(hops) <= MOST_ROWS else sorted(hops, key=lambda hop: hop.rate.median)[:MOST_ROWS]


def latest_first(barrier: Barrier) -> list[RankArrival]:
    return sorted(barrier.ranks, key=lambda one: (not one.straggler, -one.late_rounds))


def show_hops(page: Page, hops: list[HopRate]) -> None:
    shown = shown_hops(hops)
    part = "" if shown is hops else f"; the slowest {len(shown)} of {len(hops)}"
    page.heading(f"Hops between hosts: {amount(hops[0].size)}, {hops[0].rate.samples} times{part}")
    rows = [
        [hop.sender, hop.receiver, "{} > {}".format(*hop.ranks), rate(hop.rate.median), noise(hop.rate), hop.state]
        for hop in shown
    ]
    page.table([["from", "to", "ranks", "rate", "spread", "result"], *rows])


def shaded(counts: list[int]) -> str:
    steps = len(SHADES) - 1
    return "|" + "".join(SHADES[-(-steps * count // max(counts))] for count in counts) + "|"


def show_barrier(page: Page, barrier: Barrier) -> None:
    latest = latest_first(barrier)[:MOST_ROWS]
    part = "" if len(latest) == len(barrier.ranks) else f"; the latest {len(latest)} of {len(barrier.ranks)} ranks"
    page.heading(f"Arrival at a barrier: {barrier.rounds} round{'s' * (barrier.rounds > 1)} of equal work{part}")
    rows = [
        [
            *(str(one.rank), one.host, duration(one.work.median), duration(one.wait.median)),
            *(shaded(one.histogram), f"{one.late_rounds}{' straggler' * one.straggler}"),
        ]
        for one in sorted(latest, key=lambda one: one.rank)
    ]
    page.table([["rank", "host", "arrives", "waits", "histogram", "late"], *rows])
    scale = f"The histogram runs from {duration(barrier.edges[0])} to {duration(barrier.edges[-1])}."
    page.paragraph(f"{scale} Late is {duration(barrier.margin)} behind a round's median.", "  ", style="dim")


def show_traffic(page: Page, traffic: list[Traffic]) -> None:
    def shares(own: list[Traffic]) -> str:
        total = sum(one.sent for one in own)
        used = [one for one in own if one.sent >= total / 100 > 0]
        return ", ".join(f"{one.device} ({'RDMA' if one.rdma else 'TCP'}) {one.sent / total:.0%}" for one in used)

    by_host = grouped((one.host, one) for one in traffic)
    page.heading("Bytes sent during the size sweep, by the port counters")
    for text, hosts in list(grouped((shares(own), host) for host, own in by_host.items()).items())[:MOST_ROWS]:
        page.paragraph(f"{listed(hosts)}: {text or 'none were counted'}", "  ", "    ")


def show_comparison(page: Page, comparison: Comparison) -> None:
    page.heading(f"Against the saved run{f' of {comparison.created}' * bool(comparison.created)}")
    shown = [one for one in comparison.changes if not one.hosts or one.verdict in ("slower", "faster")][:MOST_ROWS]
    page.table([["figure", "then", "now", "change"], *([one.subject, *one.figures, one.verdict] for one in shown)])
    for line in comparison.circumstances:
        page.paragraph(line, "  - ")


def show_measurements(page: Page, report: BenchReport, bench: Measurements) -> None:
    if bench.curves:
        show_sizes(page, bench)
        show_scaling(page, bench)
    if bench.hops:
        show_hops(page, bench.hops)
    if bench.barrier:
        show_barrier(page, bench.barrier)
    notes = list(bench.notes)
    if report.backend == "nccl" and "Socket" not in report.networks and not any(one.rdma for one in bench.traffic):
        notes.append("the RDMA ports' counters could not be read")
    elif bench.traffic:
        show_traffic(page, bench.traffic)
    if notes:
        page.heading("Left out")
        for note in notes:
            page.paragraph(note, "  - ")


def show(report: BenchReport, page: Page, verbose: bool = False) -> None:
    terminal.show_verdict(page, report, summary(report))
    if report.constraint:
        show_constraint(page, report.constraint)
    if report.bench:
        show_measurements(page, report, report.bench)
    if report.comparison:
        show_comparison(page, report.comparison)
    terminal.show_findings(page, report)
    if report.environment:
        terminal.show_environment(page, report)
    terminal.show_more(page, report)
