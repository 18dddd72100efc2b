"""Predictions from the graph that the real NCCL logs, beside the queue pairs that it then connects."""

from functools import cache

import pytest

from inspector.analysis.logs.graph import graph_of, graphs_in
from inspector.checks.context import Context
from inspector.facts.run import LiveRun, RankRun, Run
from inspector.model.nccl.prediction import Setup
from tests.accuracy.records import letters
from tests.lab import clusters, load, truth
from tests.support import facts

pytestmark = pytest.mark.lab
HEALTHY_RAILS = 1000
# Seeds of tests/lab/clusters.py, each for a rule that it needs.
SEEDS = {
    "two NICs for two GPUs, beside storage": HEALTHY_RAILS,
    "a silent port that only NVLS and sends meet": 1010,
    "a ring that leaves a rail unused": 1091,
    "three GPUs, whose sends miss the silent port": 1097,
    "a down port and few channels": 1050,
    "GPUs that NCCL takes for separate nodes": 1261,
    "a topology file missing on one host": 1214,
    "a plugin that declines": 1020,
}


@cache
def observed(seed):
    return truth.observe(clusters.generate(seed))


def after_init(scenario, logs):
    scenario = load(scenario)
    snapshot = facts.snapshot(scenario, traced=True)
    seats = enumerate(zip(scenario.seats, logs, strict=True))
    live = LiveRun([RankRun(rank, host.name, gpu, {}, {}, log) for rank, ((host, gpu), log) in seats])
    found = graphs_in(snapshot, live)
    for host in snapshot.hosts:
        host.graphs = [found[host.name]] if host.name in found else []
    return Context(Run(snapshot))


def predicted_pairs(prediction, only_sure):
    return {
        frozenset((pair.sender.gid.address, pair.receiver.gid.address))
        for use in prediction.all_uses()
        for connection in use.hop.connections
        for pair in connection.queue_pairs
        if pair.sender != pair.receiver and (not only_sure or (use.certain and connection.expected))
    }


def compare(seed):
    real = observed(seed)
    prediction = after_init(clusters.generate(seed), real["init_logs"]).prediction
    assert letters(prediction.operations) == letters(real["operations"])
    if prediction.plan and letters(real["operations"]) == "cccccc":
        paths = (path for rank in real["ranks"] for path in rank["paths"])
        made = {frozenset(path[end].removeprefix("::ffff:") for end in ("local", "remote")) for path in paths}
        assert predicted_pairs(prediction, only_sure=True) <= made <= predicted_pairs(prediction, only_sure=False)
    return prediction


@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_outcomes_and_queue_pairs_are_those_of_the_real_nccl(seed):
    assert compare(seed).plan


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1100, 1200))
def test_a_hundred_more(seed):
    compare(seed)


def test_a_protocol_that_is_turned_off_does_not_count_although_its_estimate_is_logged():
    scenario = {"extends": "ring4-sar", "nccl": "2.32.7", "env": {"NCCL_PROTO": "Simple"}}
    real = truth.observe(scenario)
    assert letters(after_init(scenario, real["init_logs"]).prediction.operations) == "fffccf"
    assert letters(real["operations"]) == "fffccf"


@pytest.mark.parametrize(
    ("edits", "is_reused"),
    [
        ({"NCCL_IB_GID_INDEX": "1"}, True),
        ({"NCCL_ALGO": "Ring"}, True),
        ({"NCCL_MAX_NCHANNELS": "1"}, True),
        ({"NCCL_IB_HCA": "=mlx5_0"}, False),
        ({"NCCL_CROSS_NIC": "1"}, False),
        ({"NCCL_P2P_DISABLE": "1"}, False),
        ({"NCCL_OF_A_LATER_RELEASE": "1"}, False),
        ({"CUDA_VISIBLE_DEVICES": "1,0,2,3"}, False),
    ],
    ids=str,
)
def test_a_graph_serves_only_the_what_ifs_that_cannot_change_it(edits, is_reused):
    context = after_init(clusters.generate(HEALTHY_RAILS), observed(HEALTHY_RAILS)["init_logs"])
    order = context.prediction.setup.order
    assert bool(context.model.predict(Setup(order, dict.fromkeys(order, edits))).plan) == is_reused


def test_a_log_that_lacks_a_line_gives_the_same_graph_or_none():
    host = facts.snapshot(clusters.generate(HEALTHY_RAILS)).hosts[0]
    first, *others = observed(HEALTHY_RAILS)["init_logs"][: len(host.gpus)]
    whole = graph_of(host, [first, *others]).islands
    lossy = [graph_of(host, [first[:lost] + first[lost + 1 :], *others]) for lost in range(len(first))]
    assert whole and {graph.islands for graph in lossy} == {whole, ()}
