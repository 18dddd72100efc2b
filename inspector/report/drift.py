"""The part of a report that says what has changed."""

from inspector.checks.finding import listed
from inspector.drift.changes import Drift
from inspector.report.model import Report
from inspector.report.page import Page

MOST_CHANGES = 12


def show_drift(page: Page, report: Report, drift: Drift, verbose: bool) -> None:
    since = f"since the run of {drift.created}" if drift.created else "since the saved run"
    ordered = ", the likeliest cause first" * (report.verdict != "ready" and len(drift.changes) > 1)
    page.heading(f"Changed {since}{ordered}" if drift.changes else f"Nothing that was read has changed {since}")
    shown = drift.changes if verbose else drift.changes[:MOST_CHANGES]
    for one in shown:
        where = (
            "every host" if len(one.hosts) == len(report.hosts) > 1 and one.subject != "order" else listed(one.hosts)
        )
        effect = f" That can explain {listed(one.explains)}." * bool(one.explains)
        text = f"{where}: " * bool(where) + f"{one.item} was {one.before}, and is {one.now}.{effect}"
        page.paragraph(text, "  - ", style="bold" if one.explains else "")
    if len(shown) < len(drift.changes):
        page.paragraph(f"... and {len(drift.changes) - len(shown)} more; -v shows all.", "  ")
    if drift.not_compared:
        page.paragraph(f"Not compared: {'; '.join(drift.not_compared)}.", "  ", style="dim")
    if drift.verdict != "ready":
        page.paragraph(
            f"The verdict of that run is {drift.verdict.replace('-', ' ')}, so it may not have worked.", "  "
        )
    elif not drift.changes and report.verdict == "not-ready":
        page.paragraph("Look at what no host shows: a switch, a cable's health, a firewall.", "  ")
