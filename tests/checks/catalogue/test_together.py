"""Where a second source of evidence changes what a hint is worth. All facts and logs are constructed."""

import pytest

from inspector.analysis.logs import scan, sources
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from tests.checks.catalogue import scenes as s
from tests.support import facts
from tests.support.constructed_logs import Process, healthy, lines_of, report
from tests.support.judging import judge_cluster, judge_logs

TIMEOUT = "[rank1]: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=ALLREDUCE)"


def pair(*changes):
    return s.built(facts.snapshot("pair"), changes)


def ran(all_reduce="ok", *log):
    steps = dict.fromkeys(STEPS, "ok") | {"all_reduce": all_reduce}
    return LiveRun([RankRun(rank, f"host-{rank}", 0, steps, log=list(log)) for rank in range(2)])


def severities(result, code):
    return [finding.severity for finding in result.findings if finding.code == code]


def test_a_low_memory_limit_is_ready_only_once_nccl_has_run():
    snapshot = pair(s.host_has(locked_memory=8 << 20))
    assert [judge_cluster(Run(snapshot, live)).verdict for live in (None, ran())] == ["unknown", "ready"]


def test_a_stalled_run_makes_suspects_of_a_plugins_notes():
    snapshot = pair(s.plugin(10), s.env(NET_GDR_LEVEL=5))
    for code in ("plugin-version", "gpudirect-forced"):
        judged = [judge_cluster(Run(snapshot, live)) for live in (ran(), ran("timeout"))]
        assert [severities(one, code) for one in judged] == [["info"], ["warning"]]
    stalled = report(*healthy(network="Libfabric", NCCL_NET_GDR_LEVEL="SYS"), TIMEOUT, snapshot=snapshot)
    assert severities(stalled, "gpudirect-forced") == ["warning"]


def test_a_live_run_that_is_refused_gpu_memory_is_told_of_acs():
    line = "h:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 192.0.2.1<4000> with status={} opcode=0"
    fixes = [judge_cluster(Run(pair(), ran("failed", line.format(status)))).findings[0].fix for status in (4, 12)]
    assert ["ACSCtl" in fix for fix in fixes] == [True, False]


def test_an_engine_that_serves_has_found_its_message_queue():
    snapshot = pair(s.env(VLLM_HOST_IP="10.0.0.1"))
    logs = [healthy(), [*healthy(), "INFO: Application startup complete."]]
    assert [severities(report(*log, snapshot=snapshot), "engine-address") for log in logs] == [["warning"], []]


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ([Process().info("NET/Plugin: Loaded net plugin OFI (v9)"), TIMEOUT], "plugin-version"),
        (["INFO master_addr=192.0.2.1, mq_connect_ip=198.51.100.1 (local)"], "engine-address"),
        (["zmq.error.ZMQError: Cannot assign requested address"], "engine-address"),
        (["INFO [Autotuner]: Autotuning process starts ..."], "slow-start"),
    ],
)
def test_hints_outlast_the_sifting_of_a_large_log(tmp_path, monkeypatch, parts, code):
    monkeypatch.setattr(sources, "READ_WHOLE", 0)
    (tmp_path / "log").write_text("\n".join(lines_of([*healthy(network="OFI"), *parts])))
    assert severities(judge_logs(scan.scan([tmp_path / "log"])), code)
