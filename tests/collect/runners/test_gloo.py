"""Gloo's choice of address, and what a run through torch may and may not prove. The runs here are constructed."""

import pytest
from typer.testing import CliRunner

from inspector.checks.context import Context
from inspector.cli import app
from inspector.collect.run_plan import default_runner
from inspector.errors import InputError
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from inspector.facts.snapshot import Torch, Unreadable
from inspector.model.nccl import gloo
from inspector.report import forms
from inspector.report.build import build
from inspector.report.environment import as_data, with_block
from tests.support import facts
from tests.support.command import saved

LIBRARY = "/opt/nccl/lib/libnccl.so.2"
CUDA_TORCH = Torch("2.13.0+cu130", "13.0", LIBRARY)
REFUSED = "Gloo connectFullMesh failed with timed out connecting: Connection refused, remote=[127.0.1.1]:20001"


def hosts(source="pair", overlay=None, torch=CUDA_TORCH, resolved=None):
    snapshot = facts.snapshot(source, overlay or {})
    for number, host in enumerate(snapshot.hosts):
        host.facts.torch = torch
        host.facts.own_addresses = (resolved or {}).get(number, [f"192.0.2.{number + 1}"])
    return snapshot


def after(snapshot, runner="torch", backend="nccl", library=None, details=None, **steps):
    results = dict.fromkeys([*STEPS, *(["gloo"] if runner == "torch" else [])], "ok") | steps
    log = [f"a:1:1 [0] NCCL INFO {line}" for line in ("Using network IB", "Connected all trees")]
    ranks = [RankRun(n, host.name, 0, results, details or {}, log, library) for n, host in enumerate(snapshot.hosts)]
    return build(Context(Run(snapshot, LiveRun(ranks, runner=runner, backend=backend))))


def about_gloo(report):
    return [
        (finding.code, finding.severity, finding.hosts)
        for finding in report.findings
        if finding.code.startswith("gloo")
    ]


def named(value, **own):
    return {
        "env": {"GLOO_SOCKET_IFNAME": value},
        "hosts": {host.replace("_", "-"): {"env": {"GLOO_SOCKET_IFNAME": text}} for host, text in own.items()},
    }


LOOPBACK = {1: ["127.0.1.1"]}
EVERY = ["host-0", "host-1"]


@pytest.mark.parametrize(
    ("overlay", "resolved", "code", "at_fault"),
    [
        (None, LOOPBACK, "gloo-loopback", ["host-1"]),
        (None, {1: ["::1", "192.0.2.2"]}, "gloo-loopback", ["host-1"]),
        (None, {1: Unreadable("gaierror: [Errno -2] Name or service not known")}, "gloo-loopback", ["host-1"]),
        (None, {1: ["198.51.100.7"]}, "gloo-loopback", ["host-1"]),
        (named("x"), LOOPBACK, "gloo-loopback", ["host-1"]),
        (named("lo"), None, "gloo-loopback", EVERY),
        (named("enP7"), None, "gloo-interface", EVERY),
        (named("enP7s7", host_1="=enP7s7"), None, "gloo-interface", ["host-1"]),
        (named("enP7s7", host_1="enP7s7,enP7s7"), None, "gloo-interface", ["host-1"]),
        (named("enP7s7", host_1="enp1s0f0np0"), None, "gloo-interface", ["host-1"]),
    ],
)
def test_a_group_that_cannot_form_is_predicted_and_the_block_mends_it(overlay, resolved, code, at_fault):
    case = Context(Run(hosts(overlay=overlay, resolved=resolved)))
    assert about_gloo(build(case)) == [(code, "warning", at_fault)]
    assert as_data(case.block)["common"]["GLOO_SOCKET_IFNAME"] == "enP7s7"
    assert gloo.faults(with_block(case, case.block).fabric) == []


@pytest.mark.parametrize(
    ("overlay", "resolved"),
    [
        (None, None),
        (None, {1: ["198.51.100.7", "192.0.2.2", "127.0.1.1"]}),
        (None, {1: Unreadable("no answer in 1 s")}),
        (named("enP7s7"), LOOPBACK),
        ({"ranks": ["host-0"]}, {0: ["127.0.1.1"]}),
    ],
)
def test_a_group_that_can_form_is_left_alone(overlay, resolved):
    case = Context(Run(hosts(overlay=overlay, resolved=resolved)))
    assert about_gloo(build(case)) == []
    assert "GLOO_SOCKET_IFNAME" not in as_data(case.block)["common"]


