"""Each format is read back by its real consumer, with a value that needs quoting."""

import io
import json
import os
import subprocess
import sys
from itertools import pairwise

import pytest
import yaml
from dotenv import dotenv_values

from inspector.agent.settings import read_conf
from inspector.checks.context import Context
from inspector.cli.env import FORMATS
from inspector.errors import InputError
from inspector.facts.run import Run
from inspector.model.nccl.block import Block, Line
from inspector.report import formats
from tests.support import facts
from tests.support.command import inspect, saved

AWKWARD = "a b'c\"d$HOME`id`#e;\\f: *"
COMMON = {"NCCL_IB_HCA": "=rocep1s0f0,^x", "NCCL_ALGO": AWKWARD, "NCCL_IB_MERGE_NICS": "0", "NCCL_PROTO": ""}
OWN = {"host-0": {"NCCL_IB_TC": "first"}, "host-1": {"NCCL_IB_TC": AWKWARD}}
DOTENV_VALUES = ["ring;allreduce:tree", 'a "b" $HOME `id` #c \\d', "it's #1"]
SHOW = "import json, os; print(json.dumps({k: v for k, v in os.environ.items() if k.startswith('NCCL_')}))"


def rendered(name, only=None, common=COMMON):
    def lines(values):
        return [Line(name, value, "a reason\nexit 9") for name, value in values.items()]

    hosts = {host: lines(values) for host, values in OWN.items()}
    block = Block(("host-0", "host-1"), lines(common), hosts, lines({"NCCL_OLD": ""}), False, False)
    return formats.render(block, Context(Run(facts.snapshot("pair"))), name, only)


def run_script(script, folder, **programs):
    """Runs a block with those programs on PATH, and a command that prints the NCCL settings that it got."""
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "NCCL_OLD": "1"}
    command = ["bash", "-euc", script, "bash", sys.executable, "-Sc", SHOW]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("host", OWN)
def test_shell_picks_its_own_host(host, tmp_path):
    assert json.loads(run_script(rendered("shell") + '"$@"', tmp_path, uname=f"echo {host}")) == COMMON | OWN[host]
    assert json.loads(run_script(rendered("shell", host) + '"$@"', tmp_path)) == COMMON | OWN[host]


def test_slurm_gives_each_task_its_hosts_values(tmp_path):
    srun = 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"'
    assert json.loads(run_script(rendered("slurm"), tmp_path, uname="echo host-1", srun=srun)) == COMMON | OWN["host-1"]


def test_docker_flags(tmp_path):
    words = run_script(rendered("docker", "host-1"), tmp_path, docker="printf '%s\\n' \"$@\"").splitlines()
    assert dict(word.split("=", 1) for flag, word in pairwise(words) if flag == "-e") == COMMON | OWN["host-1"]
    assert "--network host --ipc host --device /dev/infiniband --cap-add IPC_LOCK --ulimit memlock=-1" in " ".join(
        words
    )


@pytest.mark.parametrize("value", DOTENV_VALUES)
def test_dotenv_as_a_shell_and_python_dotenv_read_it(value, tmp_path):
    common = COMMON | {"NCCL_ALGO": value}
    text = rendered("dotenv", "host-0", common)
    assert dotenv_values(stream=io.StringIO(text), interpolate=False) == common | OWN["host-0"]
    assert json.loads(run_script(f'unset NCCL_OLD; set -a\n{text}"$@"', tmp_path)) == common | OWN["host-0"]


def test_dotenv_refuses_a_value_that_its_readers_would_disagree_on():
    with pytest.raises(InputError, match="another format"):
        rendered("dotenv")


def test_compose_and_sparkrun_are_yaml_with_text_values():
    service = yaml.safe_load(rendered("compose", "host-0"))["services"]["job"]
    assert {name: value.replace("$$", "$") for name, value in service["environment"].items()} == COMMON | OWN["host-0"]
    assert "$$HOME" in service["environment"]["NCCL_ALGO"] and service["network_mode"] == "host"
    assert yaml.safe_load(rendered("sparkrun")) == {"env": COMMON}


def test_nccl_conf_is_literal(tmp_path):
    (tmp_path / "nccl.conf").write_text(rendered("nccl.conf", "host-1"))
    assert read_conf(tmp_path / "nccl.conf") == COMMON | OWN["host-1"]


def test_spark_vllm_docker():
    common = COMMON | {"NCCL_ALGO": DOTENV_VALUES[1]}
    values = dotenv_values(stream=io.StringIO(rendered("spark-vllm-docker", common=common)), interpolate=False)
    launcher = {"CLUSTER_NODES": "192.0.2.1,192.0.2.2", "ETH_IF": "enP7s7", "IB_IF": "rocep1s0f1,roceP2p1s0f1"}
    assert values == launcher | {f"CONTAINER_{name}": value for name, value in common.items()}


@pytest.mark.parametrize("name", FORMATS.split())
def test_every_format_gives_the_reasons(name):
    has_no_room = name in ("json", "markdown")
    assert has_no_room != ("a reason exit 9" in rendered(name, common={"NCCL_ALGO": "Ring"}))


@pytest.mark.parametrize(("engine", "variable"), [("vllm", "VLLM_NCCL_SO_PATH"), ("tensorfold", "TF_NCCL_LIB")])
def test_the_markdown_note_is_short_and_names_no_host(tmp_path, engine, variable):
    note = inspect("env", saved(tmp_path, "ring4-sar-ring-gid-gap-pinned"), "--format", "markdown", "--engine", engine)
    parts = ["[NCCL 2.30.7](https://github.com/NVIDIA/nccl/releases/", "pip install", variable, "NCCL_ALGO=Ring"]
    parts += ["unset `NCCL_IB_GID_INDEX`", "first 24 bits", "inspect verify", "inspect cluster", "all_to_all"]
    assert [part for part in parts if part not in note.stdout] == []
    assert len(note.stdout.splitlines()) <= 10 and "host-" not in note.stdout and "192.0.2." not in note.stdout


def test_the_command_prints_json(tmp_path):
    result = inspect("env", saved(tmp_path, "ring4-sar-ring-gid-gap-pinned"), "--format", "json")
    block = json.loads(result.stdout)
    assert (result.returncode, block["unset"], list(block["hosts"])) == (0, ["NCCL_IB_GID_INDEX"], block["order"])


@pytest.mark.parametrize(
    ("source", "overlay", "cause"),
    [("ring4", {"nccl": "2.28.9"}, "2.30.7 or later"), ("ring4-sar-ring-cable-out", {}, "Reseat the cable")],
)
def test_where_no_setting_works_nothing_is_printed_and_the_cause_is_named(source, overlay, cause, tmp_path):
    result = inspect("env", saved(tmp_path, source, overlay))
    assert (result.returncode, result.stdout) == (1, "") and cause in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("template", "status", "output"),
    [
        (
            "{% for line in common %}{{ line.name }}:{{ line.value|shell }} {% endfor %}",
            0,
            "NCCL_IB_SUBNET_AWARE_ROUTING:1",
        ),
        ("\n{% for %}", 2, "own.j2:2"),
        ("{{ comon }}", 2, "'comon' is undefined"),
    ],
)
def test_a_users_own_template(template, status, output, tmp_path):
    (tmp_path / "own.j2").write_text(template)
    result = inspect("env", saved(tmp_path, "ring3"), "--template", tmp_path / "own.j2")
    assert result.returncode == status and output in result.stdout + result.stderr
