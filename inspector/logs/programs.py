"""The lines of the programs around NCCL: PyTorch, Gloo, nccl-tests, launchers, vLLM, SGLang, Megatron, TensorFold."""

import re
from collections.abc import Iterator

from inspector.logs import events as e
from inspector.logs.grammar import N, Rule

TEST_RANK = re.compile(rf"# +Rank +{N} (?:Group +\d+ )?Pid +{N} on +([\w.-]{{1,64}}) device +{N} \[\S+\] ?(.*)")
HEADING = re.compile(rf"^#+ +[rR]ank {N}:?\s*$|\brank {N} startup: entering NCCL init")
LAST_ERROR = re.compile(r"Last error:\s*(.*)")
BARE_FAULT = re.compile(r"(?:Got completion|Call to ibv_).*")
VERSION = r"(\d\.\d\d?\.\d\d?)\b"
REMOTE = re.compile(r"remote=\[(127\.|::1\])?")
# A remark, or the source of a message as a traceback quotes it.
NO_ERROR = re.compile(r"^(?!.*[Ee]rror\b).*(\b(INFO|WARNING|DEBUG)\b|\{)")
PARALLEL = re.compile(r"parallel|\b(tp|ep|dp|pp|cp|dcp|world)[_ -]size|partition|quantization|min_thread|experts|heads")
# PyTorch puts the rank before an exception only if nothing caught it.
UNCAUGHT = re.compile(r"\[rank\d+\]: [\w.]+: |OutOfMemoryError|terminated with exception: CUDA")
COMMUNICATION = re.compile(r"NCCL|nccl|[Gg]loo|c10d|torch\.distributed|ChildFailedError")
REMARK = re.compile(r"\b(INFO|WARNING|DEBUG)\b")


