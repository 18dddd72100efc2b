"""What launchers add or copy, where the hosts meet, and the model's weights on each of them."""

import json

import pytest
from msgspec.structs import replace

from inspector.agent import models
from inspector.checks.context import Context
from inspector.commands import jobs
from inspector.facts import store
from inspector.facts.launch import ModelCopy
from inspector.facts.libraries import Loader
from inspector.facts.redact import Redactor
from inspector.facts.run import Run
from inspector.inputs.inventory import SPARKRUN, SPARKRUN_RING, Variable
from inspector.inputs.job import Job
from inspector.model.parallelism import reading
from tests.support import facts
from tests.support.command import found, in_process, only, saved
from tests.support.judging import judge_cluster
from tests.support.plans import codes, config, plan, said, write

LLAMA_405B = {"hidden_size": 16384, "intermediate_size": 53248, "num_hidden_layers": 126, "num_attention_heads": 128}
ON_TWO = "vllm serve M -tp 2 --nnodes 2"


def ring_cluster(scenario):
    """The hosts as a sparkrun cluster with `topology: ring` gives them."""
    snapshot = facts.snapshot(scenario)
    for host in snapshot.hosts:
        host.env = {name: Variable(value, SPARKRUN) for name, value in SPARKRUN_RING.items()}
    return snapshot


def test_sparkruns_ring_settings_break_a_like_port_triangle_and_the_block_overrules_them(tmp_path):
    write({"r.yaml": "model: M\ncommand: vllm serve M -pp 3\n"})
    assert plan("r.yaml", saved(tmp_path, ring_cluster("ring3-sar")))["verdict"] == "ready"
    run = saved(tmp_path, ring_cluster("ring3-uneven-sar"))
    assert "sparkrun" in said(plan("r.yaml", run), "nic-fusion")
    assert 'NCCL_IB_MERGE_NICS: "1"' in in_process("env", run, "--format", "sparkrun").stdout


def test_without_sparkruns_cluster_its_topology_is_not_guessed(tmp_path):
    run = saved(tmp_path, "ring3-uneven-sar")
    write({"r.yaml": "model: M\ncommand: vllm serve M -pp 3\n"})
    report = plan("r.yaml", run)
    assert report["verdict"] == "unknown" and "topology: ring" in str(report["unknown"])
    result = in_process("env", run, "--format", "sparkrun")
    assert result.exit_code == 0 and 'NCCL_IB_MERGE_NICS: "1"' in result.stdout


@pytest.mark.parametrize(("backend", "expected"), [("mp", ["eager-connect"]), ("ray", [])])
def test_sparkrun_turns_lazy_connection_off_except_under_ray(tmp_path, backend, expected):
    write({"r.yaml": f"model: M\ncommand: vllm serve M -tp 4 --distributed-executor-backend {backend}\n"})
    assert codes(plan("r.yaml", saved(tmp_path, "ring4-sar-ring"))) == expected


def test_under_ray_the_heads_settings_reach_the_workers(tmp_path):
    def on(**devices):
        return {"hosts": {f"host-{name[-1]}": {"env": {"NCCL_IB_HCA": value}} for name, value in devices.items()}}

    ray = "-- vllm serve M -tp 2 --distributed-executor-backend ray"
    assert plan(ray, saved(tmp_path, "pair", on(h0="roce", h1="roce")))["verdict"] == "ready"
    report = plan(ray, saved(tmp_path, "pair", on(h0="roce", h1="rocep,roceP")))
    assert report["verdict"] == "unknown" and "replace the host's own NCCL_IB_HCA" in str(report["unknown"])
    report = plan("-- vllm serve M -dp 2 -ep -dpb ray", tmp_path / "run.json")
    assert found(report, "warning")["setting-not-passed"] == ["host-1"]
    context = Context(jobs.with_other_launch(store.load(tmp_path / "run.json"), reading.read(Job((ray[3:],)))))
    del context.fabric.hosts["host-1"].env["NCCL_IB_HCA"]
    assert context.job_cables.imposed("host-1") == {"NCCL_IB_HCA": "roce"}


@pytest.mark.parametrize(
    ("flags", "at_fault"),
    [
        ("--master-addr 192.0.2.1", None),
        ("--master-addr 10.0.0.1", ["host-2", "host-3"]),
        ("--master-addr 192.0.2.2", ["host-0"]),
        ("--master-addr 198.51.100.7", ["host-0"]),
        ("--master-addr 0.0.0.0", []),
        ("--master-addr host-0", None),
        ("--master-addr host-2", []),
    ],
)
def test_the_rendezvous_is_the_first_hosts_and_all_reach_it(tmp_path, flags, at_fault):
    report = plan(f"-- vllm serve M -tp 4 --nnodes 4 {flags}", saved(tmp_path, "ring4-sar-ring"))
    assert found(report).get("rendezvous") == at_fault
    assert at_fault is None or "--master-addr 192.0.2.1" in only(report, "rendezvous")["fix"]


