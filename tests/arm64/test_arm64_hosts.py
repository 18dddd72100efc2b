"""The installed command against arm64 hosts, which run NVIDIA's aarch64 libnccl under emulation."""

import hashlib

import pytest
from msgspec.structs import replace

from inspector.facts import store
from inspector.facts.run import STEPS
from tests.lab import Lab, arm64, library, load
from tests.lab.arm64 import Arm64Lab
from tests.support.command import found, in_lab, leftovers, only

pytestmark = [pytest.mark.lab, pytest.mark.slow]
PATIENT = ("--timeout", "90")


def probed(lab):
    """Each host's facts, from a saved run."""
    path = lab.directory / "run.json"
    in_lab(lab, "cluster", "--no-run", "--save", path, *PATIENT)
    return [host.facts for host in store.load(path).snapshot.hosts]


def without_management(network):
    """The management interface gets a random MAC address in each lab."""
    return replace(network, interfaces=[interface for interface in network.interfaces if interface.name != "enP7s7"])


@pytest.mark.parametrize(
    ("scenario", "version"), [("pair", "2.28.9"), ("pair", "2.30.7"), ("ring3-sar", "2.30.7"), ("ring3-sar", "2.32.7")]
)
def test_a_sound_fabric_passes_its_live_run(scenario, version):
    with Arm64Lab(scenario, {"nccl": version}) as lab:
        status, report = in_lab(lab, "cluster", *PATIENT)
        assert leftovers(lab) == {}
    assert (status, found(report), report["unknown"], report["differences"]) == (0, {}, [], [])
    assert [rank["steps"] for rank in report["ranks"]] == [dict.fromkeys(STEPS, "ok")] * len(lab.scenario.hosts)
    assert {(rank["nccl_path"], rank["network"]) for rank in report["ranks"]} == {(str(arm64.library(version)), "IB")}


def test_a_wrong_value_is_caught():
    with Arm64Lab("pair", {"hosts": {"host-1": {"env": {"DOUBLE_CORRUPT": "all_gather"}}}}) as lab:
        status, report = in_lab(lab, "cluster", *PATIENT)
    assert (status, found(report)) == (1, {"wrong-result": ["host-1"]})
    assert [rank["steps"]["all_gather"] for rank in report["ranks"]] == ["ok", "wrong-result"]


def test_a_broken_ring_is_predicted_and_the_live_run_confirms_it():
    with Arm64Lab("ring3") as lab:
        predicted = in_lab(lab, "cluster", "--no-run", *PATIENT)[1]
        status, report = in_lab(lab, "cluster", *PATIENT)
    assert list(found(predicted)) == list(found(report)) == ["subnet-routing-off"]
    assert only(predicted, "subnet-routing-off")["basis"] == "predicted"
    assert (status, only(report, "subnet-routing-off")["basis"], report["differences"]) == (1, "observed", [])


def test_verify_reports_the_aarch64_library():
    with Arm64Lab("pair") as lab:
        status, report = in_lab(lab, "verify", *PATIENT)
    wheel = arm64.library("2.30.7")
    expected = ("2.30.7", str(wheel), hashlib.sha256(wheel.read_bytes()).hexdigest())
    loaders = [loader for rank in report["ranks"] for loader in rank["loaders"]]
    assert (status, report["findings"]) == (0, [])
    assert [(loader["nccl_version"], loader["nccl_path"], loader["sha256"]) for loader in loaders] == [expected] * 2


def test_verify_names_a_library_that_was_copied_from_an_x86_machine():
    with Arm64Lab("pair") as lab:
        status, report = in_lab(lab, "verify", f"--env=VLLM_NCCL_SO_PATH={library('2.30.7')}", *PATIENT)
    assert (status, list(found(report))) == (1, ["nccl-unloadable"])
    assert "is built for x86_64, and this host is aarch64" in " ".join(only(report, "nccl-unloadable")["evidence"])


def test_the_probe_says_aarch64_and_reads_the_hardware_as_it_does_on_x86():
    with Arm64Lab("pair") as lab:
        emulated = probed(lab)
    with Lab(load("pair")) as lab:
        native = probed(lab)
    assert [(facts.architecture, facts.library.architecture) for facts in emulated] == [("aarch64", "aarch64")] * 2
    assert [(facts.architecture, facts.library.architecture) for facts in native] == [("x86_64", "x86_64")] * 2
    for on_arm64, on_x86 in zip(emulated, native, strict=True):
        for fact in ("devices", "verbs", "cuda", "locked_memory"):
            assert getattr(on_arm64, fact) == getattr(on_x86, fact), fact
        assert without_management(on_arm64.network) == without_management(on_x86.network)
        assert on_arm64.library.parameters == on_x86.library.parameters
