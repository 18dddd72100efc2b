"""The forms in which a launch arrives, and the tokens that come with it."""

import json

import msgspec
import pytest

from inspector import inputs
from inspector.commands import jobs
from inspector.errors import InputError
from inspector.inputs.job import Job
from inspector.inputs.words import split
from inspector.model.parallelism import reading
from tests.support.command import inspect
from tests.support.plans import config, plan, run

RECIPE = """\
name: Example
model: org/M
container: vllm-node
defaults:
  tensor_parallel: 2
  port: 8000
  api_key: SECRET
env:
  HF_TOKEN: SECRET
  NCCL_ALGO: Ring
command: |
  vllm serve {model} \\
    --port {port} --api-key {api_key} \\
    --speculative-config '{{"method": "mtp"}}' \\
    -tp {tensor_parallel} -pp 3
"""


def read(line):
    return reading.read(Job(tuple(split(line))))


@pytest.mark.parametrize(
    "line",
    [
        "vllm serve org/M -tp 2 -pp 3",
        "vllm serve org/M --tensor_parallel_size=2 --pipeline-parallel-size=3 --unknown -x --temperature -1",
        "vllm serve --trust-remote-code org/M -tp 8 -tp=2 -pp 3",
        "vllm serve --port 80 org/M --served-model-name a/b c/d -tp 2 -pp 3 2>&1 | tee -tp 9",
        "/opt/venv/bin/python3 -u -m vllm.entrypoints.openai.api_server --model org/M -tp 2 -pp 3",
        "python -m vllm.entrypoints.cli.main serve org/M -tp 2 -pp 3",
        "cd /w && export TP=2; nohup uv run vllm serve org/M -tp $TP -pp ${PP:-3} &",
        "ARGS='-tp 2 -pp 3' vllm serve org/M $ARGS",
        "'A=\"b c\" vllm serve org/M \\\n  -tp 2 \\\n  -pp 3'",
        "'$ vllm serve org/M --host <HEAD_IP> -tp 2 -pp=3 --port <N>'",
        "vllm serve org/M --tensor-parallel-s 2 --pipeline 3",
        "vllm serve org/M > log 2>&1 -tp 2 2>>errors -pp 3; echo -tp 9",
        "python -m sglang.launch_server --model-path org/M --tp-s 2 --pp 3",
        "vllm serve org/M --chat-template 'a # b' -tp 2 -pp 3 # it's not -tp 9",
        "MORE= PP=3 vllm serve $MORE org/M -tp ${TP:-${GPUS:-2}} -pp ${PP:?}",
        "vllm serve org/M \u2013tensor-parallel-size 2 -pp 3",
        "sudo docker run --rm -it --gpus all -p 80:80 vllm/vllm-openai:latest org/M -tp 2 -pp 3",
        "docker run --gpus all --entrypoint /bin/bash vllm/vllm-openai -lc 'A=1 vllm serve org/M -tp 2 -pp 3'",
        "docker exec -it node bash -i -c 'vllm serve org/M -tp 2 -pp 3'",
        "./launch-cluster.sh -n a,b exec vllm serve org/M -tp 2 -pp 3",
        "python3 -m sglang.launch_server --model-path org/M --tp 2 --pp-size 3",
        "sglang serve --model org/M --tensor-parallel-size 2 --pipeline_parallel_size=3",
    ],
)
def test_spellings_and_wrappers(line):
    launch = read(line)
    assert (launch.model, launch.numbers, launch.doubts) == ("org/M", {"tp": 2, "pp": 3}, [])


def test_deepseeks_readme_line_with_its_variables_unset():
    launch = read("torchrun --nnodes 2 --nproc-per-node 8 --node-rank --master-addr generate.py --config c.json")
    assert (launch.engine, launch.numbers, launch.model) == ("deepseek", {"nnodes": 2, "nproc": 8}, "c.json")


def test_torchruns_options_end_at_the_script():
    assert read("torchrun --nproc_per 16 train.py --nproc 2 --nnodes many").numbers == {"nproc": 16}


def test_a_container_that_asks_for_no_gpu_is_no_pass():
    assert plan("--gpus-per-host 8 -- docker run vllm/vllm-openai M -tp 2")["verdict"] == "unknown"
    assert plan("--gpus-per-host 8 -- docker run --gpus all vllm/vllm-openai M -tp 2")["verdict"] == "ready"


