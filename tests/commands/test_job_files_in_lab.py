"""From a broken recipe to a job that connects: one report, one patch, and the real NCCL as the judge."""

import json
import subprocess

import pytest
import yaml
from dotenv import dotenv_values

from tests.lab import Lab, library, load, truth
from tests.lab.containers import Podman
from tests.support import compose
from tests.support.command import found, in_lab, only
from tests.support.plans import config, write

pytestmark = pytest.mark.lab

COMPOSE = """\
services:
  llm:
    image: job
    network_mode: host
    ipc: host
    gpus: all
    devices: [/dev/infiniband]
    environment:
      NCCL_IB_HCA: ${HCA}  # from a recipe for two Sparks
    command: vllm serve M -pp 3 --nnodes 3 --master-addr 192.0.2.1
"""
RECIPE = "model: M\nenv:\n  NCCL_IB_HCA: rocep1s0f1  # from a recipe for two Sparks\ncommand: vllm serve M -tp 4\n"
# What sparkrun 0.4.2 passes on a cluster with `topology: ring`, under the recipe's own `env`.
OF_SPARKRUN = {
    "NCCL_IGNORE_CPU_AFFINITY": "1", "NCCL_NET": "IB", "NCCL_IB_DISABLE": "0", "NCCL_CROSS_NIC": "1",
    "NCCL_NET_PLUGIN": "none", "NCCL_IB_SUBNET_AWARE_ROUTING": "1", "NCCL_IB_MERGE_NICS": "0", "NCCL_CUMEM_ENABLE": "0",
    "NCCL_IB_HCA": "roceP2p1s0f0,roceP2p1s0f1,rocep1s0f0,rocep1s0f1",
    "NCCL_SOCKET_IFNAME": "enP7s7,enP2p1s0f0np0,enP2p1s0f1np1,enp1s0f0np0,enp1s0f1np1",
}  # fmt: skip


def patch(lab, hosts, name):
    result = lab.run(["sh", "-c", 'cd "$1" && inspect env "$2" --patch "$3"', "sh", lab.directory, hosts, name])
    assert result.returncode == 0, result.stderr
    subprocess.run(["patch", "-p1", "--quiet"], input=result.stdout, text=True, cwd=lab.directory, check=True)


def outcomes(scenario, settings):
    nccl = {name: value for name, value in settings.items() if name.startswith("NCCL_")}
    operations = truth.observe(load(scenario, {"env": None}, {"env": nccl}))["operations"]
    return {operations["all_reduce"], operations["all_gather"], operations["send_recv_neighbours"]}


@pytest.mark.slow
def test_a_compose_recipe_on_a_triangle():
    with Lab(load("ring3")) as lab:
        write({"compose.yaml": COMPOSE, ".env": "HCA=rocep1s0f1\nNCCL_IB_SUBNET_AWARE_ROUTING=1\n"}, lab.directory)
        before = compose.service(lab.directory)["environment"]
        status, report = in_lab(lab, "plan", lab.directory / "compose.yaml")
        assert status == 1 and "Compose" in only(report, "setting-not-passed")["message"]
        patch(lab, lab.hosts_yaml, "compose.yaml")
        after = compose.service(lab.directory)["environment"]
        assert in_lab(lab, "plan", lab.directory / "compose.yaml")[0] == 0
    assert "fails" in outcomes("ring3", before)
    assert outcomes("ring3", after) == {"connects"}


@pytest.mark.parametrize(
    ("scenario", "ranks"), [("ring4", "-tp 4"), pytest.param("ring3-uneven-sar", "-pp 3", marks=pytest.mark.slow)]
)
def test_a_sparkrun_recipe(scenario, ranks):
    with Lab(load(scenario)) as lab:
        hosts = [f"host-{number}" for number in range(int(ranks[-1]))]
        cluster = json.dumps({"name": "lab", "hosts": hosts, "topology": "ring"})
        write({"r.yaml": RECIPE.replace("-tp 4", ranks), "cluster.yaml": cluster}, lab.directory)
        assert lab.inspect("plan", lab.directory / "cluster.yaml", lab.directory / "r.yaml").returncode == 1
        patch(lab, "cluster.yaml", "r.yaml")
        assert lab.inspect("plan", lab.directory / "cluster.yaml", lab.directory / "r.yaml").returncode == 0
        recipe = yaml.safe_load((lab.directory / "r.yaml").read_text())
    assert outcomes(scenario, OF_SPARKRUN | recipe["env"]) == {"connects"}


