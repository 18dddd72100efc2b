"""The fabric's picture, in two widths, with its legend and the connections that fail."""

from dataclasses import dataclass

from inspector.report.document import Cell, Row, Table
from inspector.report.model import Report
from inspector.report.render.html import loop
from inspector.report.render.html.canvas import Canvas
from inspector.report.render.html.grid import Grid
from inspector.report.render.html.parts import MOST_ARCS
from inspector.report.render.html.scene import Scene
from inspector.wording import listed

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
    drawn = set()
    for shape in canvas.shapes:
        classes = shape.style.split()
        if "wire" in classes:  # the legend has them without their state
            drawn.add((shape.tag, "wire inferred" if "inferred" in classes else "wire"))
        else:
            drawn.add((shape.tag, shape.style))
    return [(tag, style, text) for tag, style, text in LEGEND if (tag, style) in drawn]


def failure_table(scene: Scene) -> Table:
    failures = scene.failures[:MOST_FAILURES]
    has_users = any(failure.used_by for failure in failures)
    rows = []
    for failure in failures:
        cells = [Cell(f"{end.host} {end.device}") for end in failure.ends]
        cells.append(Cell(failure.reason, failure.result))
        if has_users:
            cells.append(Cell(failure.used_by))
        rows.append(Row(*cells))
    return Table(["from", "to", "why", "used by"] if has_users else ["from", "to", "why"], rows)


def description(scene: Scene) -> str:
    text = f"The ports and links of {listed(scene.nodes)}."
    if faulty := [name for name, node in scene.nodes.items() if node.state == "error"]:
        text += f" At fault: {listed(faulty)}."
    return text


def diagram(report: Report) -> Diagram | None:
    topology = report.topology
    if not (topology and topology.ports):
        return None
    scene, notes = Scene(report, topology), []
    if route := loop.stops(scene):
        wide, narrow = loop.draw(scene, route, narrow=False), loop.draw(scene, route, narrow=True)
    else:
        grid = Grid(scene)
        wide, narrow = grid.draw(narrow=False), grid.draw(narrow=True)
        if grid.left_out:
            notes.append(f"{grid.left_out} more hosts are not drawn, none worse than these.")
    if sum(shape.style == "failing" for shape in wide.shapes) == MOST_ARCS:
        notes.append(f"At most {MOST_ARCS} failing pairs of hosts are drawn.")
    return Diagram(
        wide=wide,
        narrow=narrow,
        description=description(scene),
        legend=legend(wide),
        notes=notes,
        reasons={failure.label: failure.reason for failure in scene.failures},
        failures=len(scene.failures),
        predicted=bool(report.failing_connections),
        failure_table=failure_table(scene),
    )
