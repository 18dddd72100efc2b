"""The report of `inspect links`, as data and for people."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal

from msgspec import Struct

from inspector.checks import speeds
from inspector.checks.finding import capped, grouped, listed
from inspector.checks.link_verdict import Judgement, untried
from inspector.checks.measured import Link
from inspector.checks.speeds import figure
from inspector.fabric.speed import Rating, limit, reading
from inspector.report import build as cluster
from inspector.report import terminal
from inspector.report.model import End, Report
from inspector.report.netplan import Netplan
from inspector.report.page import STYLES, Page, folded
from inspector.snapshot.wires import Speed

Step = Literal["ok", "failed", "not-done"]
MOST_ROWS = 32


class LinkResult(Struct):
    ends: list[End]
    cabling: Literal["traced", "subnet", "routed", "mismatch"]
    selected: bool  # by NCCL_IB_HCA
    path_mtu: int | None
    write: Step
    write_tool: str | None
    bytes_compared: bool
    gbps: list[float | None]  # from the first end to the second, and back
    limit_gbps: float | None
    latency_us: float | None
    slow: bool


class LinksReport(Report, kw_only=True):
    COMMAND: ClassVar[str] = "links"

    links: list[LinkResult]
    bootstrap: Step
    counters: dict[str, dict[str, dict[str, int]]]  # what rose, by host and port
    other_errors: list[str]  # the codes of what `inspect cluster` would add
    netplan: dict[str, str] | None  # by host
    notes: list[str]


def result(link: Link, rating: Rating | None) -> LinkResult:
    fabric, test = link.case.fabric, link.test
    first, second = map(fabric.segment, link.pair)
    speed = (test and test.speed) or Speed()
    both = [speed.out, speed.back] if test and test.first.host == link.pair.first.host else [speed.back, speed.out]
    apart: Literal["mismatch", "routed"] = "mismatch" if link.predicted.status == "fails" else "routed"
    return LinkResult(
        [
            End(one.endpoint.host, one.endpoint.name, one.index, one.gid.address if one.gid else None)
            for one in link.lanes
        ],
        apart if first is not second else "traced" if first.measured else "subnet",
        link.used,
        link.path_mtu,
        "failed" if speed.stalled else test.write.outcome if test else "not-done",
        test.write.tool if test else None,
        bool(test and test.write.outcome == "ok" and test.write.tool == "pyverbs"),
        both,
        limit(fabric, *link.pair),
        speed.latency,
        bool(rating and rating.slow),
    )


def build(judgement: Judgement, label: str = "", netplan: Netplan | None = None) -> LinksReport:
    case = judgement.case
    rated = speeds.rated(case, judgement.links)
    moved = [(end, read.moved) for end in case.fabric.active if (read := reading(case.fabric, end)) and read.moved]
    whole = len(case.now.listeners) == len(case.hosts) and not untried(case)
    return LinksReport(
        verdict=judgement.verdict,
        label=label,
        findings=judgement.findings,
        unknown=judgement.gaps,
        differences=judgement.differences,
        hosts=[host.name for host in case.hosts],
        topology=cluster.topology(case),
        links=[result(link, rated.get(link)) for link in judgement.links],
        bootstrap="failed" if not case.now.bootstraps else "ok" if whole else "not-done",
        counters={
            host: dict(own) for host, own in grouped((end.host, (end.name, rise)) for end, rise in moved).items()
        },
        other_errors=judgement.beyond,
        netplan=netplan.files if netplan else None,
        notes=netplan.notes if netplan else [],
    )


def summary(report: LinksReport) -> str:
    if report.verdict != "ready":
        return terminal.summary(report)
    links = [link for link in report.links if link.write == "ok"]
    which = "The link carries" if len(report.links) == 1 else f"{len(links)} of {len(report.links)} links carry"
    rates = sorted(rate for link in links for rate in link.gbps if rate is not None)
    speed = f", at {' to '.join(dict.fromkeys(map(figure, (rates[0], rates[-1]))))} Gb/s" if rates else ""
    return f"{which} RDMA{speed}. " + ("NCCL itself was not run." if rates else "Speed and NCCL were not tested.")


def link_rows(link: LinkResult) -> Iterator[list[str]]:
    """One row for each end. The speed is that at which it sends."""
    for at, (end, rate) in enumerate(zip(link.ends, link.gbps, strict=True)):
        own = [f"{'└' if at else '┌'} {end.host} {end.device}", str(end.gid_index)]
        sent = "-" if rate is None else figure(rate)
        if at:
            remarks = (
                ["slow"] * link.slow + ["miscabled"] * (link.cabling == "mismatch") + ["unused"] * (not link.selected)
            )
            yield [*own, "", "", sent, "", "", ", ".join(remarks)]
        else:
            most, latency = (figure(value) if value else "-" for value in (link.limit_gbps, link.latency_us))
            yield [*own, str(link.path_mtu or "-"), link.write.replace("-", " "), sent, most, latency, ""]


def is_faulty(link: LinkResult) -> bool:
    return link.write == "failed" or link.slow or link.cabling == "mismatch"


def span(values: Iterable[float | None]) -> str:
    known = sorted(value for value in values if value is not None)
    return "-".join(dict.fromkeys(map(figure, known[:1] + known[-1:]))) or "-"


def alike_rows(links: list[LinkResult]) -> Iterator[list[str]]:
    """Ports with the same name and the same results share an entry, with their hosts as ranges."""
    ends = [(link, end, rate) for link in links for end, rate in zip(link.ends, link.gbps, strict=True)]
    yield ["hosts", "port", "MTU", "write", "Gb/s", "limit", "us"]
    keyed = (((one[1].device, one[0].path_mtu, one[0].write, one[0].limit_gbps), one) for one in ends)
    for (device, mtu, write, most), own in grouped(keyed).items():
        cells = [device, str(mtu or "-"), write.replace("-", " "), span(rate for _, _, rate in own), span([most])]
        yield from folded([[end.host for _, end, _ in own]], (22,), [*cells, span(one.latency_us for one, _, _ in own)])


def show_links(page: Page, report: LinksReport, verbose: bool) -> None:
    kind = report.topology.kind if report.topology else None
    traced = report.links and all(link.cabling in ("traced", "mismatch") for link in report.links)
    page.heading(
        f"Links: {kind or 'unknown'}, {len(report.hosts)} hosts, {'as traced' if traced else 'by their addresses'}"
    )
    shown, faulty = report.links, []
    if len(shown) > MOST_ROWS and not verbose:
        faulty = sorted(filter(is_faulty, shown), key=lambda link: link.write != "failed")
        shown = faulty[:MOST_ROWS]
        if sound := [link for link in report.links if not is_faulty(link)]:
            page.table(list(alike_rows(sound)))
            page.line()
    if shown:
        heading = ["port", "GID", "MTU", "write", "Gb/s", "limit", "us", ""]
        page.table([heading, *(row for link in shown for row in link_rows(link))])
    if rest := faulty[MOST_ROWS:]:
        hosts = listed(end.host for link in rest for end in link.ends)
        page.paragraph(f"... and {len(rest)} more with a fault, of {hosts}; -v shows all.", "  ")
    if any(link.write == "ok" and not link.bytes_compared for link in report.links):
        page.paragraph("Some writes used perftest, which compares no bytes; python3-pyverbs does.", "  ")
    words = {"ok": "every host reaches every other", "failed": "failed", "not-done": "not tried between all hosts"}
    page.line()
    page.paragraph(words[report.bootstrap], "  Bootstrap over TCP: ", style=STYLES.get(report.bootstrap, ""))


def show(report: LinksReport, page: Page, verbose: bool) -> None:
    terminal.show_verdict(page, report, summary(report))
    if report.other_errors and report.verdict != "not-ready":
        text = f"NCCL is predicted to fail all the same ({listed(report.other_errors)}): run `inspect cluster`."
        page.paragraph(text, "  Warning: ", "  ", "bold yellow", "bold yellow")
    show_links(page, report, verbose)
    if report.counters:
        page.heading("Counters that rose during the test")
        for line in capped(
            f"{host} {port}: {', '.join(f'{name} +{rise}' for name, rise in rises.items())}"
            for host, ports in report.counters.items()
            for port, rises in ports.items()
        ):
            page.paragraph(line, "  - ")
    terminal.show_findings(page, report)
    terminal.show_more(page, report)


def show_plan_notes(report: LinksReport, page: Page) -> None:
    if report.netplan is None:
        terminal.show_verdict(page, report, "No address plan was made.")
    elif report.verdict == "not-ready":
        terminal.show_verdict(page, report, f"The plan covers only the cables that are in. {terminal.summary(report)}")
    else:
        page.paragraph("No RDMA was tested: run `inspect links` once every host has its file.")
    for note in report.notes:
        page.paragraph(note, "- ")
    terminal.show_findings(page, report)
