"""Hosts that are cabled to each other, as a loop that runs through their cards: in at one port and out at the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

from inspector.report.render.html.canvas import SMALL, Box, Canvas, Point, fitted, label_size
from inspector.report.render.html.parts import (
    Arc,
    Caption,
    Curve,
    arcs_between,
    bow,
    bows_beside,
    draw_arcs,
    room_beside,
)
from inspector.report.render.html.scene import Node, Scene, Socket, Wire

CARD, MARGIN, CORNER = 264, 6, 22


@dataclass(frozen=True)
class Stop:
    """A host, with the port at which the loop enters it and the one at which it leaves."""

    node: Node
    before: Socket | None
    after: Socket | None

    @property
    def onward(self) -> Wire | None:
        return self.after.wire if self.after else None


class Layout(NamedTuple):
    canvas: Canvas
    boxes: list[Box]  # of each stop's card
    upward: list[bool]  # whether the loop runs up through it


def peer(socket: Socket | None) -> Socket | None:
    """Return the port at the other end of a port's cable."""
    if not socket or not socket.wire:
        return None
    return next(other for other in socket.wire.sockets if other is not socket)


def distance(scene: Scene, socket: Socket) -> int:
    """Return how many hosts further on in rank order a port's cable leads, and more than any if it has none."""
    other, count = peer(socket), len(scene.nodes)
    if not other:
        return count
    return (scene.places[other.port.host] - scene.places[socket.port.host]) % count


def cabled(node: Node) -> list[Socket]:
    return [socket for socket in node.sockets if socket.wire]


def walk(scene: Scene, start: Node) -> Iterator[Stop]:
    """Yield the hosts along the cables, towards the next rank if there is a choice."""
    nearest_first = iter(sorted(start.sockets, key=lambda socket: distance(scene, socket)))
    node, after, before = start, next(nearest_first, None), next(nearest_first, None)
    while True:
        yield Stop(node, before, after)
        before = peer(after)
        if not before:
            return
        node = scene.nodes[before.port.host]
        if node is start:
            return
        after = next((socket for socket in node.sockets if socket is not before), None)


def stops(scene: Scene) -> list[Stop] | None:
    """Return the hosts in the order of the cables, or None unless the fabric is one ring, or pieces of one."""
    nodes = list(scene.nodes.values())
    if scene.topology.routed and any(socket.port.up and not socket.wire for node in nodes for socket in node.sockets):
        return None
    if any(len(node.sockets) > 2 for node in nodes) or not all(wire.cable for wire in scene.wires):
        return None
    if not scene.wires and len(nodes) > 8:
        return None
    # Each piece is walked from the end whose cable leads to the next rank, if it has one.
    ends = [node for node in nodes if len(cabled(node)) < 2]
    ends.sort(key=lambda node: min((distance(scene, socket) for socket in cabled(node)), default=1) > 1)
    visited: dict[Node, Stop] = {}
    for start in ends or nodes[:1]:
        if start not in visited:
            visited |= {stop.node: stop for stop in walk(scene, start)}
    return list(visited.values()) if len(visited) == len(nodes) else None


def socket_rows(socket: Socket) -> list[tuple[str, str, str]]:
    """Return each row's device, its address or note, and the style of that. A note takes no address's place."""
    rows = [(fitted(name, 15), next(iter(addresses), ""), "dim") for name, addresses in socket.port.devices.items()]
    if socket.note:
        last_name, last_address, _ = rows[-1]
        if last_address:
            rows.append(("", socket.note, socket.state))
        else:
            rows[-1] = last_name, socket.note, socket.state
    return rows


def strip_height(socket: Socket | None) -> float:
    return 15 * len(socket_rows(socket)) + 11 if socket else 0


def draw_socket(canvas: Canvas, socket: Socket, box: Box) -> None:
    canvas.rect(box, f"port {socket.state}", 6, socket.tip)
    left = box.x + (29 if socket.marked else 8)
    if socket.marked:
        canvas.mark(box.x + 13, box.centre[1], socket.state)
    room = int((box.right - 8 - left) / SMALL)
    for index, (name, text, style) in enumerate(socket_rows(socket)):
        y = box.y + 13 + 15 * index
        canvas.text(left, y, name, "dim" if socket.state == "idle" else "")
        canvas.text(box.right - 8, y, fitted(text, room - cell_len(name) - 1), f"last {style}")


def draw_card(canvas: Canvas, box: Box, caption: Caption, top: Socket | None, bottom: Socket | None) -> Box:
    """Draw a host, and return the part of its card between the ports."""
    canvas.rect(box, f"host {caption.state}", 10, caption.tip)
    for socket, y in ((top, box.y + 5), (bottom, box.bottom - 5 - strip_height(bottom))):
        if socket:
            draw_socket(canvas, socket, Box(box.x + 5, y, box.width - 10, strip_height(socket)))
    between = box._replace(y=box.y + strip_height(top), height=box.height - strip_height(top) - strip_height(bottom))
    caption.draw(canvas, box.x, between.centre[1] - caption.height / 2)
    canvas.taken.append(box)
    return between


def wire_lines(wire: Wire) -> list[str]:
    return [fitted(line, 26) for line in wire.lines]


def draw_wire(canvas: Canvas, wire: Wire, corners: Sequence[Point], label_at: Point) -> None:
    """Draw a cable through the points, with rounded corners."""

    def near(corner: Point, towards: Point) -> Point:
        x, y = (
            here + max(-CORNER, min(CORNER, (there - here) / 2)) for here, there in zip(corner, towards, strict=True)
        )
        return x, y

    steps: list[str | float] = ["M", *corners[0]]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        steps += ["L", *near(corner, before), "Q", *corner, *near(corner, after)]
    canvas.path(wire.style, *steps, "L", *corners[-1])
    lines = wire_lines(wire)
    canvas.label(Box.around(*label_at, *label_size(lines)), lines, wire.state, "\n".join(wire.link.subnets))