def test_any_host_may_serve_c10d_and_a_name_is_said_to_be_unchecked_and_is_redacted(tmp_path):
    run = saved(tmp_path, "pair")
    assert (
        plan("-- torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint 192.0.2.2:1 t.py", run)["verdict"] == "ready"
    )
    assert "rendezvous at octopus" in str(plan(f"-- {ON_TWO} --master-addr octopus", run)["plan"]["not_checked"])
    named = replace(store.load(run), launch=reading.read(Job((f"{ON_TWO} --master-addr octopus",))))
    assert "octopus" not in Redactor([named]).run(named).launch.rendezvous


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["bootstrap-interface", "no-rdma-device"]),
        ("--net host", ["no-rdma-device"]),
        ("--net host -e NCCL_IB_DISABLE=1", []),
        ("--net host --device /dev/infiniband", []),
    ],
)
def test_the_jobs_own_container_needs_the_network_and_the_devices(tmp_path, flags, expected):
    assert codes(plan(f"-- docker run --gpus all {flags} i {ON_TWO}", saved(tmp_path, "pair"))) == expected


@pytest.mark.parametrize(
    ("changes", "flags", "fits"),
    [
        ({}, "", True),
        (LLAMA_405B, "", False),
        (LLAMA_405B | {"quantization_config": {"quant_method": "fp8"}}, "", False),
        (LLAMA_405B | {"quantization_config": {"quant_method": "awq", "bits": 4}}, "", True),
        (LLAMA_405B | {"model_type": "mamba-like"}, "", True),
        (LLAMA_405B, "--cpu-offload-gb 400", True),
        (LLAMA_405B, "--cpu-offload-gb 1", False),
        (LLAMA_405B, "--quantization fp8", False),
        ({}, "--gpu-memory-utilization 0.1", False),
    ],
)
def test_a_lower_bound_on_the_weights_must_fit(tmp_path, changes, flags, fits):
    config(tmp_path / "M", "dense", **changes)
    assert codes(plan(f"-- {ON_TWO} {flags}", saved(tmp_path, "pair"))) == ([] if fits else ["model-memory"])


@pytest.mark.parametrize(("flags", "expected"), [("", []), ("--gpu-memory-utilization 0.95", ["model-memory"])])
def test_vllms_fraction_must_be_free(tmp_path, flags, expected):
    snapshot = facts.snapshot("pair")
    for host in snapshot.hosts:
        host.gpus[0].total_memory, host.known.memory.available = 120 << 30, 110 << 30
    report = plan(f"-- {ON_TWO} {flags}", saved(tmp_path, snapshot))
    assert codes(report) == expected
    assert not expected or "--gpu-memory-utilization 0.91" in only(report, "model-memory")["fix"]


@pytest.mark.parametrize(
    ("line", "second", "severity"),
    [
        ("vllm serve org/M", ModelCopy("/c", "aaa", 9, 3), None),
        ("vllm serve org/M", None, "warning"),
        ("HF_HUB_OFFLINE=1 vllm serve org/M", None, "error"),
        ("HF_HUB_OFFLINE=1 vllm serve org/M", ModelCopy("/c", "bbb", 9, 3), "error"),
        ("vllm serve /m", None, "error"),
    ],
)
def test_every_host_has_the_same_model(line, second, severity):
    launch = reading.read(Job((f"{line} -tp 2 --nnodes 2",)))
    launch = replace(launch, copies={"host-0": ModelCopy("/c", "aaa", 9, 3), "host-1": second})
    findings = judge_cluster(Run(facts.snapshot("pair"), launch=launch)).findings
    assert [finding.severity for finding in findings if finding.code == "model-files"] == [*filter(None, [severity])]


def test_the_shards_of_a_model_are_counted(tmp_path):
    folder = config(tmp_path / "hub/models--org--M/snapshots/abc", "dense").parent
    names = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
    write({names[0]: "x" * 1000, names[1]: "version https://git-lfs"}, folder)
    by_numbering = models.read_files(["org/M"], None, [])
    assert by_numbering == {"folder": str(folder), "revision": "abc", "bytes": 1023, "shards": 3, "missing": 2}
    write({"model.safetensors.index.json": json.dumps({"weight_map": {"a": names[0], "b": names[0]}})}, folder)
    assert models.read_files([str(folder)], None, [])["missing"] == 0
    assert models.read_files(["org/Other"], None, []) is None


@pytest.mark.parametrize(("engine", "version"), [("vllm", "2.30.7"), ("sglang", "2.28.9"), ("tensorfold", "2.28.9")])
def test_an_engines_variable_counts_only_for_that_engine(tmp_path, engine, version):
    snapshot = facts.snapshot("pair", {"nccl": "2.28.9"})
    for host in snapshot.hosts:
        new = replace(host.library, path="/opt/new/libnccl.so.2", version="2.30.7")
        host.known.loaders = [Loader("VLLM_NCCL_SO_PATH", new.path, new), Loader("name", None, host.library)]
        host.known.library = new
    result = in_process("verify", saved(tmp_path, snapshot), "--engine", engine, "--json")
    assert json.loads(result.stdout)["nccl_versions"] == [version]


def test_sizes_that_cannot_be_laid_out_are_one_finding(tmp_path):
    assert codes(plan("-- vllm serve M -tp 2 --nnodes 4", saved(tmp_path, "ring4-sar-ring"))) == ["gpu-count"]


def test_a_file_that_gives_no_rendezvous_gets_a_warning(tmp_path):
    write({"a.sh": ON_TWO, "b.sh": f"{ON_TWO} --master-addr $(hostname)"})
    assert ["rendezvous" in found(plan(name, saved(tmp_path, "pair")), "warning") for name in ("a.sh", "b.sh")] == [
        True,
        False,
    ]
