"""The events in a line of NCCL's, and who wrote them."""

from functools import lru_cache

from msgspec import Struct

from inspector.analysis.logs import programs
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
    glued: bool  # another program's line may stand before the message


class Content(Struct):
    level: str
    text: str
    events: tuple[Event, ...]
    glued: bool  # another program's line may follow the message


def is_glued(text: str) -> bool:
    """Return whether text of a line of NCCL's may hold another program's line."""
    return "#" in text or programs.may_have_events(text)


def origin(message: Message) -> Origin:
    writer = Writer(message.name, message.pid) if message.name else None
    torn = not message.whole or (writer is not None and message.host is None)
    return Origin(writer, bool(message.host), torn, is_glued(message.source.text))


def content(message: Message) -> Content:
    text = message.text[:LONGEST_MESSAGE]
    return Content(message.level, text, events_of(message.level, text, message.whole), is_glued(message.source.text))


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
    if "Cuda failure" in body:
        return None
    if "NCCL " not in body and "[repeated " not in body:  # the usual line, with nothing to split or to cut off
        text = body.strip()
        return Content("INFO", text, events_of("INFO", text, True), is_glued(body))
    message = only(INFO + body)
    return content(message) if message else None


def messages_in(line: SourceLine) -> list[tuple[Origin, Content]]:
    """Return who wrote each of NCCL's messages in the line, and what it says.

    A thread starts all its lines alike, and all ranks say much the same, so each half is parsed once.
    """
    head, level, body = line.text.partition(INFO)
    if level and len(line.text) < LONGEST_CACHED and (who := origin_of(head)) and (what := content_of(body)):
        return [(who, what)]
    return [(origin(message), content(message)) for message in messages(line)] if "NCCL " in line.text else []
