"""A saved run that failed, asked about again. The runs are constructed."""

import json

import pytest

from inspector.facts import store
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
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
