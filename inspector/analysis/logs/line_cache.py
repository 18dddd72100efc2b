"""The events in a line of NCCL's, and who wrote them."""

from functools import lru_cache

from msgspec import Struct

from inspector.analysis.logs.events import Event
from inspector.analysis.logs.grammar import events_of
from inspector.analysis.logs.lines import Message, messages
from inspector.analysis.logs.names import Writer
from inspector.analysis.logs.rank_log import LONGEST_MESSAGE
from inspector.analysis.logs.sources import SourceLine

INFO = "NCCL INFO "
LONGEST_CACHED = 500


class Origin(Struct):
    writer: Writer | None
    trusted: bool  # no stump of another line is joined to the name
    torn: bool


class Content(Struct):
    level: str
    text: str
    events: tuple[Event, ...]


def origin(message: Message) -> Origin:
    writer = Writer(message.name, message.pid) if message.name else None
    return Origin(writer, bool(message.host), not message.whole or (writer is not None and message.host is None))


def content(message: Message) -> Content:
    text = message.text[:LONGEST_MESSAGE]
    return Content(message.level, text, events_of(message.level, text, message.whole))


def only(line: str) -> Message | None:
    """Return the line's message, or None if it has several."""
    first, *others = messages(SourceLine("", 0, line))
    return None if others else first


@lru_cache(maxsize=1 << 13)
def origin_of(head: str) -> Origin | None:
    return origin(message) if (message := only(head + INFO)) else None


@lru_cache(maxsize=1 << 13)
def content_of(body: str) -> Content | None:
    """Return what follows a head, or None for several messages and for the one whose text depends on its head."""
    return content(message) if (message := only(INFO + body)) and "Cuda failure" not in body else None


def messages_in(line: SourceLine) -> list[tuple[Origin, Content]]:
    """Return who wrote each of NCCL's messages in the line, and what it says.

    A thread starts all its lines alike, and all ranks say much the same, so each half is parsed once.
    """
    head, level, body = line.text.partition(INFO)
    if level and len(line.text) < LONGEST_CACHED and (who := origin_of(head)) and (what := content_of(body)):
        return [(who, what)]
    return [(origin(message), content(message)) for message in messages(line)] if "NCCL " in line.text else []
