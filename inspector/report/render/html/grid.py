"""Any fabric as a grid: a row for each kind of host, and a line down each switch, rail or cable."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from statistics import mode

from inspector.report.render.html.canvas import Box, Canvas, fitted, label_size, width_of
from inspector.report.render.html.parts import Caption, arcs_between, bows_beside, room_beside
from inspector.report.render.html.scene import STATES, Node, Scene, Socket, State, Wire
from inspector.wording import grouped, unique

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


def net_of(scene: Scene, socket: Socket, routed: set[str]) -> Net:
    """Return what a port is drawn as being on."""
    wire = socket.wire
    if wire and 2 * len(wire.link.ports) > len(scene.nodes):
        return wire
    if socket.port.host in routed and socket.port.up and any(socket.port.devices.values()):
        return ROUTED
    return SEVERAL if wire and len(scene.wires) > MOST_LINKS else wire


def columns_of(scene: Scene) -> list[Column]:
    routed = set(scene.topology.routed)
    # Where a host has several ports on one link, each name gets a column.
    doubled = {wire for wire in scene.wires if len(wire.sockets) > len(wire.link.ports)}
    columns: dict[Hashable, Column] = {}
    loose = []
    for node in scene.nodes.values():
        for socket in node.sockets:
            if net := net_of(scene, socket, routed):
                name = socket.name if isinstance(net, str) or net in doubled else ""
                columns.setdefault((net, name), Column(net)).sockets[node.name] = socket
            else:
                loose.append(socket)

    rails = grouped((column.name, column) for column in columns.values() if 2 * len(column.sockets) >= len(scene.nodes))
    spare_columns: Counter[str] = Counter()  # by host
    for socket in loose:
        host = socket.port.host
        free_rails = [rail for rail in rails.get(socket.name, []) if host not in rail.sockets]
        if socket.port.defect and free_rails:  # a faulty port is shown on the rail where it belongs
            free_rails[0].sockets[host] = socket
        else:
            spare_columns[host] += 1
            columns.setdefault((None, spare_columns[host]), Column(None)).sockets[host] = socket
    return in_port_order(scene, list(columns.values()))


def in_port_order(scene: Scene, columns: list[Column]) -> list[Column]:
    """Return the columns with those of one link together.

    The first host may lack a rail, so among many a column's place is where most hosts have its port.
    """
    if len(columns) > FEW_COLUMNS:
        places = {socket: index for node in scene.nodes.values() for index, socket in enumerate(node.sockets)}
        columns = sorted(columns, key=lambda column: mode(places[socket] for socket in column.sockets.values()))
    by_net = grouped((column.net, column) for column in columns)
    return [column for of_net in by_net.values() for column in of_net]


def rows_of(scene: Scene, columns: list[Column]) -> list[list[Node]]:
    """Return the hosts of each row: the usual kind of host first, and under it the worst of the exceptions."""

    def looks(node: Node) -> Hashable:
        sockets = (column.sockets.get(node.name) for column in columns)
        ports = [(*socket.port.devices, socket.state, socket.note) if socket else None for socket in sockets]
        return node.state, *node.notes, *ports

    nodes = scene.nodes.values()
    if len(nodes) <= (UNFOLDED if len(columns) <= FEW_COLUMNS else 2):
        return [[node] for node in nodes]
    rows = list(grouped((looks(node), node) for node in nodes).values())
    usual = max(rows, key=len)
    rows.sort(key=lambda row: (row is not usual, STATES.index(row[0].state)))
    return rows[:MOST_ROWS]


@dataclass(frozen=True)
class Head:
    """The label above the columns of one link."""

    columns: list[Column]
    lines: list[str]
    state: State = "plain"
    style: str = "wire plain inferred"  # of its wires, if it has any


def head_of(net: Net, columns: list[Column]) -> Head:
    if isinstance(net, Wire):
        doubt = [] if net.link.certain else ["may be several links"]
        return Head(columns, [fitted(line, 26) for line in net.lines + doubt], net.state, net.style)
    if net is None:
        return Head(columns, ["no link", "seen"], "idle", "")
    sockets = [socket for column in columns for socket in column.sockets.values()]
    if net == SEVERAL:
        return Head(columns, [f"{len({socket.wire for socket in sockets} - {None})} links"])
    addresses = [address for socket in sockets for of_device in socket.port.devices.values() for address in of_device]
    prefixes = unique(f"/{address.rpartition('/')[2]}" for address in addresses)
    return Head(columns, ["routed", fitted(f"{' '.join(prefixes)} subnets", 26)])


def socket_lines(socket: Socket, with_address: bool) -> list[tuple[str, str]]:
    """Return each line of a port's box with its style."""
    lines = []
    for device, addresses in list(socket.port.devices.items())[:4]:
        lines.append((fitted(device, 16), "dim" if socket.state == "idle" else ""))
        if with_address and addresses:
            lines.append((fitted(addresses[0], 20), "dim"))
    if socket.note:
        lines.append((socket.note, socket.state if socket.at_fault else "dim"))
    return lines