def draw_loose_end(canvas: Canvas, socket: Socket | None, x: float, y: float, direction: int) -> None:
    """Draw a stub at a port that is up, and so has a cable, though nothing tells where that leads."""
    if socket and socket.port.up and not socket.wire:
        canvas.path("wire plain inferred", "M", x, y, "v", 12 * direction)
        canvas.mark(x, y + 19 * direction, "unknown")
        canvas.taken.append(Box.around(x, y + 19 * direction, 16, 16))


def across(first: Box, second: Box) -> Curve:
    """Return a curve from a card on the left to one on the right."""
    here, there = first.centre[1], second.centre[1]
    middle = (first.right + second.x) / 2
    lean = max(-12, min(12, there - here)) if abs(there - here) > 40 else 0
    here, there = here + lean, there - lean
    return (first.right, here), (middle, here), (middle, there), (second.x, there)


def draw_inner_arcs(canvas: Canvas, arcs: list[Arc], boxes: list[Box]) -> None:
    def curve(arc: Arc) -> Curve:
        first, second = sorted((boxes[arc.first], boxes[arc.second]))
        if first.x != second.x:
            return across(first, second)
        neighbours = not any(box.x == first.x and first.y < box.y < second.y for box in boxes)
        return bow(first, second, 1 if first.x == MARGIN else -1, 34 if neighbours else 130)

    draw_arcs(canvas, {arc: curve(arc) for arc in arcs})


def draw_cables(
    canvas: Canvas, route: list[Stop], boxes: list[Box], upward: list[bool], gap: float, narrow: bool
) -> None:
    """Draw the cable from each card to the next. The loop runs up through the cards that are `upward`."""
    above, below = boxes[0].y - gap / 2 - 4, canvas.height + gap / 2 + 4
    for index, stop in enumerate(route):
        if not (wire := stop.onward):
            continue
        following = (index + 1) % len(route)
        here, there = boxes[index], boxes[following]
        x, far_x = here.centre[0], there.centre[0]
        y = here.y if upward[index] else here.bottom
        far_y = there.bottom if upward[following] else there.y
        if narrow and following == 0:
            corners = [(x, y), (x, below), (MARGIN, below), (MARGIN, MARGIN), (x, MARGIN), (x, far_y)]
            draw_wire(canvas, wire, corners, (x, below - 4))
        elif x == far_x:
            draw_wire(canvas, wire, [(x, y), (x, far_y)], (x, (y + far_y) / 2))
        else:
            level = above if upward[index] else below
            draw_wire(canvas, wire, [(x, y), (x, level), (far_x, level), (far_x, far_y)], ((x + far_x) / 2, level))


def one_column(route: list[Stop], arcs: list[Arc], height: float, gap: float) -> Layout:
    """Return cards that run downwards, with room on the left for the closing cable."""
    top = 30
    left = MARGIN + 16 if route[-1].onward else MARGIN
    canvas = Canvas(left + CARD + MARGIN + room_beside(arcs, narrow=True), top + len(route) * (height + gap) - gap)
    boxes = [Box(left, top + (height + gap) * index, CARD, height) for index in range(len(route))]
    return Layout(canvas, boxes, [False for _ in route])


def two_columns(route: list[Stop], arcs: list[Arc], height: float, gap: float) -> Layout:
    """Return cards that run clockwise. The first is at the top left, and its cable leads over the top."""
    count = len(route)
    rows = (count + 1) // 2
    top = gap - 8 if route[0].onward else 30
    canvas = Canvas(2 * MARGIN + CARD, top + rows * (height + gap) - gap)
    if count > 1:
        canvas.width += CARD + (500 if len(arcs) > 1 else 260)
    upward = [index == 0 or index > count - rows for index in range(count)]
    boxes = []
    for index in range(count):
        if upward[index]:
            boxes.append(Box(MARGIN, top + (height + gap) * (-index % count), CARD, height))
        else:
            row = index - 1 + count % 2 / 2  # of an odd number, the right column is half a row lower
            boxes.append(Box(canvas.width - MARGIN - CARD, top + (height + gap) * row, CARD, height))
    return Layout(canvas, boxes, upward)


def draw(scene: Scene, route: list[Stop], narrow: bool) -> Canvas:
    if not narrow:  # start at the first rank
        first = min(range(len(route)), key=lambda index: scene.places[route[index].node.name])
        route = route[first:] + route[:first]
    captions = [Caption([stop.node], CARD) for stop in route]
    arcs = arcs_between(scene.failures, {stop.node.name: index for index, stop in enumerate(route)})
    gap = 44 + max([24, *(label_size(wire.lines)[1] for wire in scene.wires)])
    height = 10 + max(
        caption.height + strip_height(stop.before) + strip_height(stop.after)
        for stop, caption in zip(route, captions, strict=True)
    )
    lay_out = one_column if narrow else two_columns
    canvas, boxes, upward = lay_out(route, arcs, height, gap)
    draw_cables(canvas, route, boxes, upward, gap, narrow)
    middles = []
    for stop, caption, box, up in zip(route, captions, boxes, upward, strict=True):
        above, below = (stop.after, stop.before) if up else (stop.before, stop.after)
        draw_loose_end(canvas, above, box.centre[0], box.y, -1)
        draw_loose_end(canvas, below, box.centre[0], box.bottom, 1)
        middles.append(draw_card(canvas, box, caption, above, below))
    if narrow:
        bows_beside(canvas, arcs, middles, narrow)
    else:
        draw_inner_arcs(canvas, arcs, middles)
    canvas.height = max(box.bottom for box in canvas.taken) + 12
    return canvas
