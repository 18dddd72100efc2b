"""Prefixes and interleaving change nothing. Tearing may cost knowledge, and never invents any."""

import random

import pytest

from inspector.analysis.logs import sources
from inspector.analysis.logs.scan import scan
from inspector.report.logs import build
from tests.analysis.logs import test_causes as causes
from tests.support.constructed_logs import ROUTING, Process, healthy, lines_of, report, ring
from tests.support.facts import codes

SEEDS = range(40)
PREFIXES = [
    "",
    "[default{n}]:",
    "[rank{n}]: ",
    "[1,{n}]<stdout>:",
    "{n:3}: ",
    "(RayWorkerWrapper pid=50{n}, ip=192.0.2.{n}) ",
    "(Worker_TP{n} pid=50{n}) INFO 02-03 04:05:06 [x.py:7] ",
    "worker-{n}-1  | ",
    "[pod/job-{n}/main] 2031-02-03T04:05:06.123456789Z ",
    "2031-02-03T04:05:06.1+00:00 stdout F ",
    "Feb 03 04:05:06 login-{n} python3[77]: ",
    "192.0.2.{n}: ",
]


def jobs():
    """Containers give every host the same pid, and some hosts' names end with others'."""
    alike = [Process(at, 4, host, 7).init().connect() for at, host in enumerate(["n1", "gpu-n1", "n11", "n2"])]
    timeout, fallen = ring(4, **ROUTING), healthy(4)
    for rank in (0, 2):
        timeout[rank].channel(2 - rank).refuse(f"10.{rank}.0.{rank + 1}", f"10.{2 - rank}.0.{3 - rank}")
    fallen[1].warn("NET/IB: Got completion from peer 192.0.2.1<4000> with status=12 opcode=0 len=0 vendor err 129")
    fallen[1].info("transport/net.cc:1302 -> 6", "proxy.cc:878 -> 6 [Progress Thread]")
    return {
        "healthy": healthy(4),
        "alike": alike,
        "one-host": [Process(at, 4, "solo").init(network="Socket", ports=(), nodes=1).connect() for at in range(4)],
        "no-cable": timeout,
        "completion": fallen,
        "versions": [Process(at, 3, version="2.28.9" if at else "2.30.7").start() for at in range(3)],
    }


JOBS = jobs()


def interleaved(streams, chance):
    streams, merged = [list(reversed(stream)) for stream in streams], []
    while streams := [stream for stream in streams if stream]:
        merged.append(chance.choice(streams).pop())
    return merged


def torn(process, chance):
    """Buffers are flushed where they fill, and other ranks write in between."""
    text = "".join(f"{line}\n" for line in process.lines)
    cuts = sorted(chance.sample(range(len(text)), chance.randint(1, 5)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def conclusions(result):
    rows = [
        (rank.rank, rank.host, rank.nccl_version, rank.network, rank.devices, rank.reached) for rank in result.ranks
    ]
    return (
        result.verdict,
        [(finding.code, finding.hosts, finding.ranks) for finding in result.findings],
        result.communicators,
        rows,
    )


@pytest.mark.parametrize("name", JOBS)
def test_prefixes_and_interleaving(name):
    expected = conclusions(report(*JOBS[name]))
    for seed, prefix in enumerate(PREFIXES * 2):
        streams = [[prefix.format(n=one.rank) + line for line in one.lines] for one in JOBS[name]]
        assert conclusions(report(*interleaved(streams, random.Random(seed)))) == expected, prefix


@pytest.mark.parametrize("name", JOBS)
def test_tearing(name):
    whole = report(*JOBS[name])
    for seed in SEEDS:
        chance = random.Random(seed)
        result = report(*"".join(interleaved([torn(one, chance) for one in JOBS[name]], chance)).split("\n"))
        assert set(result.hosts) == set(whole.hosts), seed
        assert set(result.nccl_versions) <= set(whole.nccl_versions), seed
        assert set(result.networks) <= set(whole.networks), seed
        assert result.verdict in (whole.verdict, "unknown"), seed
        assert set(codes(result)) <= {*codes(whole), *(["queue-pair-timeout"] if name == "no-cable" else [])}, seed


def test_stumps_do_not_become_hosts():
    line = "{}:500:540 [0] NCCL INFO Channel 01 : 0[0] -> 1[1] via P2P/IPC"
    stumps = [line.format(name) for name in ("st-0", "   float  sum  0host-0", "rehost-0", "hosost-0")]
    assert report(*healthy(), *stumps).hosts == ["host-0", "host-1"]


def test_sifting_on_bytes_loses_nothing(tmp_path, monkeypatch):
    extras = [
        Process().info("NET/IB : Made virtual device [2] name=mlx5_0+mlx5_1 speed=1", "Failed to open libibverbs.so"),
        Process().info("NET/IB: Subnet-aware routing: overriding dev 2 with dev 0", "proxy.cc:1 -> 6 [Proxy Thread]"),
        Process().info("Ring 00 : 0 -> 1 [send] via NET/IB/0", "Call to connect returned No route to host, retrying"),
        Process().info("NET/IB: ncclIbConnectImpl: NCCL Dev 0 IbDev 5 Port 1 qp_num 7 mtu 3 GID 3 (0/100000AFFFF0000)"),
        Process().info("NET/IB: Dev 6 Port 1 qpn 7 mtu 3 GID 0 (80FE/1)", "NET/IB : No device found."),
        *causes.PASSED, *causes.listing(0, 1), causes.RAISED, causes.TIMEOUT.format(2), causes.COMPLETION.format(12),
        "Last error:", "Cuda failure 'out of memory'", "sglang is using nccl==2.28.3", "Init torch distributed ends.",
        "# Avg bus bandwidth : 1", "Application startup complete.", "Gloo connectFullMesh failed", "# rank 3",
        "rank 3 startup: NCCL init done in 4 ms", "Using the loopback address as fallback",
    ]  # fmt: skip
    path = tmp_path / "job.log"
    path.write_text("\n".join(lines_of([*JOBS["no-cable"], *extras])))

    def everything():
        job = scan([path])
        events = [
            (process.host, event, seen.number) for process in job.processes for event, seen in process.log.all_events()
        ]
        return events, build(job)

    whole = everything()
    monkeypatch.setattr(sources, "READ_WHOLE", 0)
    assert everything() == whole
    monkeypatch.setattr(sources, "BLOCK", 300)
    assert everything() == whole


def test_the_end_of_another_ranks_line_gives_no_bootstrap_address():
    spliced = Process().info("Using network IB", "Connected all ri[RO]; OOB eth9:192.0.2.4<0>")
    assert [rank.bootstrap for rank in report(spliced).ranks] == [None]


def test_a_word_processors_dash_changes_nothing():
    lines = Process().init().lines
    assert report(*(line.replace(" - ", " \N{EN DASH} ") for line in lines)).ranks == report(*lines).ranks
