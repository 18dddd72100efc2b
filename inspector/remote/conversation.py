"""What one agent may say: only what it was asked for, in the right shape, and within the limits."""

import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from inspector.agent import wire
from inspector.agent.wire import Message
from inspector.remote import replies
from inspector.remote.stream import Unreachable

NOISE_BYTES = 4 << 20
SILENCE_IT = (
    "Stop whatever writes to the login's output on HOST, such as a background job of a shell start-up file. "
    "`ssh HOST true` must end, and print little."
)


class Result(msgspec.Struct):
    rank: int
    step: str
    result: Literal["ok", "wrong-result", "failed", "unavailable"]
    value: Any = None
    detail: str = ""
    library: str | msgspec.UnsetType | None = msgspec.UNSET


@dataclass
class Rank:
    steps: deque[Message] = field(default_factory=lambda: deque([{"step": "start"}]))  # those that it owes
    member: bool = True
    log_bytes: int = 0
    ended: bool = False


def too_much(what: str, limit: int) -> Unreachable:
    return Unreachable(f"it sent {what} of more than {limit >> 20} MiB", SILENCE_IT)


def shaped(value: object, kind: Any) -> Any:
    return msgspec.to_builtins(msgspec.convert(value, kind))


def parse(text: bytes | bytearray) -> Message:
    try:
        return msgspec.json.decode(text, type=Message)
    except msgspec.DecodeError:  # a name that is not UTF-8 arrives as lone surrogates, which no report could hold
        cleaned = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return msgspec.json.decode(cleaned, type=Message)


class Conversation:
    """One thread may note requests while another takes in output."""

    def __init__(self) -> None:
        self.started, self.noise = False, b""  # the end of what was not a message
        self._pending, self._noise_bytes = bytearray(), 0
        self._owed: defaultdict[str, deque[Any]] = defaultdict(deque)
        self._ranks: dict[int, Rank] = {}
        self._lock = threading.Lock()

    def asked(self, request: Message) -> None:
        do = request["do"]
        with self._lock:
            # While a container starts, both of its host's agents may answer a ping.
            self._owed[do] += [replies.of_request(request)] * (2 if do == "ping" else 1)
            if do == "start_rank":
                self._ranks[request["rank"]] = Rank()
            for rank in self._ranks.values() if do == "tell_ranks" else ():
                rank.steps.append(request["message"])

    def take(self, data: bytes) -> list[Message]:
        """The messages that `data` completes. Raises Unreachable."""
        self._pending += data
        if len(self._pending) > wire.MESSAGE_BYTES:
            raise too_much("a reply", wire.MESSAGE_BYTES)
        if b"\n" not in data:
            return []
        lines, _, self._pending = self._pending.rpartition(b"\n")
        messages = []
        for line in lines.split(b"\n") if wire.MARKER in lines else [lines]:
            noise, found, text = line.partition(wire.MARKER)
            if found:
                messages.append(self._checked(text))
            else:
                self.noise = (self.noise + noise[-wire.TAIL_BYTES :] + b"\n")[-wire.TAIL_BYTES :]
            self._noise_bytes += len(noise) + (not found)
        if self._noise_bytes > NOISE_BYTES:
            raise too_much("stray output", NOISE_BYTES)
        return messages

    def _checked(self, text: bytearray) -> Message:
        try:
            message = parse(text)
            with self._lock:
                if not self.started:
                    self.started = True
                    return {"hello": shaped(message["hello"], int)}
                return self._reply(message) if "reply" in message else self._of_rank(message)
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            detail = str(error)
        except (LookupError, TypeError):
            detail = "a message that nothing had asked for"
        raise Unreachable("its reply was garbled", SILENCE_IT, detail[:200])

    def _reply(self, message: Message) -> Message:
        name = message["reply"]
        kind = self._owed[name].popleft()
        if "error" in message:
            return {"reply": name, "error": shaped(message["error"], str)}
        return {"reply": name, "value": message["value"] if kind is Any else shaped(message["value"], kind)}

    def _of_rank(self, message: Message) -> Message:
        number = shaped(message["rank"], int)
        rank = self._ranks[number]
        if "log" in message:
            lines = shaped(message["log"], list[str])
            rank.log_bytes += sum(len(line) + wire.LINE_COST for line in lines or [""])
            if rank.log_bytes > wire.LOG_BYTES:
                raise too_much("a rank's log", wire.LOG_BYTES)
            return {"rank": number, "log": lines}
        if "ended" in message and not rank.ended:
            rank.ended = True
            return {"rank": number, "ended": shaped(message["ended"], str)}
        result, step = msgspec.convert(message, Result), rank.steps.popleft()
        if result.step != step["step"] or (result.result == "wrong-result" and "sizes" not in step):
            raise ValueError(f"rank {number} did not answer the step {step['step']}")
        rank.member = number in step["members"] if "members" in step else rank.member
        if result.result == "ok":
            result.value = shaped(result.value, replies.of_step(step, number, rank.member))
        return dict(msgspec.to_builtins(result))
