"""What both layouts draw alike: a host's name, and the failing connections."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inspector.checks.finding import grouped, listed, ranges, unique
from inspector.report.render.html.canvas import LARGE, SMALL, Box, Canvas, Point, fitted, label_size, width_of, wrapped
from inspector.report.render.html.scene import Failure, Node

MOST_ARCS, CROSS = 16, (15, 15)
INSET = 34  # from a card's edge to its text
Curve = tuple[Point, Point, Point, Point]


class Caption:
    """Of one host, or of several of which the same is true."""

    def __init__(self, nodes: Sequence[Node], room: float, notes: Sequence[str] = ()) -> None:
        names, ranks = ranges(node.name for node in nodes), [rank for node in nodes for rank in node.ranks]
        large, small = (int((room - INSET - 8) / width) for width in (LARGE, SMALL))
        lines = [wrapped(name, large) for name in names[:4]]
        if names[1:] and sum(map(len, lines)) > 3:
            lines = [*lines[: 2 if len(lines[0] + lines[1]) == 2 else 1], ["and others"]]
        self.names = [line for own in lines for line in own]
        count = f"rank{'s' * (len(ranks) > 1)} {listed(ranges(ranks), 2)}" if ranks else ""
        self.detail = [fitted(text, small) for text in [f"{len(nodes)} hosts" if nodes[1:] else count] if text]
        self.notes = [fitted(note, small) for note in [*nodes[0].notes[:3], *notes]]
        self.state, self.tip = nodes[0].state, ", ".join(names)
        self.width = INSET + 8 + max(width_of(self.names, LARGE), width_of(self.detail + self.notes))
        self.height = 18 * len(self.names) + 16 * len(self.detail + self.notes) + 18

    def draw(self, canvas: Canvas, x: float, y: float) -> None:
        y += 18
        canvas.mark(x + 18, y, self.state)
        lines = [(line, "name", 18) for line in self.names] + [(line, "dim", 16) for line in self.detail]
        for line, style, height in lines + [(line, self.state, 16) for line in self.notes]:
            canvas.text(x + INSET, y, line, style)
            y += height


@dataclass(frozen=True)
class Arc:
    """All that fails between two cards."""

    first: int
    second: int
    label: str
    tip: str


def arcs_between(failures: Sequence[Failure], cards: Mapping[str, int]) -> list[Arc]:
    shown = (one for one in failures if all(end.host in cards for end in one.ends))
    found = []
    for (first, second), own in grouped((tuple(sorted(cards[e.host] for e in one.ends)), one) for one in shown).items():
        labels = unique(one.label for one in own)
        label = fitted(labels[0], 20) + f" +{len(labels) - 1}" * (len(labels) > 1)
        found.append(Arc(first, second, label, "\n".join(unique(one.reason for one in own))))
    return sorted(found, key=lambda arc: arc.second - arc.first)[:MOST_ARCS]


def bow(first: Box, second: Box, side: int, reach: float) -> Curve:
    """Out of one side of a card, and into the same side of one below it. Longer bows enclose shorter ones."""
    x = first.right if side > 0 else first.x
    inset = min(first.height, second.height) * (-0.25 if first == second else min(0.36, 14 / reach))
    top, bottom, far = first.centre[1] + inset, second.centre[1] - inset, x + side * reach * 4 / 3
    return (x, top), (far, top), (far, bottom), (x, bottom)


def along(curve: Curve) -> Iterator[Point]:
    """Places for a label, from the middle outwards."""
    for t in sorted((step / 40 for step in range(3, 38)), key=lambda t: abs(t - 0.5)):
        weights = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3
        x, y = (sum(w * v for w, v in zip(weights, values, strict=True)) for values in zip(*curve, strict=True))
        yield x, y


def free_place(canvas: Canvas, points: Sequence[Point], size: Point, avoided: Sequence[Point]) -> Box | None:
    for box in (Box.around(*point, *size) for point in points):
        covers = (box.x - 3 < x < box.right + 3 and box.y - 3 < y < box.bottom + 3 for x, y in avoided)
        if 0 < box.x < canvas.width - box.width and not any(map(box.meets, canvas.taken)) and not any(covers):
            return box
    return None


def draw_arcs(canvas: Canvas, curves: Mapping[Arc, Curve], worded: bool = True) -> None:
    """Each gets its words where they lie on no other, and otherwise a cross."""
    for arc, (start, *rest) in curves.items():
        canvas.path("failing", "M", *start, "C", *(value for point in rest for value in point), tip=arc.tip)
        for x, y in (start, rest[-1]):
            canvas.add("circle", "end", cx=x, cy=y, r=3)
    points = {arc: list(along(curve)) for arc, curve in curves.items()}
    for arc, own in points.items():
        others = [point for other in points if other != arc for point in points[other]]
        lines = [f"\N{MULTIPLICATION SIGN} {arc.label}"]
        if worded and (box := free_place(canvas, own, label_size(lines), others)):
            canvas.label(box, lines, "error", arc.tip)
        elif box := free_place(canvas, own, CROSS, others) or free_place(canvas, own, CROSS, []):
            canvas.mark(*box.centre, "error")
            canvas.taken.append(box)


def room_beside(arcs: Sequence[Arc], narrow: bool) -> float:
    return 0 if not arcs else 62 if narrow else 130 + 60 * min(2, len({arc.second - arc.first for arc in arcs}) - 1)


def bows_beside(canvas: Canvas, arcs: Sequence[Arc], cards: Sequence[Box], narrow: bool) -> None:
    """Beside a column of cards. In a wide one that is on the left, by the names, where they point at no port."""
    spans, room = sorted({arc.second - arc.first for arc in arcs}), room_beside(arcs, narrow)
    least, most = (22, room - 8) if narrow else (66, room - 62)
    reach = {span: least + (most - least) * at / max(1, len(spans) - 1) for at, span in enumerate(spans)}
    side = 1 if narrow else -1
    curves = {arc: bow(cards[arc.first], cards[arc.second], side, reach[arc.second - arc.first]) for arc in arcs}
    draw_arcs(canvas, curves, worded=not narrow)
