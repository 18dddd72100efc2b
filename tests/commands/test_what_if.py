"""A saved run that failed, asked about again. The runs are constructed."""

import json

import pytest

from inspector.facts import store
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from inspector.facts.snapshot import Unreached
from tests.support import facts
from tests.support.command import found, in_process

SWITCH = {"env": {"NCCL_SOCKET_IFNAME": "enP7s7"}}


def saved(folder, scenario, overlay, result="wrong-result", log=()):
    """The last rank's all-reduce has that result, and every other step passes."""
    snapshot = facts.snapshot(scenario, overlay)
    ranks = [RankRun(rank, host.name, 0, dict.fromkeys(STEPS, "ok")) for rank, host in enumerate(snapshot.hosts)]
    ranks[-1].steps["all_reduce"], ranks[-1].log = result, list(log)
    store.save(Run(snapshot, LiveRun(ranks)), folder / "run.json")
    return folder / "run.json"


def report(*arguments):
    return json.loads(in_process(arguments[0], "--json", *arguments[1:]).stdout)


def verdict(*arguments):
    return {0: "ready", 1: "not-ready", 3: "unknown"}[in_process(*arguments).exit_code]


@pytest.mark.parametrize("arguments", [["env"], ["cluster", "--env", "NCCL_SOCKET_IFNAME=enP7s7"]])
def test_the_same_settings_keep_the_failure(tmp_path, arguments):
    asked = report(*arguments, saved(tmp_path, "switch4", SWITCH))
    assert (asked["verdict"], found(asked)) == ("not-ready", {"wrong-result": ["host-3"]})
    assert not asked["environment"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["env", "--engine", "vllm"],
        ["cluster", "--env", "NCCL_IB_TC=106"],
        ["cluster", "--exclude", "host-0"],
        ["cluster", "--no-run"],
        ["plan", "--engine", "vllm", "--tp", "4"],
    ],
)
def test_other_conditions_leave_a_failure_that_the_facts_do_not_explain_unknown(tmp_path, arguments):
    command, *options = arguments
    result = in_process(command, saved(tmp_path, "switch4", SWITCH), *options)
    assert result.exit_code == 3
    assert "host-3: the saved live run failed with wrong-result" in " ".join(result.output.split())
    assert verdict(command, saved(tmp_path, "switch4", SWITCH, "ok"), *options) == "ready"


def test_the_failure_outlasts_saving_the_what_if(tmp_path):
    report("cluster", saved(tmp_path, "switch4", SWITCH), "--env", "NCCL_IB_TC=106", "--save", tmp_path / "again.json")
    assert [verdict(command, tmp_path / "again.json") for command in ("cluster", "env")] == ["unknown"] * 2


def test_excluding_the_host_at_fault_ends_it(tmp_path):
    assert report("cluster", saved(tmp_path, "switch4", SWITCH), "--exclude", "host-3")["verdict"] == "ready"


def test_a_failure_that_the_block_mends_is_ready(tmp_path):
    warning = "h:1:2 [0] ibvwrap.cc:9 NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out"
    path = saved(tmp_path, "ring3", {}, "failed", [warning])
    assert [verdict(command, path) for command in ("cluster", "env")] == ["not-ready", "ready"]


NO_MEMORY = "h:1:2 [0] ibvwrap.cc:9 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"
WHAT_IFS = [["cluster", "--no-run"], ["cluster", "--env", "NCCL_IB_TC=106"], ["plan", "--engine", "vllm", "--tp", "4"]]


def changed(path, change):
    run = store.load(path)
    change(run)
    store.save(run, path)
    return path


def with_low_memlock(path, number):
    return changed(path, lambda run: setattr(run.snapshot.hosts[number].known, "locked_memory", 512 << 20))


def verdicts(path):
    return {verdict(command, path, *options) for command, *options in WHAT_IFS}


def test_a_warning_that_came_true_stays_a_failure(tmp_path):
    path = with_low_memlock(saved(tmp_path, "switch4", SWITCH, "failed", [NO_MEMORY]), 3)
    assert verdicts(path) == {"unknown"}


def test_a_warning_on_another_host_does_not_take_the_blame(tmp_path):
    path = with_low_memlock(saved(tmp_path, "switch4", SWITCH, "failed", [NO_MEMORY]), 0)
    assert found(report("cluster", path)) == {"memory-registration": ["host-3"]}
    assert verdict("cluster", path, "--exclude", "host-0") == "unknown"


def test_a_fallback_on_tcp_is_a_failure_although_every_step_passed(tmp_path):
    def over_sockets(run):
        for rank in run.live.ranks:
            rank.log = ["h:1:2 [0] NCCL INFO Using network Socket"]

    path = changed(saved(tmp_path, "switch4", SWITCH, "ok"), over_sockets)
    assert (verdict("env", path), verdicts(path)) == ("not-ready", {"unknown"})


def test_a_host_that_was_lost_is_not_forgotten(tmp_path):
    lost = {"host-3": Unreached("its connection closed", "Look at it.")}
    path = changed(saved(tmp_path, "switch4", SWITCH, "timeout"), lambda run: run.live.lost.update(lost))
    assert (verdicts(path), verdict("cluster", path, "--exclude", "host-3")) == ({"unknown"}, "ready")


@pytest.mark.parametrize(
    "warning",
    [
        "Call to ibv_modify_qp failed with 110 Connection timed out",
        "socketStartConnect: Connect to 192.0.2.2<4000> failed : No route to host",
        "NET/IB: Got completion from peer 192.0.2.1<4000> with status=12 opcode=0 len=0 vendor err 129 (Recv)",
    ],
)
def test_excluding_the_host_that_only_noticed_ends_nothing(tmp_path, warning):
    path = saved(tmp_path, "switch4", SWITCH, "failed", [f"h:1:2 [0] net.cc:9 NCCL WARN {warning}"])
    assert verdict("cluster", path, "--exclude", "host-3") == "unknown"


@pytest.mark.parametrize(
    ("warning", "codes"),
    [
        ("Cuda failure 2 'out of memory'", {"subnet-routing-off", "step-failed"}),
        ("The doorbell page is gone", {"subnet-routing-off"}),
    ],
)
def test_the_block_does_not_vouch_for_a_failure_that_it_does_not_mend(tmp_path, warning, codes):
    path = saved(tmp_path, "ring3", {}, "failed", [f"h:1:2 [0] alloc.h:9 NCCL WARN {warning}"])
    assert (set(found(report("cluster", path))), verdict("env", path)) == (codes, "unknown")


@pytest.mark.parametrize(
    ("init", "version", "expected"),
    [("failed", "2.30.7", "unknown"), ("ok", "2.19.3", "unknown"), ("ok", "2.30.7", "ready")],
)
def test_verify_keeps_a_failure_of_init_or_of_the_library(tmp_path, init, version, expected):
    def only_init(run):
        for rank in run.live.ranks:
            rank.steps, rank.log = {"init": init}, [f"h:1:2 [0] NCCL INFO NCCL version {version}+cuda13.0"]

    path = changed(saved(tmp_path, "switch4", SWITCH), only_init)
    assert verdict("verify", path, "--env", "NCCL_IB_TC=106") == expected


def test_a_run_that_lacks_a_host_is_not_ready(tmp_path):
    path = changed(saved(tmp_path, "switch4", SWITCH, "ok"), lambda run: run.live.ranks.pop())
    assert verdict("cluster", path) == "unknown"
