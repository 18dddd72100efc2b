"""When the live run and the prediction differ. The logs here are constructed."""

from inspector.checks.context import Context
from inspector.report.build import build
from inspector.snapshot.run import STEPS, LiveRun, RankRun, Run
from tests import facts


def after_a_passing_run(source, overlay=None, lines=("Using network IB",), **steps):
    snapshot, log = facts.snapshot(source, overlay or {}), [f"a:1:1 [0] NCCL INFO {line}" for line in lines]
    results = dict.fromkeys(STEPS, "ok") | steps
    ranks = [RankRun(rank, host.name, 0, results, {}, log) for rank, host in enumerate(snapshot.hosts)]
    return build(Context(Run(snapshot, LiveRun(ranks))))


def test_a_run_that_passes_wins_and_the_difference_is_stated():
    report = after_a_passing_run("ring3", lines=("Using network IB", "Connected all trees"))
    assert (report.verdict, facts.codes(report, "warning")) == ("ready", ["subnet-routing-off"])
    assert report.operations["all_reduce"] == "fails" and report.differences


def test_a_run_that_never_chose_the_failing_algorithm_refutes_nothing():
    report = after_a_passing_run("ring4-sar", all_to_all="skipped")
    assert (report.verdict, facts.codes(report), report.differences) == ("not-ready", ["no-cable"], [])


def test_a_run_settles_what_the_model_could_not():
    overlay = {"env": {"NCCL_GRAPH_FILE": "/graph.xml"}}
    assert (facts.report("pair", overlay).verdict, after_a_passing_run("pair", overlay).verdict) == ("unknown", "ready")


def test_an_unexpected_fallback_on_tcp_is_not_ready():
    report = after_a_passing_run("pair", lines=("Using network Socket",))
    assert (facts.codes(report), bool(report.differences)) == (["socket-fallback"], True)


def test_a_step_that_was_skipped_is_not_ready():
    assert after_a_passing_run("pair", broadcast="skipped").verdict == "unknown"