def coded(number: str) -> str:
    """NCCL_VERSION_CODE, whose form changed with 2.9."""
    major, rest = divmod(int(number), 10000 if int(number) >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def note(kind: e.Note) -> Rule:
    return lambda _: e.Noted(kind)


def gloo_failure(found: re.Match[str]) -> e.Event:
    remote = REMOTE.search(found.string)
    return e.Noted("gloo-failed" if not remote else "gloo-loopback" if remote[1] else "gloo-unreachable")


def queue_address(found: re.Match[str]) -> e.Event | None:
    """A job on one host has its master on loopback."""
    return e.Noted("queue-apart") if found[1] != found[2] and not found[1].startswith("127.") else None


def indivisible(found: re.Match[str]) -> e.Event | None:
    meant = PARALLEL.search(found.string) or re.search(r"AssertionError: \d+ is not divisible by \d+", found.string)
    return e.Noted("indivisible") if meant and not NO_ERROR.match(found.string) else None


def own_error(found: re.Match[str]) -> e.Event | None:
    if COMMUNICATION.search(found.string, found.start()):
        fatal = "nccl" in found.string[found.start() :].lower() and not REMARK.search(found.string, 0, found.start())
        return e.Noted("ended") if fatal else None
    return e.Noted("crash" if UNCAUGHT.search(found.string) else "program-error")


# By a text that the line must contain. Each costs a pass over the logs, so patterns share them where they can.
Table = dict[str, list[tuple[str, Rule]]]
FACTS: Table = {
    "is using nccl==": [(rf"\b(vLLM|sglang) is using nccl=={VERSION}", lambda m: e.Version(m[2], m[1]))],
    " startup: ": [
        (rf"startup: entering NCCL init \(.*NCCL {VERSION},", lambda m: e.Version(m[1], "TensorFold")),
        (rf"rank {N} startup: entering NCCL init \({N} ranks", lambda m: e.Member("started", int(m[1]), int(m[2]))),
        (rf"rank {N} startup: NCCL init done", lambda m: e.Member("complete", int(m[1]), None)),
    ],
    "nccl-library=": [
        (r"nccl-library=(\d{4,5})\b", lambda m: e.Version(coded(m[1]), "nccl-tests")),
        (r"nccl-headers=(\d{4,5}) nccl-library=", lambda m: e.Version(coded(m[1]), "headers")),
    ],
    "# ": [
        (r"# nThread ", note("test-began")),
        (r"# nThread .* minBytes (\d{1,15}) ", lambda m: e.Measured("smallest-bytes", int(m[1]))),
        (r"# nThread .* maxBytes (\d{1,15}) ", lambda m: e.Measured("largest-bytes", int(m[1]))),
        (r"# Avg bus bandwidth +: (\d{1,9}(?:\.\d+)?)", lambda m: e.Measured("bus-bandwidth", float(m[1]))),
        (r"# Out of bounds values : 0 OK", note("test-passed")),
        (r"# Out of bounds values : \d+ FAILED", note("test-wrong")),
    ],
    "Init torch distributed ": [(r"Init \D+ begin", note("engine-began")), (r"Init \D+ ends", note("engine-joined"))],
    "Init parallel ": [(r"Init parallel begin", note("engine-began")), (r"Init parallel ends", note("engine-joined"))],
    "Application startup complete": [(r"Application startup complete", note("serving"))],
    "shared memory broadcast block": [(r"No available shared memory broadcast", note("engine-waits"))],
    "Autotuning process ": [
        (r"Autotuning \w+ starts", note("engine-tunes")),
        (r"Autotuning \w+ ends", note("engine-tuned")),
    ],
    "mq_connect_ip=": [(r"master_addr=(\d+\.\d+)\.[\d.]+, mq_connect_ip=(\d+\.\d+)\.", queue_address)],
    "loopback address as fallback": [(r"Using the loopback address as fallback", note("gloo-fallback"))],
}
# A line is one failure at most: the first that matches.
# The engines' other words for a plan that they cannot run. pydantic puts "Value error, " before some.
REFUSALS: list[tuple[str, Rule]] = [
    (r"Not enough resources to allocate \d+ (?:placement groups|DP ranks)", note("few-gpus")),
    (r"No CUDA GPUs are available", note("no-gpu")),
    (
        r"`--node-rank` must be between|nnodes > 1 can only be set|` requires `--data-parallel-backend mp`"
        r"|data_parallel_size_local \(\d+\) must be <=|data-parallel replicas (?:are|combined .* are) not supported",
        note("uneven-ranks"),
    ),
    (
        r"(?:sum|len)\(partitions\)=\d+ does not match|Invalid partition string|EPLB currently only supports even"
        r"|Number of experts (?:in the model must be greater|should be a multiple)|num_experts must be non None"
        r"|For quantized MoE models, please make sure|(?:moe_intermediate_size|Dimension) \d+ must be divisible by"
        r"|num_query_groups \(\d+\) must be a multiple|number of layers [a-z ]+ must be divisible"
        r"|seq-length should be a multiple",
        note("indivisible"),
    ),
]
FAILURES: Table = {
    "atchdog ": [
        (rf"timeout: WorkNCCL\(SeqNum={N}, OpType=(\w+)", lambda m: e.Watchdog(int(m[1]), m[2])),
        (r"Watchdog caught collective|NCCL's watchdog got stuck|detected by watchdog at work", note("watchdog")),
        (r"[Ww]atchdog timeout \(self\.watchdog_timeout=(?!.*soft=True)", note("engine-timeout")),
    ],
    " timed out": [
        (r"Heartbeat monitor timed out|WorkNCCL\(.{0,200} timed out in blocking wait", note("watchdog")),
        (r"Some NCCL operations have failed or timed out", note("exception")),
    ],
    "'c10::Dist": [(r"throwing an instance of 'c10::Dist\w+Error'", note("exception"))],
    "Rendezvous": [
        (r"\.RendezvousConnectionError: ", note("no-store")),
        (r"\.RendezvousTimeoutError(?::|\s*$)", note("not-joined")),
    ],
    " dump signal ": [(r"(?:Received a|Observed flight recorder) dump signal", note("watchdog"))],
    "connectFullMesh failed": [(r"(?:Gloo )?connectFullMesh failed", gloo_failure)],
    "between collectives on ranks": [(r"Detected mismatch between collectives", note("mismatch"))],
    "larger than the number of": [(r"World size \(\d+\) is larger than the number of", note("one-host"))],
    "placement group": [
        (r"Error: (?:The number of required GPUs exceeds|Cannot provide a placement group)", note("few-gpus")),
        (r"The number of required GPUs exceeds|Waiting for creating a placement group", note("awaits-gpus")),
    ],
    " divisible by": [
        (r"world[ _]size \(\d+\) is not divisible by|divisible by (?:number of nodes|nnodes)", note("uneven-ranks")),
        (r"nnodes \(\d+\) must be divisible by", note("uneven-ranks")),
        (r"(?:is not|must be|should be) (?:evenly )?divisible by", indivisible),
    ],
    "must evenly divide": [(r"--nnodes \d+\S* must evenly divide", note("uneven-ranks"))],
    "must be a multiple of": [(r"must be a multiple of", indivisible)],
    "    assert ": [(r"assert .*(?:% [\w.]*(?:tp|ep|world)_size|tp_size % \S+) == 0", note("indivisible"))],
    "Value error, ": REFUSALS,
    "Error: ": [
        *REFUSALS,
        (r"local.rank \d+ is out of bounds for|exceeds assigned_physical_gpu|invalid device ordinal", note("no-gpu")),
        (r"input size is not aligned with the quantized weight", note("indivisible")),
        (r"undefined symbol: nccl", note("old-library")),
        (r"libnccl\.so\S*: cannot open shared object", note("no-library")),
        (r"gloo.*Unable to find (?:address|interface) for", note("gloo-interface")),
        (r"gloo.*Timed out waiting|RPC call to \w+ timed out|RayChannelTimeoutError", note("engine-timeout")),
        (r"gloo.*Connection (?:closed|reset) by peer", note("peer-gone")),
        (r"The client socket has (?:timed out|failed to connect to any)", note("no-store")),
        (r"ZMQError: Cannot assign requested address", note("queue-unbound")),
        (r"The server socket has failed to listen", note("port-taken")),
        (r"waiting for clients\. \d+/\d+ clients joined|Timed out initializing process group", note("not-joined")),
        (r"is setting up NCCL communicator and retr", note("no-root")),
        (r"\bnccl[A-Z]\w+Error:|\bDist[A-Z]\w+Error: |\bNcclError: ", note("exception")),
        (r"\bnccl[A-Z]\w+(?:\(.{0,300}\))? failed", note("exception")),
        (r"failed to pass monitoredBarrier", note("watchdog")),
    ],
    "NCCL ": [
        (r"Duplicate NCCL runtime", lambda m: e.Noted("exception", m[0])),
        (r"NCCL [eE]rror(?: in:|:| \d+:| \S+:\d+ ')|Test NCCL failure|NCCL communicator was abort", note("exception")),
        (r"NCCL failure\b", note("exception")),
        (r"Timeout at NCCL work: ", note("watchdog")),
    ],
    "unhandled ": [(r"unhandled (?:system|cuda) error", note("exception"))],
    "(exitcode: -": [
        (r"failed \(exitcode: -7\)", note("bus-error")),
        (r"failed \(exitcode: -(9|11)\)", note("killed")),
        (r"failed \(exitcode: -6\)", note("ended")),  # which is also how PyTorch's watchdog ends a rank
    ],
    "Bus error": [(r"(?:signal:? (?:7 )?\(?|error: |task \d+: |^)Bus error", note("bus-error"))],
    "Segmentation fault": [(r"Segmentation fault", note("killed"))],
    " event(s) in Step": [(r"Detected \d+ oom.kill event", note("killed"))],
    "exited on signal": [(r"process rank \d+ .{0,200}exited on signal", note("ended"))],
    "error: ": [(r"srun: error: .{0,200}: (?:Killed|Aborted)|\*\*\* .{0,200} DUE TO NODE FAILURE", note("ended"))],
    ": Test ": [(r"Test (?:CUDA failure|timeout) ", note("ended"))],
}
LAST_RESORT: Table = {"Error: ": [(r"\b[A-Z]\w*Error: ", own_error)]}


def compiled(*tables: Table) -> list[tuple[str, list[tuple[re.Pattern[str], Rule]]]]:
    return [(key, [(re.compile(one), rule) for one, rule in own]) for table in tables for key, own in table.items()]


FACT_RULES, FAILURE_RULES = compiled(FACTS), compiled(FAILURES, LAST_RESORT)
# Every line that can give an event. Two of the keys are too common to search for as they are.
WANTED: list[bytes | re.Pattern[bytes]] = [
    *(key.encode() for key in (*FACTS, *FAILURES) if key not in ("# ", "NCCL ")),
    b"Got completion",
    b"Call to ibv_",
    re.compile(rb"Last error:(?:\r?\n[^\n])?"),
    re.compile(rb"# +(?:[rR]ank |nThread|Out of b|Avg bus)"),
]


def events_of(text: str) -> Iterator[tuple[e.Event, str]]:
    """Each event with its text, less the prefixes."""
    for rules in (FACT_RULES, FAILURE_RULES):
        for pattern, rule in (one for key, own in rules if key in text for one in own):
            if (found := pattern.search(text)) and (event := rule(found)):
                if rules is FAILURE_RULES:
                    yield event, unprefixed(text, found.start())
                    return
                yield event, text[text.rfind(" ", 0, found.start()) + 1 :].strip()


def unprefixed(text: str, start: int) -> str:
    """From the name of the exception, or else from the end of the last bracket before `start`."""
    if (named := re.search(r"\b\w*Error: |Value error, ", text)) and start - 100 < named.start() <= start:
        return text[named.start() :].strip()
    bracket = text.rfind("] ", 0, start)
    return text[max(bracket + 2 if bracket >= 0 else 0, start - 100) :].strip()