class Grid:
    def __init__(self, scene: Scene) -> None:
        columns = columns_of(scene)
        self.columns = sorted(columns, key=lambda column: column.net is None)
        self.rows = rows_of(scene, columns)
        self.heads = [head_of(net, list(of_net)) for net, of_net in groupby(self.columns, lambda column: column.net)]
        cards = {node.name: index for index, row in enumerate(self.rows) for node in row}
        self.arcs = arcs_between(scene.failures, cards)
        self.left_out = len(scene.nodes) - len(cards)

    def cells(self, row: list[Node]) -> Iterator[tuple[int, Socket]]:
        """Yield each port of a row after the number of its column."""
        for index, column in enumerate(self.columns):
            if socket := column.sockets.get(row[0].name):
                yield index, socket

    def lines(self, row: list[Node], socket: Socket, narrow: bool) -> list[tuple[str, str]]:
        return socket_lines(socket, with_address=len(row) == 1 and len(self.columns) <= FEW_COLUMNS and not narrow)

    def pitch(self, narrow: bool, levels: int) -> float:
        """Return the width of a column whose ports have their names. Heads on two levels can be wider than that."""
        texts = []
        for row in self.rows:
            for _, socket in self.cells(row):
                texts += [text for text, _ in self.lines(row, socket, narrow)]
        heads = ((label_size(head.lines)[0] + 8 * levels) / (len(head.columns) + levels - 1) for head in self.heads)
        return max([width_of(texts) + 28, *heads])

    def head_levels(self, narrow: bool, room: float) -> int:
        """Return on how many levels the heads must stand for the ports' names to fit, or 0 if they never do."""
        count = len(self.columns)
        if self.pitch(narrow, 1) * count <= room:
            return 1
        if not narrow and self.pitch(narrow, 2) * (count + 0.5) <= room:
            return 2
        return 0

    def draw_heads(self, canvas: Canvas, left: float, pitch: float, levels: int) -> list[float]:
        """Draw the heads, and return the height at which the wire of each column starts."""
        height = max((label_size(head.lines)[1] for head in self.heads), default=0) + 6
        tops: list[float] = []
        for index, head in enumerate(self.heads):
            span, y = pitch * len(head.columns), MARGIN + index % levels * (height + 6)
            width = max(span - 6, label_size(head.lines)[0])
            canvas.label(Box(left + pitch * len(tops) + (span - width) / 2, y, width, height), head.lines, head.state)
            tops += [y + height for _ in head.columns]
        return tops

    def draw_upright_heads(self, canvas: Canvas, left: float, pitch: float) -> list[float]:
        """As `draw_heads`, for columns that are too narrow for level text."""
        texts = [fitted(f"{column.name} {head.lines[0]}", 32) for head in self.heads for column in head.columns]
        bottom = MARGIN + width_of(texts) + 8
        for index, text in enumerate(texts):
            canvas.upright(left + pitch * (index + 0.5), bottom - 8, text)
        for head in self.heads:
            canvas.rect(Box(left + 4, bottom, pitch * len(head.columns) - 8, 8), f"label {head.state}", 3)
            left += pitch * len(head.columns)
        return [bottom + 8 for _ in texts]

    def draw_wires(self, canvas: Canvas, pitch: float, tops: list[float], bands: list[Box], hidden: list[Box]) -> None:
        """Draw each column's wire down to its last port, but not across what is `hidden`."""
        styles = [head.style for head in self.heads for _ in head.columns]
        for index, (column, style, top) in enumerate(zip(self.columns, styles, tops, strict=True)):
            ends = [band.centre[1] for row, band in zip(self.rows, bands, strict=True) if row[0].name in column.sockets]
            if not style or not ends:
                continue
            x = bands[0].x + pitch * (index + 0.5)
            gaps: list[str | float] = []
            for box in hidden:
                if box.y < ends[-1]:
                    gaps += ["V", box.y, "M", x, box.bottom]
            canvas.path(style, "M", x, top, *gaps, "V", ends[-1])

    def draw_ports(self, canvas: Canvas, row: list[Node], band: Box, pitch: float, narrow: bool, named: bool) -> None:
        for index, socket in self.cells(row):
            x, y = band.x + pitch * (index + 0.5), band.centre[1]
            if named:
                lines = self.lines(row, socket, narrow)
                box = Box.around(x, y, pitch - 10, 15 * len(lines) + 11)
                mark_at = box.right - 2, box.y - 1
            else:
                lines, box, mark_at = [], Box.around(x, y, 22, 22), (x, y)
            canvas.rect(box, f"port {socket.state}", 6, socket.tip if len(row) == 1 else socket.name)
            for number, (text, style) in enumerate(lines):
                canvas.text(x, box.y + 13 + 15 * number, text, f"middle {style}")
            if socket.marked:
                canvas.mark(*mark_at, socket.state)

    def captions(self, room: float, named: bool) -> Iterator[Caption]:
        """Yield each row's caption, which names the faulty ports if they are not `named` themselves."""
        for row in self.rows:
            faults = [f"{socket.name}: {socket.note}" for _, socket in self.cells(row) if socket.at_fault]
            yield Caption(row, room, [] if named else faults[:3])

    def band_height(self, row: list[Node], narrow: bool, named: bool) -> int:
        """Return the height that the ports of a row take."""
        line_counts = [len(self.lines(row, socket, narrow)) if named else 1 for _, socket in self.cells(row)]
        return 15 * max(line_counts) + 31 if line_counts else 0

    def draw(self, narrow: bool) -> Canvas:
        """Return the grid. A narrow one has each caption above its ports. Where names do not fit, ports are squares."""
        count, beside = len(self.columns), room_beside(self.arcs, narrow)
        label = 0 if narrow else max(caption.width for caption in self.captions(CAPTION, False)) + 12
        room = (NARROW if narrow else WIDE) - label - beside - 2 * MARGIN - 12
        levels = self.head_levels(narrow, room)
        named = levels > 0
        pitch = self.pitch(narrow, levels) if named else max(26, min(44, room / count))
        captions = list(self.captions(room + 12 if narrow else CAPTION, named))
        width = (max(room, pitch * count) if narrow else label + pitch * count) + 12
        x = MARGIN if narrow else MARGIN + beside
        left = x + width - 6 - pitch * count
        overhang = pitch / 2 if levels > 1 else 0.0
        canvas = Canvas(width + beside + overhang + 2 * MARGIN)
        tops = self.draw_heads(canvas, left, pitch, levels) if named else self.draw_upright_heads(canvas, left, pitch)

        y = max(tops, default=0) + 22
        cards, bands, hidden = [], [], []
        for row, caption in zip(self.rows, captions, strict=True):
            band = self.band_height(row, narrow, named)
            card = Box(x, y, width, caption.height + band if narrow else max(caption.height, band))
            if len(row) > 1:  # a stack of cards
                canvas.rect(Box(card.x + 6, y + 5, width - 12, card.height), f"host {caption.state}", 10)
            canvas.rect(card, f"host {caption.state}", 10, caption.tip)
            if narrow:
                caption.draw(canvas, card.x, y)
                bands.append(Box(left, card.bottom - band, 0, band))
                hidden.append(card._replace(height=caption.height - 2))
            else:
                caption.draw(canvas, card.x, y + (card.height - caption.height) / 2)
                bands.append(Box(left, y, 0, card.height))
            cards.append(card)
            y += card.height + 18
        self.draw_wires(canvas, pitch, tops, bands, hidden)
        for row, box in zip(self.rows, bands, strict=True):
            self.draw_ports(canvas, row, box, pitch, narrow, named)
        canvas.taken += cards
        bows_beside(canvas, self.arcs, hidden or cards, narrow)
        canvas.height = y - 6
        return canvas
