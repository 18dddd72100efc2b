"""Hosts that are cabled to each other, as a loop that runs through their cards: in at one port and out at the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    node: Node
    before: Socket | None
    after: Socket | None


def far(socket: Socket) -> Socket | None:
    return next(one for one in socket.wire.sockets if one is not socket) if socket.wire else None


def distance(scene: Scene, socket: Socket) -> int:
    """How many ranks further on its cable leads."""
    other, count = far(socket), len(scene.nodes)
    return (scene.places[other.port.host] - scene.places[socket.port.host]) % count if other else count


def walk(scene: Scene, start: Node) -> Iterator[Stop]:
    """Along the cables, towards the next rank if there is a choice."""
    own: list[Socket | None] = [*sorted(start.sockets, key=lambda one: distance(scene, one)), None, None]
    node, after, before = start, own[0], own[1]
    while True:
        yield Stop(node, before, after)
        before = far(after) if after else None
        if not before or (node := scene.nodes[before.port.host]) is start:
            return
        after = next((one for one in node.sockets if one is not before), None)


def stops(scene: Scene) -> list[Stop] | None:
    """None unless the fabric is one ring, or pieces of one."""
    nodes = scene.nodes.values()
    if scene.topology.routed and any(one.port.up and not one.wire for node in nodes for one in node.sockets):
        return None
    if any(len(node.sockets) > 2 for node in nodes) or not all(wire.cable for wire in scene.wires):
        return None
    if not scene.wires and len(nodes) > 8:
        return None
    found: dict[Node, Stop] = {}
    ends = [node for node in nodes if sum(bool(one.wire) for one in node.sockets) < 2]
    ends.sort(key=lambda node: min((distance(scene, one) for one in node.sockets if one.wire), default=1) > 1)
    for start in ends or list(nodes)[:1]:
        if start not in found:
            found |= {stop.node: stop for stop in walk(scene, start)}
    return list(found.values()) if len(found) == len(nodes) else None


def socket_rows(socket: Socket) -> list[tuple[str, str, str]]:
    """What stands on the left and on the right, and the style of that. A note takes no address's place."""
    rows = [(fitted(name, 15), own[0] if own else "", "dim") for name, own in socket.port.devices.items()]
    if socket.note:
        name = "" if rows[-1][1] else rows.pop()[0]
        rows.append((name, socket.note, socket.state))
    return rows


def strip_height(socket: Socket | None) -> float:
    return 15 * len(socket_rows(socket)) + 11 if socket else 0


def draw_socket(canvas: Canvas, socket: Socket, box: Box) -> None:
    canvas.rect(box, f"port {socket.state}", 6, socket.tip)
    left = box.x + (29 if socket.marked else 8)
    if socket.marked:
        canvas.mark(box.x + 13, box.centre[1], socket.state)
    room = int((box.right - 8 - left) / SMALL)
    for at, (name, said, style) in enumerate(socket_rows(socket)):
        y = box.y + 13 + 15 * at
        canvas.text(left, y, name, "dim" if socket.state == "idle" else "")
        canvas.text(box.right - 8, y, fitted(said, room - cell_len(name) - 1), f"last {style}")


def draw_card(canvas: Canvas, box: Box, caption: Caption, top: Socket | None, bottom: Socket | None) -> Box:
    """Returns the part between the ports."""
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
    """Through the points, with rounded corners."""

    def near(corner: Point, towards: Point) -> Point:
        x, y = (own + max(-CORNER, min(CORNER, (other - own) / 2)) for own, other in zip(corner, towards, strict=True))
        return x, y

    steps: list[str | float] = ["M", *corners[0]]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        steps += ["L", *near(corner, before), "Q", *corner, *near(corner, after)]
    canvas.path(wire.style, *steps, "L", *corners[-1])
    lines = wire_lines(wire)
    canvas.label(Box.around(*label_at, *label_size(lines)), lines, wire.state, "\n".join(wire.link.subnets))


def draw_loose_end(canvas: Canvas, socket: Socket | None, x: float, y: float, direction: int) -> None:
    """A port that is up has a cable, though nothing tells where it leads."""
    if socket and socket.port.up and not socket.wire:
        canvas.path("wire plain inferred", "M", x, y, "v", 12 * direction)
        canvas.mark(x, y + 19 * direction, "unknown")
        canvas.taken.append(Box.around(x, y + 19 * direction, 16, 16))


def across(first: Box, second: Box) -> Curve:
    """From a card on the left to one on the right."""
    (_, here), (_, there), middle = first.centre, second.centre, (first.right + second.x) / 2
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


def draw(scene: Scene, route: list[Stop], narrow: bool) -> Canvas:
    """Clockwise in two columns. In one, the closing cable runs up the left side."""
    if not narrow:
        first = min(range(len(route)), key=lambda at: scene.places[route[at].node.name])
        route = route[first:] + route[:first]
    captions = [Caption([stop.node], CARD) for stop in route]
    arcs = arcs_between(scene.failures, {stop.node.name: at for at, stop in enumerate(route)})
    wires = [stop.after.wire if stop.after else None for stop in route]
    gap = 44 + max([24, *(label_size(wire.lines)[1] for wire in scene.wires)])
    height = 10 + max(
        caption.height + strip_height(stop.before) + strip_height(stop.after)
        for stop, caption in zip(route, captions, strict=True)
    )
    count, closing = len(route), wires[-1]
    rows = count if narrow else (count + 1) // 2
    # With one column it runs downwards. With two, the first host is at the top left, and its cable leads over the top.
    upward = [not narrow and (at == 0 or at > count - rows) for at in range(count)]
    top = 30 if narrow or not wires[0] else gap - 8
    canvas = Canvas(2 * MARGIN + CARD, top + rows * (height + gap) - gap)
    left = MARGIN + 16 * bool(narrow and closing)
    middle = 500 if arcs[1:] else 260
    canvas.width += left - MARGIN + room_beside(arcs, narrow) if narrow else (count > 1) * (CARD + middle)

    def place(at: int) -> Box:
        if narrow or upward[at]:
            return Box(left, top + (height + gap) * (at if narrow else -at % count), CARD, height)
        return Box(canvas.width - MARGIN - CARD, top + (height + gap) * (at - 1 + count % 2 / 2), CARD, height)

    boxes, low, high = list(map(place, range(count))), canvas.height + gap / 2 + 4, top - gap / 2 - 4
    for at, wire in enumerate(wires):
        following = (at + 1) % count
        (x, _), (far_x, _) = boxes[at].centre, boxes[following].centre
        y = boxes[at].y if upward[at] else boxes[at].bottom
        far_y = boxes[following].bottom if upward[following] else boxes[following].y
        if wire and narrow and not following:
            corners = [(x, y), (x, low), (MARGIN, low), (MARGIN, MARGIN), (x, MARGIN), (x, far_y)]
            draw_wire(canvas, wire, corners, (x, low - 4))
        elif wire and x == far_x:
            draw_wire(canvas, wire, [(x, y), (x, far_y)], (x, (y + far_y) / 2))
        elif wire:
            level = high if upward[at] else low
            draw_wire(canvas, wire, [(x, y), (x, level), (far_x, level), (far_x, far_y)], ((x + far_x) / 2, level))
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
