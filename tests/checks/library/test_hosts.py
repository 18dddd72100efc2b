"""Across hosts, with NVIDIA's libraries."""

import pytest
from msgspec.structs import replace

from inspector.checks.context import Context
from inspector.facts.libraries import Loader
from inspector.facts.run import LiveRun, RankRun, Run
from inspector.facts.snapshot import Library, Torch
from inspector.report import verify
from tests.checks.library.builds import Environment
from tests.lab import Lab, library
from tests.support import facts
from tests.support.command import found, in_lab, inspect, only, saved


@pytest.mark.lab
def test_one_host_of_four_left_on_the_old_version_is_named():
    with Lab("ring4-sar-ring-mixed-old") as lab:
        status, report = in_lab(lab, "verify", "--require", ">=2.30.7")
    assert (status, found(report)) == (1, {"nccl-version-mismatch": ["host-2"], "nccl-version-required": ["host-2"]})
    assert "==2.30.7" in only(report, "nccl-version-required")["fix"]
    assert ["subnet-aware routing" in rank["loaders"][0]["features"] for rank in report["ranks"]] == [1, 1, 0, 1]


@pytest.mark.lab
def test_a_live_init_confirms_every_rank_even_on_a_ring_that_cannot_carry_data():
    with Lab("ring4") as lab:
        status, report = in_lab(lab, "verify", "--run")
    assert (
        status == 0
        and [(rank["started_with"], rank["steps"]["init"]) for rank in report["ranks"]] == [("2.30.7", "ok")] * 4
    )


@pytest.mark.lab
def test_cluster_judges_the_copy_that_torch_loads_and_not_the_one_on_the_path():
    with Lab("ring4-sar-ring") as lab:
        job = Environment(lab.directory / "job")
        job.wheel.unlink()
        job.wheel.symlink_to(library("2.28.9"))
        lab.hosts_yaml.write_text(f"{lab.hosts_yaml.read_text()}python: {job.python}\n")
        status, report = in_lab(lab, "cluster", "--runner", "ctypes")
    finding = only(report, "subnet-routing-unsupported")
    assert (status, report["nccl_versions"], finding["basis"]) == (1, ["2.28.9"], "observed")
    assert f"{job.python} -m pip install" in finding["fix"] and "nccl-shadowed" in found(report, "warning")


def verdict(snapshot, live=None):
    return verify.build(Context(Run(snapshot, live), "verify"), False)


def test_equal_versions_of_different_builds_fail_the_check_and_warn_in_a_run():
    snapshot = facts.snapshot("ring4-sar-ring")
    for host, build in zip(snapshot.hosts, "aaba", strict=True):
        host.library.build_id = build * 40
    assert facts.finding(verdict(snapshot), "nccl-version-mismatch").hosts == ["host-2"]
    assert (verdict(snapshot).verdict, facts.codes(facts.report(snapshot), "warning")) == (
        "not-ready",
        ["nccl-version-mismatch"],
    )
    snapshot.hosts[2].library.architecture = "aarch64"
    assert verdict(snapshot).verdict == "ready"


def test_a_build_for_a_newer_cuda_than_the_drivers_is_named_with_the_wheel_that_fits():
    snapshot = facts.snapshot("pair")
    for host in snapshot.hosts:
        host.library.cuda = "13.3"
    assert verdict(snapshot).verdict == "ready"
    snapshot.hosts[1].known.cuda.version = 12080
    finding = facts.finding(verdict(snapshot), "nccl-unloadable")
    assert (finding.hosts, finding.severity) == (["host-1"], "error") and "nvidia-nccl-cu12" in finding.fix


@pytest.mark.parametrize(("scenario", "result"), [("ring4-sar-ring", "not-ready"), ("switch4", "ready")])
def test_torchs_own_copy_must_route_too_where_the_cabling_needs_it(scenario, result):
    snapshot, old = facts.snapshot(scenario), Library("/wheel/libnccl.so.2", "2.28.9", facts.parameters("2.28.9"))
    for host in snapshot.hosts:
        loaders = [Loader("VLLM_NCCL_SO_PATH", host.library.path, host.library), Loader("torch", None, old)]
        host.facts = replace(host.facts, loaders=loaders, torch=Torch("2.9.0", "13.0", old.path))
    report = facts.report(snapshot)
    assert report.verdict == result and len(facts.finding(report, "nccl-shadowed").hosts) == 4


@pytest.mark.parametrize(("line", "result"), [("2.30.7", "ready"), ("2.28.9", "not-ready"), (None, "unknown")])
def test_a_ranks_own_line_decides(line, result):
    logs = [[f"h:1:1 [0] NCCL INFO NCCL version {version}+cuda13.0"] if version else [] for version in ("2.30.7", line)]
    ranks = [RankRun(rank, f"host-{rank}", 0, {"init": "ok"}, log=log) for rank, log in enumerate(logs)]
    assert verdict(facts.snapshot("pair"), LiveRun(ranks)).verdict == result


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--require", "newest"], "not a version range"),
        (["--running", "("], "not a regular expression"),
        (["vllm"], "goes with --running"),
        (["--run"], "saved run"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, arguments, cause):
    result = inspect("verify", saved(tmp_path, "pair"), *arguments)
    assert result.returncode == 2 and cause in result.stderr
