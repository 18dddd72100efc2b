"""NCCL's messages as events. The formats are those of NCCL 2.4 to 2.32."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from inspector.logs import events as e
from inspector.logs.warnings import gid_address, kind_of

# Every line that can give an event. The two kinds that fill most logs capture what tells them from a repeat.
WANTED = re.compile(
    rb"NCCL (?:INFO (?:Channel \d+(/\d)? : (\d+)\S* -> (\d+)\S* \[\w+\] via NET/[\w ]+/(\d+)"
    rb"|Ring \d+ : \d+\S* -> \d+\S* \["
    rb"|NCCL[ _]|Using n|Bootstrap ?:|Connected [abN]|comm 0x|ncclComm|\[Rank |Call to |Failed to open libib"
    rb"|NET/Plugin: (?:Loaded n|Failed to find ncclNetPlugin s)|External network plugin"
    rb"|NET/IB ?: (?:Using|No dev|Made virtual device \S+ name=\S+\+|(Subnet-aware[ -~]{0,60})"
    rb"|(?:\w+: )?(?:NCCL \w+ \d+ Ib)?Dev (\d+) Port \d+ qp)|(?:ncclOsS|s)ocket\w+: connect "
    rb"|(?:/\S+/|)(?:proxy|group|bootstrap)\.cc:\d+ (?:\S+ )?-> )"
    rb"|WARN|ATTN|DIAG|version|[eE]rror|failure|work: |runtime|communicator was)"
)
N = r"(\d{1,9})"
DEVICE = re.compile(rf"\[{N}\] ?([^\s:={{]+):\d+\S*/(RoCE|IB)")
OUT_OF_BAND = re.compile(r"; OOB ([^\s:]+):([^\s<]+|<\w+>)<")
CHANNEL_DEVICE = re.compile(rf"Channel .* via NET/[\w ]+/{N}([/(])")
MEMBER = rf"(?:\[Rank \d+\] )?(?:ncclComm\w+ )?comm \S+ rank {N} n[rR]anks {N} (?:cudaDev {N}|nNodes {N}) "
STAGE = re.compile(r"(?:commId (\S+) )?- (Init START|Init COMPLETE|Destroy COMPLETE|Abort COMPLETE)")
STAGES: dict[str, e.Stage] = {
    "Init START": "started", "Init COMPLETE": "complete", "Destroy COMPLETE": "destroyed", "Abort COMPLETE": "aborted",
}  # fmt: skip
QUEUE_PAIR = re.compile(
    r"ibv_modify_qp failed with (?:error )?(?:(?P<errno>\d{1,3}) )?(?P<text>[^,]*)"
    r"(?:, on dev (?P<device>[^\s:]+).*local GID index (?P<index>-?\d{1,4}), local GID (?P<local>[^\s,]+), "
    r"remote GID (?P<remote>[^\s,]+))?"
)
ALGORITHMS = {"all rings": "ring", "all trees": "tree", "binomial trees": "pat", "NVLS tree": "nvls"}
ERRNO_TEXTS = {"timed out": 110, "unreachable": 101, "No data": 61, "Invalid argument": 22, "No such device": 19}
DIAGNOSTICS: tuple[tuple[e.Note, re.Pattern[str]], ...] = (
    ("slow-rank", re.compile(r"net bw: .*rank \d+ .*off median")),
    # Each rank has its own log file, and may have its own devices and interface.
    ("differing-setting", re.compile(r"environment: mismatch .* for (NCCL_(?!DEBUG|IB_HCA|IB_GID|SOCKET_IF)\w+)")),
    ("failed-diagnostic", re.compile(r"p2p: only|^\[(WARN|ERROR|FAIL)|^(?!.*environment).*: mismatch")),
)

Rule = Callable[[re.Match[str]], e.Event | None]


def devices(found: re.Match[str]) -> e.Event:
    ports = DEVICE.findall(found[0])
    names = tuple((int(number), name) for number, name, _ in ports)
    return e.Devices(names, frozenset(layer for *_, layer in ports)) if ports else e.Noted("no-device")


def member(found: re.Match[str]) -> e.Event | None:
    rank, size, device, nodes = (int(number) if number else None for number in found.groups())
    if rank is None or size is None or rank >= size:
        return None
    if stage := STAGE.search(found.string, found.end()):
        return e.Member(STAGES[stage[2]], rank, size, device, stage[1])
    return e.Member("placed", rank, size, device, nodes=nodes)


def channel(found: re.Match[str]) -> e.Event:
    index, sender, receiver, direction, network = found.groups()
    own, peer = (sender, receiver) if direction == "send" else (receiver, sender)
    return e.Channel(int(own), int(peer), network, index == "1")


def local_gid(found: re.Match[str]) -> e.Event:
    """The two halves of the GID are printed as little-endian numbers, and the MTU as enum ibv_mtu."""
    raw = b"".join(int(half, 16).to_bytes(8, "little") for half in (found[3], found[4]))
    return e.LocalGid(int(found[1]), gid_address(int.from_bytes(raw, "big")), 128 << int(found[2]))


# A pattern that ends in `$` takes the rest of the line, so it does not match a message that was cut short.
PATTERNS: tuple[tuple[str, Rule], ...] = (
    (rf"(?:Channel|Ring) \d+(?:/(\d))? : {N}\S* -> {N}\S* \[(send|receive)\] via NET/([\w ]+)/\d", channel),
    (MEMBER, member),
    (r"(NCCL_\w+) set by environment to (-?\d+)\.", lambda m: e.Setting(m[1], m[2], True)),
    (r"(NCCL_\w+) set (?:by environment )?to (\S+)$", lambda m: e.Setting(m[1], m[2], False)),
    (r"NCCL version (\d\.\d\d?\.\d\d?)[\w.-]{0,16}\+(?:cuda|hip)", lambda m: e.Version(m[1])),
    (r"NCCL version (\d\.\d\d?\.\d\d?)(?:[ +-].*)?$", lambda m: e.Version(m[1], sure=False)),
    (r"Using network (\w[\w .+-]{0,39})$", lambda m: e.Network(m[1])),
    (r"Connected (all rings|all trees|binomial trees|NVLS tree)", lambda m: e.Connected(ALGORITHMS[m[1]])),
    (r"Bootstrap ?: Using (?:\[0\])?([^\s:]+):([^\s<]+|<\w+>)<", lambda m: e.Bootstrap(m[1], m[2])),
    (r"NET/IB : Using.*(?:; OOB|/RoCE$|/IB$|\[RO\]$)", devices),
    (r"NET/IB ?: (?:No device found|Unable to open device)", lambda _: e.Noted("no-device")),
    (rf"NET/IB ?: Made virtual device \[{N}\] name=(\S+\+\S+) ", lambda m: e.Fused(int(m[1]), m[2])),
    (rf"NET/IB.*overriding dev {N} with dev {N}(?: |$)", lambda m: e.Override(int(m[1]), int(m[2]))),
    (
        rf"NET/IB.*Dev {N} Port \d+ qp\w+ \d+ mtu (\d) .*GID \d+ \(([\dA-F]{{1,16}})/([\dA-F]{{1,16}})\)",
        local_gid,
    ),
    # The trace that follows a failed transfer, which stands in for a warning that was lost.
    (r"\S*proxy\.cc:.* -> \d \[Pro\w+ Thread\]", lambda m: e.Warned("trace", m[0])),
    (r"\S*group\.cc:.* -> [1-6] \[Async thread\]", lambda _: e.Noted("failed-call")),
    (r"\S*bootstrap\.cc:.* -> 2\b", lambda _: e.Noted("failed-bootstrap")),
    (r"NET/Plugin: Loaded net plugin .{1,80} \(v(\d\d?)\)", lambda m: e.Plugin(int(m[1]))),
    (r"External network plugin .* is unsupported|NET/Plugin: Failed to find ncclNetPlugin s", lambda _: e.Plugin(None)),
    (r"Failed to open libibverbs", lambda _: e.Noted("no-verbs")),
    (
        r"(?:Call to|\w+:) connect .*returned (No route to host|Connection timed out|Network is unreachable"
        r"|Connection refused), retrying",
        lambda m: e.Noted("connect-retry", m[1]),
    ),
)
RULES = [(re.compile(pattern), rule) for pattern, rule in PATTERNS]


def queue_pair_failure(match: re.Match[str], line: str, whole: bool) -> e.QueuePairFailure:
    by_text = next((number for text, number in ERRNO_TEXTS.items() if text in match["text"]), None)
    errno, index = int(match["errno"]) if match["errno"] else by_text, match["index"]
    local, remote = match["local"], match["remote"] if whole or match.end() < len(line) else None
    return e.QueuePairFailure(
        errno,
        match["device"],
        int(index) if index else None,
        gid_address(local),
        gid_address(remote),
        line,
        empty="::" in (local, remote),
    )


def parse(level: str, text: str, whole: bool) -> Iterator[e.Event]:
    if level == "DIAG":
        yield from (e.Noted(note, text) for note, pattern in DIAGNOSTICS if pattern.search(text))
        return
    if level == "WARN":
        yield e.Warned(kind_of(text), text)
    if found := QUEUE_PAIR.search(text):
        yield queue_pair_failure(found, text, whole)
        return
    subject = text if whole else f"{text}\0"
    for pattern, rule in RULES:
        if (found := pattern.match(subject)) and (whole or "\0" not in found[0]):
            yield from filter(None, [rule(found)])
            break
    if found := OUT_OF_BAND.search(text):
        yield e.Bootstrap(found[1], found[2])
    elif found := CHANNEL_DEVICE.match(text):
        yield e.Used(int(found[1]), found[2] == "(")


@lru_cache(maxsize=4096)
def events_of(level: str, text: str, whole: bool = True) -> tuple[e.Event, ...]:
    """Cached because ranks repeat each other, which also lets them share the events' memory."""
    return tuple(parse(level, text, whole))
