"""The fabric's picture, in two widths, with its legend and the connections that fail."""

from dataclasses import dataclass

from inspector.checks.finding import listed
from inspector.report.html import loop
from inspector.report.html.canvas import Canvas
from inspector.report.html.grid import Grid
from inspector.report.html.parts import MOST_ARCS
from inspector.report.html.scene import Scene
from inspector.report.model import Report
from inspector.report.outline import Table

MOST_FAILURES = 200
# An entry is shown only if such a shape is drawn.
LEGEND = [
    ("mark", "error", "at fault"),
    ("mark", "warning", "warning"),
    ("mark", "unknown", "not fully inspected"),
    ("mark", "plain", "no fault found"),
    ("mark", "good", "passed a live test"),
    ("rect", "port idle", "port down"),
    ("path", "wire", "traced link"),
    ("path", "wire inferred", "link not traced"),
    ("path", "failing", "failing connection"),
]


@dataclass(frozen=True)
class Diagram:
    wide: Canvas
    narrow: Canvas
    description: str
    legend: list[tuple[str, str, str]]
    notes: list[str]
    reasons: dict[str, str]  # by the label of a failing connection
    failures: int
    predicted: bool
    failure_table: Table


def legend(canvas: Canvas) -> list[tuple[str, str, str]]:
    drawn = {(shape.tag, shape.style) for shape in canvas.shapes}
    drawn |= {(tag, "wire" + " inferred" * ("inferred" in style)) for tag, style in drawn if style.startswith("wire")}
    return [entry for entry in LEGEND if entry[:2] in drawn]


def failure_table(scene: Scene) -> Table:
    rows = [
        [*(f"{end.host} {end.device}" for end in one.ends), one.reason, one.used_by]
        for one in scene.failures[:MOST_FAILURES]
    ]
    columns = 4 if any(row[3] for row in rows) else 3
    return Table([row[:columns] for row in [["from", "to", "why", "used by"], *rows]])


def diagram(report: Report) -> Diagram | None:
    topology = report.topology
    if not (topology and topology.ports):
        return None
    scene, notes = Scene(report, topology), []
    if route := loop.stops(scene):
        wide, narrow = (loop.draw(scene, route, narrow) for narrow in (False, True))
    else:
        grid = Grid(scene)
        wide, narrow = grid.draw(False), grid.draw(True)
        notes += [f"{grid.left_out} more hosts are not drawn, none worse than these."] * bool(grid.left_out)
    if sum(shape.style == "failing" for shape in wide.shapes) == MOST_ARCS:
        notes.append(f"At most {MOST_ARCS} failing pairs of hosts are drawn.")
    reasons = {one.label: one.reason for one in scene.failures}
    faulty = listed(name for name, node in scene.nodes.items() if node.state == "error")
    description = f"The ports and links of {listed(scene.nodes)}." + f" At fault: {faulty}." * bool(faulty)
    failures = reasons, len(scene.failures), bool(report.failing_connections), failure_table(scene)
    return Diagram(wide, narrow, description, legend(wide), notes, *failures)