def test_only_what_docker_passes_on_reaches_the_engine(tmp_path):
    (tmp_path / "env").write_text("NCCL_A=file\nNCCL_B=file\n")
    line = "NCCL_C=1 NCCL_D=1 docker run -e NCCL_B=2 --env-file env -e NCCL_C img NCCL_E=3 vllm serve M"
    assert read(line).env == {"NCCL_A": "file", "NCCL_B": "2", "NCCL_C": "1", "NCCL_E": "3"}
    assert read("NCCL_A=1 docker exec -e NCCL_B=2 -eNCCL_C=3 x vllm serve M").env == {"NCCL_B": "2", "NCCL_C": "3"}


@pytest.mark.parametrize(
    ("line", "fault"), [('NCCL_ALGO="Ring"', "keeps the quotes"), ("NCCL_A=1 # b", "keeps"), ("export A=1", "refuses")]
)
def test_an_env_file_that_docker_reads_otherwise_is_no_pass(tmp_path, line, fault):
    (tmp_path / "env").write_text(f"PATH=$PATH:/x\n{line}\n")
    report = plan("--gpus-per-host 1 -- docker run --gpus all --env-file env i vllm serve M")
    assert report["verdict"] == "unknown" and f"env:2: Docker's --env-file {fault}" in str(report["unknown"])


def test_a_host_file_is_not_taken_for_a_broken_recipe(tmp_path):
    (tmp_path / "hostfile").write_text("a:1\n# the second\nb:1\n")
    assert plan("hostfile --gpus-per-host 1 --engine vllm --tp 2")["ranks"][1]["host"] == "b"


@pytest.mark.parametrize("flag", ["--max-num-batched-tokens 8k", "--tokenizer-mode auto", "--ssl-keyfile a/b.pem"])
def test_a_flag_that_only_sounds_secret_does_not_hide_the_model(flag):
    assert read(f"vllm serve {flag} org/M").model == "org/M"


def test_flags_win_over_the_engines_config_file(tmp_path):
    (tmp_path / "c.yaml").write_text("model: org/M\ntensor_parallel_size: 4\npipeline-parallel-size: 2\n")
    launch = read("vllm serve --config c.yaml -pp 3")
    assert (launch.model, launch.numbers) == ("org/M", {"tp": 4, "pp": 3})


@pytest.mark.parametrize(
    "rest",
    [
        *("--config absent.yaml", "'$ARGS'", "'$@'", "'$(cat flags)'", "'${BIG:+-tp 16}'"),
        *("--tensor-paralel-size 16", "--tp-size 16", "-tp16", "'&' vllm serve M -tp 16"),
        *("--max-num-batched-tokens 8192 '$ARGS'", "--api-key k '$ARGS'", "--hf-token k '$(cat flags)'"),
    ],
)
def test_sizes_that_may_be_hidden_are_no_pass(rest):
    assert plan(f"--gpus-per-host 8 -- vllm serve M {rest}")["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("arguments", "split"),
    [
        ("r.yaml", "TP 2 x PP 3"),
        ("--recipe r.yaml --tp 1", "PP 3"),
        ("-- sparkrun run r.yaml --tp 4", "TP 4 x PP 3"),
        ("more.yaml", "TP 4 x PP 3"),
        ("bare.yaml", "TP 4, with EP 2"),
    ],
)
def test_recipes(tmp_path, arguments, split):
    (tmp_path / "r.yaml").write_text(RECIPE)
    (tmp_path / "more.yaml").write_text("include: r\ndefaults: {tensor_parallel: 4}\n")
    (tmp_path / "bare.yaml").write_text(
        "model: a/b\nruntime: sglang\ndefaults: {tensor_parallel: 4, expert_parallel: 2}"
    )
    report = plan(f"--gpus-per-host 1 --nodes 12 {arguments}")
    assert (report["verdict"], report["plan"]["split"]) == ("ready", split)
    assert len({rank["host"] for rank in report["ranks"]}) == report["plan"]["gpus_needed"]


