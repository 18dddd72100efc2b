"""The plots of `inspect bench`."""

from collections.abc import Iterator
from dataclasses import dataclass

from inspector.bench.arrivals import Barrier
from inspector.bench.curves import Curve
from inspector.bench.hops import HopRate, reference
from inspector.bench.spread import amount, duration, rate
from inspector.checks.finding import grouped
from inspector.report.bench import Measurements, latest_first, shown_hops
from inspector.report.render.html import axes
from inspector.report.render.html.axes import Frame
from inspector.report.render.html.canvas import Box, Canvas, fitted, flat, width_of

RATES = [(1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s")]
SECONDS = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")]
MOST_RANKS = 8


@dataclass(frozen=True)
class Figure:
    title: str
    canvas: Canvas
    note: str = ""


@dataclass(frozen=True)
class Plots:
    figures: list[Figure]


def time_by_size(curve: Curve) -> Figure:
    samples = curve.samples
    low, high = [(one.size, one.seconds.low) for one in samples], [(one.size, one.seconds.high) for one in samples]
    fit = [(one.size, curve.fit.latency + one.size / curve.fit.bandwidth) for one in samples] if curve.fit else []
    frame = Frame(axes.sizes([one.size for one in samples]), axes.times([time for _, time in low + high + fit]))
    frame.line(low + high[::-1], "band")
    frame.series(
        {(one.size, one.seconds.median): f"{amount(one.size)}: {duration(one.seconds.median)}" for one in samples}
    )
    if fit:
        frame.line(fit, "guide")
    note = "Medians, with the quartiles shaded." + " The dashed line is the fit." * bool(fit)
    return Figure("Time against size", frame.canvas, note)


def bandwidth_by_size(curve: Curve, link_rate: float | None) -> Figure:
    samples = curve.samples
    most = max(link_rate or 0, *(one.bus_bandwidth for one in samples))
    frame = Frame(axes.sizes([one.size for one in samples]), axes.linear("bus bandwidth", most * 1.02, RATES))
    if link_rate:
        frame.line([(frame.across.low, link_rate), (frame.across.high, link_rate)], "guide")
    frame.series({(one.size, one.bus_bandwidth): f"{amount(one.size)}: {rate(one.bus_bandwidth)}" for one in samples})
    note = f"The dashed line is the link rate, {rate(link_rate)}." if link_rate else ""
    return Figure("Bus bandwidth against size", frame.canvas, note)


def scaling(bench: Measurements) -> Iterator[Figure]:
    if len(points := bench.latencies) > 1:
        up = axes.linear("latency", max(one.seconds.high for one in points) * 1.02, SECONDS)
        frame = Frame(axes.counts("ranks", [one.ranks for one in points]), up)
        for one in points:
            frame.line([(one.ranks, one.seconds.low), (one.ranks, one.seconds.high)], "series")
        frame.series({(one.ranks, one.seconds.median): duration(one.seconds.median) for one in points})
        yield Figure("Latency against ranks", frame.canvas, "At the smallest size. The bars are the quartiles.")
    size = min(curve.largest.size for curve in bench.curves if curve.samples[1:] or curve is bench.curves[0])
    rates = [(curve, sample.bus_bandwidth) for curve in bench.curves if (sample := curve.at(size)) and curve.hosts > 1]
    for each, own in grouped((curve.ranks_per_host, (curve.hosts, value)) for curve, value in rates).items():
        if len(own) > 1:
            up = axes.linear("bus bandwidth", max(value for _, value in own) * 1.02, RATES)
            frame = Frame(axes.counts("hosts", [hosts for hosts, _ in own]), up)
            frame.series({point: rate(point[1]) for point in sorted(own)})
            note = f"At {amount(size)}, with {each} rank{'s' * (each > 1)} on each host."
            yield Figure("Bus bandwidth against hosts", frame.canvas, note)


def short(host: str) -> str:
    name = host.partition(".")[0]
    return host if name.isdecimal() else name


def hop_rates(hops: list[HopRate]) -> Figure:
    shown = shown_hops(hops)
    names = [f"{flat(short(hop.sender))} > {flat(short(hop.receiver))}" for hop in shown]
    if width_of(names) > axes.WIDTH / 2 or len(set(names)) < len(names):
        names = ["rank {} > {}".format(*hop.ranks) for hop in shown]
    usual, left, canvas = reference(hops).median, width_of(names) + 12, Canvas(axes.WIDTH)
    scale = axes.linear("rate", max(usual, *(hop.rate.high for hop in shown)) * 1.02, RATES)
    area = Box(left, 4, axes.WIDTH - left - 22, 22 * len(shown) + 4)
    axes.draw_across(canvas, area, scale)
    for at, (name, hop) in enumerate(zip(names, shown, strict=True)):
        y, state = area.y + 13 + 22 * at, {"ok": "plain", "slow": "error", "cannot-tell": "unknown"}[hop.state]
        bar = Box(left, y - 6, area.width * scale.share(hop.rate.median), 12)
        canvas.text(left - 8, y, name, f"last {state}")
        canvas.rect(bar, f"bar {state}", 2, f"{hop.sender} > {hop.receiver}: {rate(hop.rate.median)}")
        if state != "plain":
            canvas.mark(bar.right + 12, y, state)
    canvas.path("guide", "M", left + area.width * scale.share(usual), area.y, "V", area.bottom)
    return Figure("Rate of each hop", canvas, f"The dashed line is what the faster hops reach, {rate(usual)}.")


def arrivals(barrier: Barrier) -> Figure:
    """One histogram for each of the latest ranks, and one for all the others."""
    ranks = latest_first(barrier)
    alone = len(ranks) if len(ranks) <= MOST_RANKS else min(MOST_RANKS - 1, max(3, len(barrier.stragglers)))
    rows = [
        (f"rank {one.rank}", fitted(short(one.host), 16), one.straggler, one.histogram)
        for one in sorted(ranks[:alone], key=lambda one: one.rank)
    ]
    if rest := ranks[alone:]:
        pooled = [sum(column) for column in zip(*(one.histogram for one in rest), strict=True)]
        rows.append((f"{len(rest)} other ranks", "", all(one.straggler for one in rest), pooled))
    canvas, left = Canvas(axes.WIDTH), width_of([text for row in rows for text in row[:2]]) + 32
    area = Box(left, 4, axes.WIDTH - left - 22, 42 * len(rows))
    axes.draw_across(canvas, area, axes.linear("arrival", barrier.edges[-1], SECONDS, barrier.edges[0], widen=False))
    tallest = max(max(counts) / sum(counts) for *_, counts in rows)
    for at, (rank, host, late, counts) in enumerate(rows):
        base, step, state = area.y + 42 * (at + 1), area.width / len(counts), "error" if late else "plain"
        canvas.path("grid", "M", left, base, "H", area.right)
        canvas.text(left - 10, base - (25 if host else 17), rank, f"last {state}")
        canvas.text(left - 10, base - 10, host, "last dim")
        if late:
            canvas.mark(left - 22 - width_of([rank]), base - 25, state)
        for number, count in enumerate(counts):
            height, tip = max(1.5, 36 * count / sum(counts) / tallest), f"{count / sum(counts):.0%} of the rounds"
            if count:
                canvas.rect(Box(left + step * number + 0.5, base - height, step - 1, height), f"bar {state}", 1, tip)
    note = f"A bar's height is its share of the rounds; the tallest is {tallest:.0%}."
    return Figure("When each rank arrives", canvas, note)


def by_section(bench: Measurements) -> dict[str, list[Figure]]:
    """Return the plots by the id of the section that they go in."""
    figures = {}
    if bench.curves:
        figures["sizes"] = [time_by_size(bench.curves[0]), bandwidth_by_size(bench.curves[0], bench.link_rate)]
        figures["scaling"] = list(scaling(bench))
    if bench.hops:
        figures["hops"] = [hop_rates(bench.hops)]
    if bench.barrier:
        figures["barrier"] = [arrivals(bench.barrier)]
    return figures