@pytest.mark.parametrize(
    ("overlay", "torch", "severity"),
    [
        (None, None, "info"),
        (None, Torch("2.13.0", "13.0", LIBRARY, engines=["sglang"]), "error"),
        ({"env": {"VLLM_HOST_IP": "192.0.2.1"}}, None, "error"),
    ],
)
def test_it_is_an_error_only_where_the_job_uses_gloo_and_nccl_passing_does_not_excuse_it(overlay, torch, severity):
    report = after(hosts(overlay=overlay, torch=torch, resolved=LOOPBACK), "ctypes")
    assert about_gloo(report) == [("gloo-loopback", severity, ["host-1"])]
    assert report.verdict == ("not-ready" if severity == "error" else "ready")


def test_one_cable_of_a_ring_does_not_reach_every_host():
    faults = gloo.faults(Context(Run(hosts("ring4", named("enp1s0f0np0")))).fabric)
    assert {fault.kind for fault in faults} == {"interface"} and "cannot reach" in faults[0].reason


def test_the_live_group_wins_over_the_prediction():
    failed = after(hosts(resolved=LOOPBACK), details={"gloo": REFUSED}, gloo="failed")
    assert (failed.verdict, about_gloo(failed)) == ("not-ready", [("gloo-loopback", "error", ["host-1"])])
    formed = after(hosts(resolved=LOOPBACK))
    assert (formed.verdict, about_gloo(formed), len(formed.differences)) == ("ready", [], 1)


def test_a_failure_that_was_not_predicted_is_still_told_apart():
    unread = hosts(resolved={1: Unreadable("no answer in 1 s")})
    assert about_gloo(after(unread, details={"gloo": REFUSED}, gloo="failed")) == [
        ("gloo-loopback", "error", ["host-1"])
    ]
    filtered = after(hosts(), gloo="timeout")
    assert facts.codes(filtered) == ["gloo-interface"] and "firewall" in filtered.findings[0].fix


def test_a_run_over_gloo_neither_overrules_nor_settles_the_prediction():
    assert facts.codes(after(hosts("ring3"), backend="gloo")) == ["subnet-routing-off"]
    assert after(hosts("pair", {"env": {"NCCL_GRAPH_FILE": "/graph.xml"}}), backend="gloo").verdict == "unknown"


def test_a_run_over_gloo_says_what_ran():
    report = after(hosts(), backend="gloo")
    assert (report.verdict, report.live_run, report.networks) == ("ready", "gloo-only", ["Gloo"])
    assert "NCCL was not run: that it connects is a prediction" in " ".join(forms.render(report, "text").split())


@pytest.mark.parametrize(
    ("result", "code"), [("wrong-result", "wrong-result"), ("failed", "step-failed"), ("timeout", "step-timeout")]
)
def test_an_operation_that_goes_wrong_over_gloo_is_an_error(result, code):
    assert facts.codes(after(hosts(), backend="gloo", broadcast=result)) == [code]


def test_a_pass_with_another_libnccl_proves_nothing():
    assert after(hosts(), library=LIBRARY).verdict == "ready"
    report = after(hosts(), library="/wheel/libnccl.so.2")
    assert (report.verdict, report.ranks[0].nccl_path) == ("unknown", "/wheel/libnccl.so.2")
    assert "/wheel/libnccl.so.2" in report.unknown[0].reason and LIBRARY in report.unknown[0].reason
    assert facts.codes(after(hosts("ring3"), library="/wheel/libnccl.so.2")) == ["subnet-routing-off"]


@pytest.mark.parametrize(
    ("odd", "runner"),
    [
        (CUDA_TORCH, "torch"),
        (None, "ctypes"),
        (Torch("2.13.0+cpu", None), "ctypes"),
        (Torch("2.13.0", "13.0", "/wheel/libnccl.so.2"), "ctypes"),
        (Torch("2.2.2", "12.1", LIBRARY), "ctypes"),
    ],
)
def test_torch_is_the_default_only_if_every_host_can_run_it(odd, runner):
    snapshot = hosts()
    snapshot.hosts[1].facts.torch = odd
    assert (default_runner(snapshot, "nccl"), default_runner(snapshot, "gloo")) == (runner, "torch")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cluster --hosts 127.0.0.1:1 --runner ctypes --backend gloo", "does not go with"),
        ("cluster RUN --backend gloo", "need hosts.yaml"),
        ("env RUN --runner torch", "--verify"),
    ],
)
def test_options_that_would_do_nothing_are_refused(arguments, message, tmp_path):
    result = CliRunner().invoke(app, arguments.replace("RUN", str(saved(tmp_path, "pair"))).split())
    assert isinstance(result.exception, InputError) and message in str(result.exception)