def test_after_the_install_the_fix_and_the_patch_select_the_library():
    with Lab(load("ring3", {"nccl": "2.28.9"})) as lab:
        report = in_lab(lab, "cluster", "--no-run")[1]
        assert "pip install" in only(report, "subnet-routing-unsupported")["fix"]
        for host in ("host-0", "host-1", "host-2"):
            folder = lab.home(host) / "nccl/nvidia/nccl/lib"
            folder.mkdir(parents=True)
            (folder / "libnccl.so.2").symlink_to(library("2.30.7"))
        report = in_lab(lab, "cluster", "--no-run")[1]
        fix = only(report, "subnet-routing-unsupported")["fix"]
        assert "pip install" not in fix and "$" not in fix
        selected = report["environment"]["hosts"]["host-1"]["LD_LIBRARY_PATH"]
        assert f"LD_LIBRARY_PATH={selected}" in fix

        write({"job.env": "# mine\n"}, lab.directory)
        command = 'cd "$1" && inspect env hosts.yaml --patch job.env --host host-1 | patch -p1'
        assert lab.run(["sh", "-c", command, "sh", lab.directory]).returncode == 0
        assert dotenv_values(lab.directory / "job.env") == {
            "LD_LIBRARY_PATH": selected,
            "NCCL_IB_SUBNET_AWARE_ROUTING": "1",
        }


def test_a_launch_file_in_place_of_hosts_yaml_is_inspected_in_its_container():
    with Lab(load("pair", {"nccl": "2.28.9"})) as lab:
        podman = Podman(lab)
        doubles = lab.environment("host-0")["LD_LIBRARY_PATH"].split(":")[0]
        for host in ("host-0", "host-1"):
            podman.image(host, "job", {"LD_LIBRARY_PATH": f"{doubles}:{library('2.30.7').parent}"})
        script = (
            "#!/bin/bash\nHCA=${HCA:-rocep1s0f1}\npodman run --rm --name $USER --gpus all --network host --shm-size 2g "
            '--device /dev/infiniband -e NCCL_IB_HCA="=$HCA" job vllm serve M -tp 2 --nnodes 2 --node-rank $1 \\\n'
            "  --gpu-memory-utilization 0.01\n"  # a container sees the real machine's memory
        )
        write({"job.sh": script}, lab.directory)
        result = lab.inspect("cluster", lab.directory / "job.sh", "--hosts", "host-[0-1]", "--json")
        report = json.loads(result.stdout)
        assert (found(report), report["nccl_versions"], report["live_run"]) == ({}, ["2.30.7"], "done")
        assert report["ranks"][0]["devices"] == ["rocep1s0f1"]
        result = lab.inspect("verify", lab.directory / "job.sh", "--hosts", "host-[0-1]")
        assert result.returncode == 0 and "2.30.7" in result.stdout
        result = lab.inspect("env", lab.directory / "job.sh")
        assert result.returncode == 2 and "--hosts" in result.stderr


def test_a_file_names_its_hosts_and_each_of_them_is_asked_for_the_weights():
    with Lab(load("pair")) as lab:
        index = json.dumps({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}})
        for host, shards in {"host-0": "ab", "host-1": "a"}.items():
            folder = config(lab.home(host) / ".cache/huggingface/hub/models--org--M/snapshots/abc", "dense").parent
            write(
                {"model.safetensors.index.json": index} | {f"{name}.safetensors": "x" * 999 for name in shards}, folder
            )
        script = "#!/bin/sh\n#SBATCH -N2 -w host-[0-1]\nHF_HUB_OFFLINE=1 srun vllm serve org/M -tp 2 --nnodes 2\n"
        write({"job.sbatch": script}, lab.directory)
        report = json.loads(lab.inspect("cluster", lab.directory / "job.sbatch", "--no-run", "--json").stdout)
    assert found(report) == {"model-files": ["host-1"]}
    assert "hf download org/M" in only(report, "model-files")["fix"]
