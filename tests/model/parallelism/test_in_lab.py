"""The plan's groups against the real NCCL's communicators, and the job on hosts that are really visited."""

import json
from itertools import permutations

import pytest

from tests.lab import Lab, load, truth
from tests.support.command import found, in_lab, saved
from tests.support.plans import config, plan

pytestmark = pytest.mark.lab

RING = ["host-0", "host-1", "host-2", "host-3"]
FOLDED = ["host-0", "host-1", "host-3", "host-2"]
EAGER = {"NCCL_CUMEM_ENABLE": "0"}  # what SGLang sets for itself
SQUARE = "vllm serve dense -tp 2 -pp 2 --nnodes 4"


def compare(tmp_path, scenario, cases, env=None, overlay=None):
    """Holds each group of each plan to what NCCL does, and gives NCCL's verdicts by the group's hosts."""
    for name in ("dense", "moe"):
        config(tmp_path / name, name)
    predicted = {}
    for order, line in cases:
        report = plan(f"-- {line}", saved(tmp_path, scenario, overlay or {}, {"ranks": list(order)}, traced=True))
        assert report["communicators"], report["summary"]
        for group in report["communicators"]:
            key = tuple(group["hosts"]), tuple(group["operations"])
            assert predicted.setdefault(key, group["outcome"]) == group["outcome"]
    with Lab(load(scenario, overlay or {}), sshd=False) as lab:
        observed = dict(zip(predicted, truth.observe_groups(lab, list(predicted), env), strict=True))
    assert predicted == observed
    return {hosts: verdict for (hosts, _), verdict in observed.items()}


def test_tp_2_pp_2_on_a_ring_of_four_is_judged_as_nccl_judges_it(tmp_path):
    observed = compare(tmp_path, "ring4-sar", [(RING, SQUARE), (FOLDED, SQUARE)])
    assert {hosts for hosts, verdict in observed.items() if verdict == "fails"} == {
        ("host-0", "host-2"),
        ("host-1", "host-3"),
    }
    assert len(observed) == 7


@pytest.mark.parametrize(("scenario", "whole"), [("ring4-sar", "fails"), ("ring4-sar-ring", "connects")])
def test_other_splits_of_a_ring_of_four(tmp_path, scenario, whole):
    lines = ["vllm serve dense -tp 4 -n 4", "vllm serve dense -pp 4 -n 4", "vllm serve dense -pp 3 -n 3"]
    observed = compare(tmp_path, scenario, [(RING, line) for line in lines])
    assert observed == {tuple(RING): whole, tuple(RING[:3]): "fails"}


def test_sglang_connects_eagerly_which_pairs_survive_and_a_ring_does_not(tmp_path):
    launch = "python -m sglang.launch_server --model-path dense --nnodes 4"
    cases = [(FOLDED, f"{launch} --tp 2 --pp-size 2"), (RING, f"{launch} --tp 4")]
    observed = compare(tmp_path, "ring4-sar-ring", cases, EAGER)
    assert [hosts for hosts, verdict in observed.items() if verdict == "fails"] == [tuple(RING)]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.30.7", "2.32.7"])
@pytest.mark.parametrize(
    "scenario",
    ["ring4", "ring4-sar", "ring4-sar-ring", "ring4-sar-ring-merge0", "ring4-like", "ring4-like-merge0", "switch4"],
)
def test_every_order_of_every_split(tmp_path, scenario, version):
    lines = [
        SQUARE,
        "vllm serve dense -pp 3 -n 3",
        "vllm serve moe -tp 2 -dp 2 -n 4 -ep",
        "torchrun --nnodes 4 pretrain_gpt.py --tensor-model-parallel-size 2 --pipeline-model-parallel-size 2",
    ]
    orders = [("host-0", *rest) for rest in permutations(RING[1:])]
    assert compare(tmp_path, scenario, [(order, line) for order in orders for line in lines], overlay={"nccl": version})


def test_a_job_in_hosts_yaml_with_its_model_on_the_first_host(tmp_path):
    with Lab(load("ring4-sar", {"ranks": FOLDED})) as lab:
        root = lab.home("host-0") / ".cache/huggingface/hub/models--org--dense"
        config(root / "snapshots/abc", "dense")
        line = "HF_TOKEN=hf_secret NCCL_ALGO=Ring vllm serve org/dense --api-key sk-secret -tp 2 -pp 2 --nnodes 4"
        lab.hosts_yaml.write_text(f"{lab.hosts_yaml.read_text()}\njob: {line}\n")

        status, report = in_lab(lab, "plan")
        assert (status, report["plan"]["model"]["heads"]) == (0, 64)
        assert report["plan"]["model"]["source"].startswith("host-0:")

        run = lab.directory / "run.json"
        status, report = in_lab(lab, "cluster", "--save", run)
        assert (status, report["live_run"], report["hosts"][1:3]) == (0, "done", ["host-1", "host-2"])
        assert "secret" not in run.read_text() and "no known rule is broken" in report["job"]
        assert json.loads(lab.inspect("env", run, "--json").stdout)["order"] == FOLDED

        # The ring of all hosts passes its live run, and that says nothing of the model.
        config(root / "snapshots/abc", "dense", num_attention_heads=63)
        status, report = in_lab(lab, "cluster")
        assert (status, list(found(report))) == (1, ["indivisible"])
        assert {rank["steps"]["all_reduce"] for rank in report["ranks"]} == {"ok"}