@pytest.mark.parametrize(
    "line",
    [
        "HF_TOKEN=SECRET NCCL_API_KEY=SECRET vllm serve M --api-key SECRET --hf-token=SECRET -tp 3",
        "vllm serve --api-key SECRET SECRET/2 -tp 3",
        "vllm serve --api_keys 1234 SECRET/2 '$SECRET' -tp 3",
        "vllm serve s3://user:SECRET@bucket/M --download-dir s3://SECRET@b",
        "docker run -e HF_TOKEN=SECRET --label SECRET img sh -c 'hf login --token SECRET && vllm serve M -tp 3'",
        "torchrun --rdzv-conf token=SECRET x.py --wandb SECRET SECRET/2",
        "r.yaml",
    ],
)
def test_no_token_is_shown_or_kept(tmp_path, line):
    (tmp_path / "r.yaml").write_text(RECIPE)
    assert b"SECRET" not in msgspec.json.encode(read(line))
    assert "SECRET" not in json.dumps(plan(f"--gpus-per-host 2 -- {line}"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name the launch"),
        ("vllm serve M", "put -- before"),
        ("-- python serve.py --api-key SECRET", "no engine is named"),
        ("-- vllm serve M -tp 0", "-tp must be a whole number from 1"),
        ("-- vllm serve M --data_parallel_size=-2", "not '-2'"),
        ("-- vllm serve M -tp hf_SECRET_of_some_length", "-tp must be a whole number"),
        ("-- vllm serve M -tp --api-key SECRET", "-tp has no value"),
        ("-- vllm serve M -tp '$TP'", r"is \$TP, which has no value"),
        ("-- vllm serve M -tp 60000 -dp 60000", "more than 65536 ranks"),
        ("-- torchrun --nproc-per-node 0 x.py", "--nproc-per-node must be"),
        ("""-- 'vllm serve M --api-key "SECRET'""", "no closing quotation"),
        ("-- docker run -e HF_TOKEN=SECRET", "names no image"),
        ("-- vllm serve M -tp\xa02", "no-break space"),
        ("--engine vllm --tp 0", "--tp must be a positive"),
        ("--engine vllm --gpus-per-host -1", "--gpus-per-host must be a positive"),
        ("--engine vlm", "not one of vllm"),
        ("--engine sglang -- vllm serve M", "the command runs vllm"),
        ("--engine vllm --tp 4 --ep 2", "always TP x DP"),
        ("--engine deepseek --pp 2", "deepseek has no PP"),
        ("--engine vllm --model absent/config.json", "absent/config.json: no such file"),
        ("--recipe hosts.yaml", "not a sparkrun or spark-vllm-docker recipe"),
        ("llama.yaml", "neither vLLM nor SGLang"),
        ("loop.yaml", "loop.yaml:1: include"),
        ("hosts.yaml", r"hosts.yaml:2: job.tp must be a whole number"),
    ],
)
def test_bad_input_names_its_cause_and_no_token(tmp_path, line, cause):
    (tmp_path / "hosts.yaml").write_text("hosts: [a]\njob: {engine: vllm, tp: 0}\n")
    (tmp_path / "llama.yaml").write_text("model: m\ncommand: llama-server --api-key SECRET\n")
    (tmp_path / "loop.yaml").write_text("include: loop\n")
    with pytest.raises(InputError, match=cause) as error:
        run("plan", *split(line))
    assert "SECRET" not in str(error.value)


def test_bad_input_has_status_2(tmp_path):
    (tmp_path / "config.json").write_text('{"num_attention_heads": 6')
    result = inspect("plan", "--engine", "vllm", "--model", tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and "truncated" in result.stderr


def test_the_job_block_finds_its_files_beside_hosts_yaml_and_takes_amendments(tmp_path):
    config(tmp_path / "site/M", "dense")
    (tmp_path / "site/r.yaml").write_text(RECIPE)
    (tmp_path / "site/hosts.yaml").write_text("hosts: ['n[1-6]']\njob:\n  recipe: r.yaml\n  model: M\n")
    report = plan("site/hosts.yaml --gpus-per-host 1")
    assert (report["verdict"], report["plan"]["model"]["heads"], report["ranks"][5]["host"]) == ("ready", 64, "n6")
    assert plan("site/hosts.yaml --gpus-per-host 8 --tp 3")["findings"][0]["code"] == "indivisible"


def test_the_commands_variables_beat_hosts_yaml_and_lose_to_the_option(tmp_path):
    path = tmp_path / "hosts.yaml"
    job = "NCCL_A=job NCCL_B=job VLLM_HOST_IP=192.0.2.1 CUDA_VISIBLE_DEVICES=1 vllm serve M"
    path.write_text(f"hosts: [a, b]\nenv: {{NCCL_A: file, NCCL_B: file}}\njob: {job}\n")
    hosts = inputs.load(path, ["NCCL_B=option"])
    for host in jobs.with_variables(hosts, jobs.launch_of(hosts)):
        assert jobs.values(host.env) == {"NCCL_A": "job", "NCCL_B": "option"}


def test_each_host_may_have_its_own_line_of_the_same_launch(tmp_path):
    text = "hosts:\n- {name: a, job: vllm serve M -tp 2 -n 2 -r 0}\n- {name: b, job: vllm serve M -tp %d -n 2 -r 1}\n"
    (tmp_path / "hosts.yaml").write_text(text % 2)
    assert plan("hosts.yaml --gpus-per-host 1")["verdict"] == "ready"
    (tmp_path / "hosts.yaml").write_text(text % 4)
    with pytest.raises(InputError, match=r"hosts\.yaml:3: this job differs"):
        plan("hosts.yaml --gpus-per-host 1")
