"""What one process's log says, for the live run and for logs that people bring."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from inspector.agent.secrecy import hide
from inspector.analysis.logs import events as e
from inspector.analysis.logs import signatures
from inspector.analysis.logs.grammar import events_of
from inspector.analysis.logs.lines import messages
from inspector.analysis.logs.sources import SourceLine
from inspector.analysis.logs.warnings import FAULTS, Fault

MOST_OF_A_KIND = 200
LONGEST_MESSAGE = 1024  # as in NCCL's debug.cc

E = TypeVar("E", bound=e.Event)


@dataclass(slots=True)
class Occurrence:
    """The first line that gave an event. `first` and `last` count the lines read, through all files."""

    file: str
    number: int
    _text: str
    first: int
    last: int
    signature: str | None = None  # the id of the signature that the line matched

    @property
    def text(self) -> str:
        """Without its secrets. They are sought here, since few of the lines that are kept are ever quoted."""
        return hide(self._text, ())


def in_log_order(lines: Iterable[Occurrence]) -> list[Occurrence]:
    return sorted(lines, key=lambda seen: seen.first)


class RankLog:
    def __init__(self) -> None:
        self._events: dict[type, dict[e.Event, Occurrence]] = {}
        self._kinds: dict[object, list[e.Event]] = {}

    def again(self, event: e.Event, order: int) -> bool:
        """Notes a repeat. False if the event is new."""
        own = self._events.get(type(event))
        if (seen := own.get(event) if own else None) and order > seen.last:
            seen.last = order
        return seen is not None

    def add(self, event: e.Event, seen: Occurrence) -> int:
        """Of a flood, the earliest events and the latest one are kept. Returns how many more are now held."""
        if self.again(event, seen.last):
            return 0
        own = self._events.setdefault(type(event), {})
        kind = self._kinds.setdefault(getattr(event, "kind", type(event)), [])
        if full := len(kind) >= MOST_OF_A_KIND:
            del own[kind.pop()]
        if (signature := getattr(event, "signature", None)) != signatures.UNKNOWN:
            seen.signature = signature
        own[event] = seen
        kind.append(event)
        return int(not full)

    def events(self) -> list[tuple[e.Event, Occurrence]]:
        return [item for own in self._events.values() for item in own.items()]

    def of(self, wanted: type[E]) -> dict[E, Occurrence]:
        """In the order in which they were added."""
        return self._events.get(wanted, {})  # type: ignore[return-value]

    def noted(self, *ids: str) -> list[Occurrence]:
        """Return the lines that have one of these signatures, or a special case of one."""
        notes = [seen for note, seen in self.of(e.Noted).items() if note.signature in ids or note.kind in ids]
        return in_log_order([*notes, *self.warned(*ids)])

    def warned(self, *ids: str) -> list[Occurrence]:
        """Return those of `noted` that are NCCL's warnings."""
        return [seen for warning, seen in self.of(e.Warned).items() if warning.signature in ids or warning.kind in ids]

    @property
    def signed_lines(self) -> list[tuple[signatures.Signature, Occurrence]]:
        """The lines that have a signature, in the order of the log."""
        lines = in_log_order([*self.of(e.Warned).values(), *self.of(e.Noted).values()])
        return [(signatures.by_id()[seen.signature], seen) for seen in lines if seen.signature]

    @property
    def last(self) -> int:
        return max((seen.last for _, seen in self.events()), default=0)

    @property
    def version(self) -> str | None:
        """NCCL's own word counts before that of an engine."""
        loaded = [one for one in self.of(e.Version) if one.origin != "headers"]
        return min(loaded, key=lambda one: one.origin != "banner").number if loaded else None

    @property
    def network(self) -> str | None:
        """Before NCCL 2.6 only the channels name it."""
        names = [one.name for one in self.of(e.Network)] or [one.network for one in self.of(e.Channel)]
        return names[-1] if names else None

    @property
    def devices(self) -> dict[int, str]:
        return {number: name for one in self.of(e.Devices) for number, name in one.names}

    @property
    def fused(self) -> dict[int, str]:
        return {one.number: one.name for one in self.of(e.Fused)}

    @property
    def bootstrap(self) -> tuple[str, str] | None:
        """Interface and address."""
        return next(((one.interface, one.address) for one in self.of(e.Bootstrap)), None)

    @property
    def overrides(self) -> set[tuple[int, int]]:
        return {(one.old, one.new) for one in self.of(e.Override)}

    @property
    def connected(self) -> set[str]:
        """Algorithms."""
        return {one.algorithm for one in self.of(e.Connected)}

    @property
    def settings(self) -> dict[str, str]:
        """NCCL logs a setting when it first reads it, and never one that it does not know."""
        return {one.name: one.value for one in self.of(e.Setting)}

    @property
    def queue_pair_failures(self) -> list[e.QueuePairFailure]:
        """Retried ones too."""
        return list(self.of(e.QueuePairFailure))

    @property
    def faults(self) -> dict[Fault, str]:
        """The first line of each kind."""
        return {kind: lines[0].text for kind in FAULTS if (lines := self.warned(kind))}

    @property
    def warnings(self) -> list[str]:
        """The texts of NCCL's warnings, and of the trace that stands in for one that was lost."""
        return [seen.text for seen in in_log_order([*self.of(e.Warned).values(), *self.noted("proxy-trace")])]

    def device_name(self, number: int) -> str:
        return self.fused.get(number) or self.devices.get(number) or f"device {number}"


def read(lines: Iterable[str]) -> RankLog:
    """For lines that are known to come from one process."""
    log = RankLog()
    for number, line in enumerate(lines, 1):
        for message in messages(SourceLine("", number, line)):
            text = message.text[:LONGEST_MESSAGE]
            for event in events_of(message.level, text, message.whole):
                log.add(event, Occurrence("", number, text, number, number))
    return log


def fault_of(line: str) -> Fault | None:
    return next(iter(read([line]).faults), None) if "NCCL WARN" in line else None
