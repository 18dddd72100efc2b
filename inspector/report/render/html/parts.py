"""What both layouts draw alike: a host's name, and the failing connections."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inspector.report.render.html.canvas import LARGE, SMALL, Box, Canvas, Point, fitted, label_size, width_of, wrapped
from inspector.report.render.html.scene import Failure, Node
from inspector.report.text import plural
from inspector.wording import grouped, listed, ranges, unique

MOST_ARCS, CROSS = 16, (15, 15)
INSET = 34  # from a card's edge to its text
Curve = tuple[Point, Point, Point, Point]


def name_lines(names: list[str], most: int) -> list[str]:
    """Return the names wrapped. If several take more than three lines, the first one or two stand for them."""
    wrapped_names = [wrapped(name, most) for name in names[:4]]
    lines = [line for name in wrapped_names for line in name]
    if len(names) == 1 or len(lines) <= 3:
        return lines
    first, second = wrapped_names[:2]
    shown = first + second if len(first) == len(second) == 1 else first
    return [*shown, "and others"]


def detail_lines(nodes: Sequence[Node]) -> list[str]:
    if len(nodes) > 1:
        return [f"{len(nodes)} hosts"]
    ranks = nodes[0].ranks
    return [f"{plural('rank', len(ranks))} {listed(ranges(ranks), 2)}"] if ranks else []


class Caption:
    """The name and the notes of one host, or of several of which the same is true."""

    def __init__(self, nodes: Sequence[Node], room: float, notes: Sequence[str] = ()) -> None:
        names = ranges(node.name for node in nodes)
        text_room = room - INSET - 8
        most_small = int(text_room / SMALL)
        self.names = name_lines(names, int(text_room / LARGE))
        self.detail = [fitted(line, most_small) for line in detail_lines(nodes)]
        self.notes = [fitted(note, most_small) for note in [*nodes[0].notes[:3], *notes]]
        self.state, self.tip = nodes[0].state, ", ".join(names)
        self.width = INSET + 8 + max(width_of(self.names, LARGE), width_of(self.detail + self.notes))
        self.height = 18 * len(self.names) + 16 * len(self.detail + self.notes) + 18

    def draw(self, canvas: Canvas, x: float, y: float) -> None:
        y += 18
        canvas.mark(x + 18, y, self.state)
        for lines, style, height in ((self.names, "name", 18), (self.detail, "dim", 16), (self.notes, self.state, 16)):
            for line in lines:
                canvas.text(x + INSET, y, line, style)
                y += height


@dataclass(frozen=True)
class Arc:
    """All that fails between two cards."""

    first: int
    second: int
    label: str
    tip: str

    @property
    def span(self) -> int:
        return self.second - self.first


def arcs_between(failures: Sequence[Failure], cards: Mapping[str, int]) -> list[Arc]:
    """Return an arc for each pair of cards with a failure, the shortest first. `cards` numbers them by host."""
    drawn = [failure for failure in failures if all(end.host in cards for end in failure.ends)]
    by_cards = grouped((tuple(sorted(cards[end.host] for end in failure.ends)), failure) for failure in drawn)
    arcs = []
    for (first, second), between in by_cards.items():
        labels = unique(failure.label for failure in between)
        label = fitted(labels[0], 20)
        if len(labels) > 1:
            label += f" +{len(labels) - 1}"
        arcs.append(Arc(first, second, label, "\n".join(unique(failure.reason for failure in between))))
    return sorted(arcs, key=lambda arc: arc.span)[:MOST_ARCS]


def bow(first: Box, second: Box, side: int, reach: float) -> Curve:
    """Return a curve out of one card and into one below it, on the right if `side` is 1 and on the left if it is -1.

    Longer bows enclose shorter ones.
    """
    x = first.right if side > 0 else first.x
    inset = min(first.height, second.height) * (-0.25 if first == second else min(0.36, 14 / reach))
    top, bottom = first.centre[1] + inset, second.centre[1] - inset
    far = x + side * reach * 4 / 3
    return (x, top), (far, top), (far, bottom), (x, bottom)


def along(curve: Curve) -> Iterator[Point]:
    """Yield places for a label on a cubic Bézier curve, from its middle outwards."""
    for t in sorted((step / 40 for step in range(3, 38)), key=lambda t: abs(t - 0.5)):
        weights = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3
        weighted = [(weight * x, weight * y) for weight, (x, y) in zip(weights, curve, strict=True)]
        yield sum(x for x, _ in weighted), sum(y for _, y in weighted)


def free_place(canvas: Canvas, points: Sequence[Point], size: Point, avoided: Sequence[Point]) -> Box | None:
    """Return a box around the first of the points where it covers nothing that is taken or to be avoided."""
    for point in points:
        box = Box.around(*point, *size)
        if not 0 < box.x < canvas.width - box.width or any(map(box.meets, canvas.taken)):
            continue
        if not any(box.x - 3 < x < box.right + 3 and box.y - 3 < y < box.bottom + 3 for x, y in avoided):
            return box
    return None


def draw_arcs(canvas: Canvas, curves: Mapping[Arc, Curve], worded: bool = True) -> None:
    """Draw each arc with its words where they lie on no other arc, and otherwise with a cross."""
    for arc, (start, *rest) in curves.items():
        canvas.path("failing", "M", *start, "C", *(value for point in rest for value in point), tip=arc.tip)
        for x, y in (start, rest[-1]):
            canvas.add("circle", "end", cx=x, cy=y, r=3)
    points_by_arc = {arc: list(along(curve)) for arc, curve in curves.items()}
    for arc, points in points_by_arc.items():
        others = [point for other in points_by_arc if other != arc for point in points_by_arc[other]]
        lines = [f"\N{MULTIPLICATION SIGN} {arc.label}"]
        if worded and (box := free_place(canvas, points, label_size(lines), others)):
            canvas.label(box, lines, "error", arc.tip)
        elif box := free_place(canvas, points, CROSS, others) or free_place(canvas, points, CROSS, []):
            canvas.mark(*box.centre, "error")
            canvas.taken.append(box)


def room_beside(arcs: Sequence[Arc], narrow: bool) -> float:
    """Return the width that the arcs need beside a column of cards."""
    if not arcs:
        return 0
    if narrow:
        return 62
    return 130 + 60 * min(2, len({arc.span for arc in arcs}) - 1)


def bows_beside(canvas: Canvas, arcs: Sequence[Arc], cards: Sequence[Box], narrow: bool) -> None:
    """Draw arcs beside a column of cards: if it is wide on the left, by the names, where they point at no port."""
    spans, room = sorted({arc.span for arc in arcs}), room_beside(arcs, narrow)
    least, most = (22, room - 8) if narrow else (66, room - 62)
    reach = {span: least + (most - least) * index / max(1, len(spans) - 1) for index, span in enumerate(spans)}
    side = 1 if narrow else -1
    curves = {arc: bow(cards[arc.first], cards[arc.second], side, reach[arc.span]) for arc in arcs}
    draw_arcs(canvas, curves, worded=not narrow)
