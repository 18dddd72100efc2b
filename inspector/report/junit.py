"""A report as JUnit XML. It has a failure or an error exactly when the verdict is not `ready`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from inspector.checks.finding import Finding, listed
from inspector.report import outline, terminal, views
from inspector.report.model import Report
from inspector.report.text import printable

Tag = Literal["failure", "error", "skipped", "system-out"]  # the last is a pass


class Case(NamedTuple):
    group: str
    name: str
    tag: Tag
    message: str
    details: str = ""


def of_finding(one: Finding) -> Case:
    details = [f"{one.severity} ({one.basis}): {one.message}", *(f"- {line}" for line in one.evidence)]
    details += [f"Fix: {one.fix}", f"More: inspect explain {one.code}"]
    name = one.code + f" on {listed(one.hosts)}" * bool(one.hosts)
    return Case(
        "findings", name, "failure" if one.severity == "error" else "system-out", one.message, "\n".join(details)
    )


def of_operations(report: Report) -> Iterator[Case]:
    """One that failed only in the prediction, or that the cabling is known not to carry, is skipped."""
    for name, predicted in report.operations.items():
        live = terminal.live_result(report, name) if report.live_run == "done" else "not run"
        passed = live == "ok" or (report.live_run == "not-asked" and predicted in ("connects", "tcp"))
        failed = live not in ("ok", "not run") and report.verdict == "not-ready"
        tag: Tag = "system-out" if passed else "failure" if failed else "skipped"
        yield Case("operations", name, tag, f"predicted: {predicted}; live: {live}")


def cases(report: Report) -> Iterator[Case]:
    tags: dict[str, Tag] = {"ready": "system-out", "not-ready": "failure", "unknown": "error"}
    headline = next(block for block in views.outline(report) if isinstance(block, outline.Headline))
    yield Case("verdict", "ready", tags[report.verdict], headline.text)
    yield from map(of_finding, report.findings)
    for gap in report.unknown:
        name = gap.reason[:80] + f" ({listed(gap.hosts)})" * bool(gap.hosts)
        yield Case("not-inspected", name, "error" if report.verdict == "unknown" else "skipped", gap.reason)
    yield from of_operations(report)


def render(report: Report, verbose: bool = False) -> str:
    every, name = list(cases(report)), f"inspect {report.COMMAND}"
    tags = [case.tag for case in every]
    counts = {"tests": len(tags), "failures": tags.count("failure"), "errors": tags.count("error")}
    totals = {key: str(count) for key, count in counts.items()}
    root = Element("testsuites", totals, name=name)
    suite = SubElement(root, "testsuite", totals, name=name, skipped=str(tags.count("skipped")), time="0")
    seen: dict[tuple[str, str], int] = {}
    for case in every:
        seen[case.group, case.name] = count = seen.get((case.group, case.name), 0) + 1  # readers merge equal names
        title = printable(case.name) + f" ({count})" * (count > 1)
        element = SubElement(suite, "testcase", classname=f"{name.replace(' ', '.')}.{case.group}", name=title)
        attributes = {} if case.tag == "system-out" else {"message": printable(case.message)}
        SubElement(element, case.tag, attributes).text = printable(case.details or case.message)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
