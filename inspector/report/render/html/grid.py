"""Any fabric as a grid: a row for each kind of host, and a line down each switch, rail or cable."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from statistics import mode

from inspector.checks.finding import grouped, unique
from inspector.report.render.html.canvas import Box, Canvas, fitted, label_size, width_of
from inspector.report.render.html.parts import Caption, arcs_between, bows_beside, room_beside
from inspector.report.render.html.scene import STATES, Node, Scene, Socket, State, Wire

UNFOLDED, MOST_ROWS, MOST_LINKS, FEW_COLUMNS = 8, 24, 16, 4
MARGIN, WIDE, NARROW, CAPTION = 4, 1188, 350, 280
ROUTED, SEVERAL = "routed", "several"  # these stand for links that are too many to draw
Net = Wire | str | None


@dataclass(eq=False)
class Column:
    net: Net
    sockets: dict[str, Socket] = field(default_factory=dict)  # by host

    @property
    def name(self) -> str:
        return mode(socket.name for socket in self.sockets.values())


def columns_of(scene: Scene) -> list[Column]:
    routed, many = set(scene.topology.routed), len(scene.wires) > MOST_LINKS
    doubled = {wire for wire in scene.wires if len(wire.sockets) > len(wire.link.ports)}

    def net(socket: Socket) -> Net:
        wire = socket.wire
        if wire and 2 * len(wire.link.ports) > len(scene.nodes):
            return wire
        if socket.port.host in routed and socket.port.up and any(socket.port.devices.values()):
            return ROUTED
        return SEVERAL if wire and many else wire

    found: dict[Hashable, Column] = {}
    loose = []
    for socket in (socket for node in scene.nodes.values() for socket in node.sockets):
        if not (own := net(socket)):
            loose.append(socket)
            continue
        name = socket.name if isinstance(own, str) or own in doubled else ""
        found.setdefault((own, name), Column(own)).sockets[socket.port.host] = socket
    common = [one for one in found.values() if 2 * len(one.sockets) >= len(scene.nodes)]
    rails = grouped((column.name, column) for column in common)
    spare: Counter[str] = Counter()
    for socket in loose:  # a faulty port is shown on the rail where it belongs
        host = socket.port.host
        own_rails = rails.get(socket.name, []) if socket.port.defect else []
        column = next((one for one in own_rails if host not in one.sockets), None)
        spare[host] += not column
        (column or found.setdefault((None, spare[host]), Column(None))).sockets[host] = socket
    # The first host may lack a rail, so a column's place is where most hosts have its port.
    places = {one: at for node in scene.nodes.values() for at, one in enumerate(node.sockets)}
    ordered = list(found.values())
    if len(ordered) > FEW_COLUMNS:
        ordered.sort(key=lambda one: mode(places[socket] for socket in one.sockets.values()))
    return [column for own in grouped((one.net, one) for one in ordered).values() for column in own]


def rows_of(scene: Scene, columns: list[Column]) -> list[list[Node]]:
    """The usual kind of host first, and under it the worst of the exceptions."""

    def looks(node: Node) -> Hashable:
        sockets = (column.sockets.get(node.name) for column in columns)
        return node.state, *node.notes, *(one and (*one.port.devices, one.state, one.note) for one in sockets)

    nodes = scene.nodes.values()
    if len(nodes) <= (UNFOLDED if len(columns) <= FEW_COLUMNS else 2):
        return [[node] for node in nodes]
    rows = list(grouped((looks(node), node) for node in nodes).values())
    usual = max(rows, key=len)
    rows.sort(key=lambda row: (row is not usual, STATES.index(row[0].state)))
    return rows[:MOST_ROWS]


@dataclass(frozen=True)
class Head:
    """Of the columns of one link."""

    columns: list[Column]
    lines: list[str]
    state: State = "plain"
    style: str = "wire plain inferred"  # of its wires, if it has any


def head(net: Net, columns: list[Column]) -> Head:
    if isinstance(net, Wire):
        doubt = [] if net.link.certain else ["may be several links"]
        return Head(columns, [fitted(line, 26) for line in net.lines + doubt], net.state, net.style)
    if net is None:
        return Head(columns, ["no link", "seen"], "idle", "")
    sockets = [socket for column in columns for socket in column.sockets.values()]
    if net == SEVERAL:
        return Head(columns, [f"{len({socket.wire for socket in sockets} - {None})} links"])
    sizes = unique(one.rpartition("/")[2] for socket in sockets for own in socket.port.devices.values() for one in own)
    return Head(columns, ["routed", fitted(" ".join(f"/{size}" for size in sizes) + " subnets", 26)])


def socket_lines(socket: Socket, addressed: bool) -> list[tuple[str, str]]:
    lines = []
    for device, addresses in list(socket.port.devices.items())[:4]:
        lines.append((fitted(device, 16), "dim" if socket.state == "idle" else ""))
        lines += [(fitted(address, 20), "dim") for address in addresses[:addressed]]
    return lines + [(socket.note, socket.state if socket.at_fault else "dim")] * bool(socket.note)


class Grid:
    def __init__(self, scene: Scene) -> None:
        columns = columns_of(scene)
        self.columns, self.rows = sorted(columns, key=lambda one: one.net is None), rows_of(scene, columns)
        self.heads = [head(net, list(own)) for net, own in groupby(self.columns, lambda one: one.net)]
        self.arcs = arcs_between(scene.failures, {node.name: at for at, row in enumerate(self.rows) for node in row})
        self.left_out = len(scene.nodes) - sum(map(len, self.rows))

    def cells(self, row: list[Node]) -> Iterator[tuple[int, Socket]]:
        return ((at, one.sockets[row[0].name]) for at, one in enumerate(self.columns) if row[0].name in one.sockets)

    def lines(self, row: list[Node], socket: Socket, narrow: bool) -> list[tuple[str, str]]:
        return socket_lines(socket, len(row) == 1 and len(self.columns) <= FEW_COLUMNS and not narrow)

    def pitch(self, narrow: bool, levels: int) -> float:
        """The width of a column whose ports have their names. Heads on two levels can be wider than that."""
        texts = [text for row in self.rows for _, one in self.cells(row) for text, _ in self.lines(row, one, narrow)]
        heads = ((label_size(one.lines)[0] + 8 * levels) / (len(one.columns) + levels - 1) for one in self.heads)
        return max([width_of(texts) + 28, *heads])

    def draw_heads(self, canvas: Canvas, left: float, pitch: float, levels: int) -> list[float]:
        """Returns where the wire of each column starts."""
        height, tops = max((label_size(one.lines)[1] for one in self.heads), default=0) + 6, list[float]()
        for at, one in enumerate(self.heads):
            span, y = pitch * len(one.columns), MARGIN + at % levels * (height + 6)
            width = max(span - 6, label_size(one.lines)[0])
            canvas.label(Box(left + pitch * len(tops) + (span - width) / 2, y, width, height), one.lines, one.state)
            tops += [y + height] * len(one.columns)
        return tops

    def draw_upright_heads(self, canvas: Canvas, left: float, pitch: float) -> list[float]:
        texts = [fitted(f"{own.name} {one.lines[0]}", 32) for one in self.heads for own in one.columns]
        bottom = MARGIN + width_of(texts) + 8
        for at, text in enumerate(texts):
            canvas.upright(left + pitch * (at + 0.5), bottom - 8, text)
        for one in self.heads:
            canvas.rect(Box(left + 4, bottom, pitch * len(one.columns) - 8, 8), f"label {one.state}", 3)
            left += pitch * len(one.columns)
        return [bottom + 8] * len(texts)

    def draw_wires(self, canvas: Canvas, pitch: float, tops: list[float], bands: list[Box], hidden: list[Box]) -> None:
        """Down to the last port on each, but not across what is `hidden`."""
        styles = [one.style for one in self.heads for _ in one.columns]
        for at, (column, style, top) in enumerate(zip(self.columns, styles, tops, strict=True)):
            ends = [band.centre[1] for row, band in zip(self.rows, bands, strict=True) if row[0].name in column.sockets]
            if style and ends:
                x = bands[0].x + pitch * (at + 0.5)
                gaps: list[str | float] = []
                for box in (box for box in hidden if box.y < ends[-1]):
                    gaps += ["V", box.y, "M", x, box.bottom]
                canvas.path(style, "M", x, top, *gaps, "V", ends[-1])

    def draw_ports(self, canvas: Canvas, row: list[Node], band: Box, pitch: float, narrow: bool, named: bool) -> None:
        for at, socket in self.cells(row):
            x, y, lines = band.x + pitch * (at + 0.5), band.centre[1], self.lines(row, socket, narrow) * named
            box = Box.around(x, y, *((pitch - 10, 15 * len(lines) + 11) if named else (22, 22)))
            canvas.rect(box, f"port {socket.state}", 6, socket.tip if len(row) == 1 else socket.name)
            for number, (text, style) in enumerate(lines):
                canvas.text(x, box.y + 13 + 15 * number, text, f"middle {style}")
            if socket.marked:
                canvas.mark(*((box.right - 2, box.y - 1) if named else (x, y)), socket.state)

    def captions(self, room: float, named: bool) -> Iterator[Caption]:
        for row in self.rows:
            faults = [f"{one.name}: {one.note}" for _, one in self.cells(row) if one.at_fault and not named]
            yield Caption(row, room, faults[:3])

    def draw(self, narrow: bool) -> Canvas:
        """A narrow one has each caption above its ports. Where names do not fit, ports are squares."""
        count, beside = len(self.columns), room_beside(self.arcs, narrow)
        label = 0 if narrow else max(caption.width for caption in self.captions(CAPTION, False)) + 12
        room = (NARROW if narrow else WIDE) - label - beside - 2 * MARGIN - 12
        levels = next(
            (
                levels
                for levels in (1, 2)[: 2 - narrow]
                if self.pitch(narrow, levels) * (count + (levels - 1) / 2) <= room
            ),
            0,
        )
        named = bool(levels)
        pitch = self.pitch(narrow, levels) if named else max(26, min(44, room / count))
        captions = list(self.captions(room + 12 if narrow else CAPTION, named))
        width = (max(room, pitch * count) if narrow else label + pitch * count) + 12
        x = MARGIN + (0 if narrow else beside)
        left, canvas = x + width - 6 - pitch * count, Canvas(width + beside + pitch / 2 * (levels > 1) + 2 * MARGIN)
        tops = self.draw_heads(canvas, left, pitch, levels) if named else self.draw_upright_heads(canvas, left, pitch)
        y, cards, bands, hidden = max(tops, default=0) + 22, [], [], []
        for row, caption in zip(self.rows, captions, strict=True):
            lines = max((len(self.lines(row, one, narrow)) if named else 1 for _, one in self.cells(row)), default=0)
            band = 15 * lines + 31 if lines else 0
            card = Box(x, y, width, caption.height + band if narrow else max(caption.height, band))
            if row[1:]:  # a stack of cards
                canvas.rect(Box(card.x + 6, y + 5, width - 12, card.height), f"host {caption.state}", 10)
            canvas.rect(card, f"host {caption.state}", 10, caption.tip)
            caption.draw(canvas, card.x, y + (0 if narrow else (card.height - caption.height) / 2))
            cards.append(card)
            bands.append(Box(left, card.bottom - band, 0, band) if narrow else Box(left, y, 0, card.height))
            hidden += [card._replace(height=caption.height - 2)] * narrow
            y += card.height + 18
        self.draw_wires(canvas, pitch, tops, bands, hidden)
        for row, box in zip(self.rows, bands, strict=True):
            self.draw_ports(canvas, row, box, pitch, narrow, named)
        canvas.taken += cards
        bows_beside(canvas, self.arcs, hidden or cards, narrow)
        canvas.height = y - 6
        return canvas
