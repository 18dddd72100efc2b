"""Divisibility, engine by engine."""

import json

import pytest

from inspector.errors import InputError
from tests.model.parallelism.test_gpus import SHORT
from tests.support.plans import FP8, MODELS, codes, config, offers, plan, run, said

VLLM, SGLANG = "vllm serve M", "python -m sglang.launch_server --model-path M"
MEGATRON = "torchrun --nproc-per-node 12 pretrain_gpt.py --num-layers 24 --hidden-size 1536 --num-attention-heads 24"
TP, PP = "--tensor-model-parallel-size", "--pipeline-model-parallel-size"
THIRDS = {"num_attention_heads": 48, "num_key_value_heads": 12, "intermediate_size": 6144, "vocab_size": 50257}
STRICT = {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {"block_structure": [128, 128]}}}}
BROKEN = [
    ("dense", {}, f"{VLLM} -tp 3", "attention heads (64) must be divisible by tensor parallel size (3)"),
    ("dense", THIRDS | {"vocab_size": 129280}, f"{VLLM} -tp 3", '"129280 is not divisible by 3"'),
    ("dense", THIRDS | {"vocab_size": 32001}, f"{VLLM} -tp 48 -dcp 5", "tp_size=48 must be divisible by dcp_size=5"),
    ("dense", THIRDS | {"num_key_value_heads": 8}, f"{VLLM} -tp 3", "self.total_num_kv_heads % tp_size"),
    ("dense", THIRDS | {"num_key_value_heads": 8}, f"{VLLM} -tp 12", "tp_size % self.total_num_kv_heads"),
    ("dense", THIRDS | {"intermediate_size": 4096}, f"{VLLM} -tp 3", "the intermediate size 4096"),
    ("dense", {"quantization_config": FP8}, f"{VLLM} -tp 16", "output_partition_size = 1600 is not divisible"),
    ("dense", {}, f"{VLLM} -tp 2 -ep", "Number of experts in the model must be greater than 0"),
    ("dense", {}, f"VLLM_PP_LAYER_PARTITION=30,30 {VLLM} -pp 2", "sum(partitions)=60 does not match"),
    ("dense", {}, f"SGLANG_PP_LAYER_PARTITION=32,32 {SGLANG} --pp-size 3", "len(partitions)=2 does not match"),
    ("dense", {}, f"VLLM_PP_LAYER_PARTITION=a,b {VLLM} -pp 2", "Invalid partition string: a,b"),
    ("dense", {}, f"{MEGATRON} --expert-model-parallel-size 2", "num_experts must be non None"),
    ("dense", {}, f"{MEGATRON} {PP} 12 --num-layers 30 --num-layers-per-virtual-pipeline-stage 1", "of the model must"),
    ("moe", {}, f"{SGLANG} --tp 4 --attn-dp-size 4 --attn-cp-size 2", "by attn_dp_size * attn_cp_size"),
    ("gpt2", {}, f"{VLLM} -pp 13", "more than the 12 layers"),
    ("moe", {}, f"{VLLM} -tp 2 -dp 5", "TP x DP = 10 does not divide the experts' intermediate size 1536"),
    ("moe", {}, f"{VLLM} -tp 32", "gate's and up's weight = 48 is not divisible"),
    ("moe", {"quantization_config": STRICT}, f"{VLLM} -tp 8", "gate's and up's weight = 192 is not divisible"),
    ("moe", {}, f"{VLLM} -dp 3 -ep --enable-eplb", "Got 128 experts and 3 EP ranks"),
    ("latent", {}, f"{VLLM} -tp 32 -ep", "output_partition_size = 576"),
    ("moe", {}, f"{SGLANG} --tp 8", "(moe_intermediate_size=1536 / moe_tp_size=8) % weight_block_size_n=128"),
    ("moe", {}, f"{SGLANG} --tp 4 --ep 3", "tp_size 4 must be divisible by ep_size 3"),
    ("moe", {}, f"{SGLANG} --tp 4 --dp 3 --enable-dp-attention", "Attention DP 3 does not divide TP 4"),
    ("moe", {}, f"{SGLANG} --tp 3 --attn-dp-size 3 --moe-a2a-backend deepep", "EP 3 does not divide the 128 experts"),
    ("latent", {}, f"{SGLANG} --tp 3", "assert num_heads % attn_tp_size == 0"),
    ("dense", {}, f"{MEGATRON} {TP} 4 --num-attention-heads 6", "num_attention_heads (6) must be a multiple"),
    ("dense", {}, f"{MEGATRON} {TP} 3 --group-query-attention --num-query-groups 8", "num_query_groups (8)"),
    ("dense", {}, f"{MEGATRON} {TP} 3 --swiglu", '"4096 is not divisible by 3"'),
    ("dense", {}, f"{MEGATRON} {PP} 4 --num-layers 30", "Number of layers should be divisible"),
    ("dense", {}, f"{MEGATRON} {PP} 4 --num-layers-per-virtual-pipeline-stage 4", "layers per virtual pipeline"),
    ("dense", {}, f"{MEGATRON} --num-experts 8 --expert-model-parallel-size 3", "Number of experts should be"),
    ("dense", {}, f"{MEGATRON} --micro-batch-size 2 --global-batch-size 32", "global batch size (32)"),
    ("dense", {}, f"{MEGATRON} --context-parallel-size 3 --seq-length 4096", "seq-length should be a multiple"),
    ("demo", {}, "torchrun --nproc-per-node 3 generate.py --config M/config.json", "Vocabulary size must be"),
    ("demo", {}, "torchrun --nproc-per-node 32 generate.py --config M/config.json", "must be divisible by 32"),
]


@pytest.mark.parametrize(("model", "changes", "line", "error"), BROKEN)
def test_a_size_that_does_not_divide(tmp_path, model, changes, line, error):
    config(tmp_path / "M", model, **changes)
    report = plan(f"--gpus-per-host 48 -- {line}")
    assert codes(report) == ["indivisible"] and error in said(report, "indivisible")
    assert report["plan"]["rules"] in said(report, "indivisible")


@pytest.mark.parametrize(
    ("model", "changes", "line"),
    [
        ("gpt2", {}, f"{VLLM} -tp 3"),  # 50257 is padded to 50304
        ("dense", THIRDS | {"vocab_size": 129280}, f"{SGLANG} --tp 3"),
        ("dense", {}, f"{VLLM} -tp 16 -pp 3"),
        ("dense", {}, f"VLLM_PP_LAYER_PARTITION=30,34 {VLLM} -pp 2"),
        ("dense", {}, f"{VLLM} -tp 3 --hf-overrides '{json.dumps(THIRDS)}'"),
        ("moe", {"intermediate_size": 7}, f"{VLLM} -tp 8"),  # no layer is dense, and the blocks are refined
        ("moe", {}, f"{VLLM} -tp 32 --moe-backend cutlass"),
        ("moe", {}, f"{VLLM} -dp 5 -ep"),
        ("moe", {}, f"""{VLLM} -dp 3 -ep --enable-eplb --eplb-config '{{"num_redundant_experts": 1}}'"""),
        ("moe", {}, f"{SGLANG} --tp 8 --ep 2"),
        ("moe", {}, f"{SGLANG} --tp 3 --dp 3 --enable-dp-attention"),
        ("latent", {"num_key_value_heads": 3}, f"{VLLM} -tp 8"),
        ("dense", {}, f"{MEGATRON} {TP} 3 --vocab-size 129280 --num-query-groups 8"),
        ("dense", {}, f"{MEGATRON} {PP} 4 --num-layers 30 --decoder-last-pipeline-num-layers 6"),
        ("dense", {}, f"{MEGATRON} {PP} 4 --num-layers 31 --account-for-loss-in-pipeline-split"),
    ],
)
def test_what_the_engine_pads_replicates_or_leaves_uneven_passes(tmp_path, model, changes, line):
    config(tmp_path / "M", model, **changes)
    report = plan(f"--gpus-per-host 48 -- {line}")
    assert report["verdict"] == "ready" and report["plan"]["model"]


@pytest.mark.parametrize("model", ["demo", "latent"])
def test_deepseeks_demo_on_3_5_and_8_ranks(tmp_path, model):
    path = config(tmp_path, model)
    three, five, eight = (plan(f"-- torchrun --nproc-per-node {n} generate.py", "--model", path) for n in (3, 5, 8))
    assert three["summary"].startswith("World size 3 does not divide the vocabulary of 129280")
    assert "vocab" not in json.dumps(five["findings"]).lower()
    assert "Number of experts must be divisible by world size (world_size=5)" in said(five, "indivisible")
    assert offers(five)[0] == "--nnodes 1 --nproc-per-node 4" and eight["verdict"] == "ready"


@pytest.mark.parametrize(
    ("model", "line", "nearest"),
    [
        ("dense", f"1 -- {VLLM} -tp 3 -n 3", "--tensor-parallel-size 1 --pipeline-parallel-size 3 --nnodes 3"),
        ("moe", f"8 -- {SGLANG} --tp 8", "--tp-size 8 --ep-size 2"),
        ("moe", f"5 -- {VLLM} -dp 5", "--data-parallel-size 5 --enable-expert-parallel"),
    ],
)
def test_the_nearest_plan_keeps_the_gpus_and_every_offer_passes_when_pasted(tmp_path, model, line, nearest):
    config(tmp_path / "M", model)
    found = offers(plan(f"--gpus-per-host {line}"))
    assert found[0] == nearest and len(found) == 3
    assert {plan(f"--gpus-per-host {line} {flags}")["verdict"] for flags in found} == {"ready"}


def test_the_language_models_sizes_are_taken_and_not_the_vision_towers(tmp_path):
    nested = {"num_attention_heads": 5, "quantization_config": FP8, "text_config": MODELS["dense"]}
    (tmp_path / "config.json").write_text(json.dumps(nested), "utf-16")
    model = plan("--engine vllm --model .")["plan"]["model"]
    assert (model["heads"], model["kv_heads"], model["block"]) == (64, 8, [128, 128])


def test_the_cache_gives_the_revision_that_the_engine_would_load(tmp_path):
    root = tmp_path / "own/hub/models--org--M"
    config(root / "snapshots/aaa", "dense")
    config(root / "snapshots/bbb", "gpt2")
    (root / "refs").mkdir()
    (root / "refs/main").write_text("aaa")
    for line, heads in [
        ("HF_HOME=own vllm serve org/M", 64),
        ("HF_HOME=own vllm serve org/M --revision bbb", 12),
        ("docker run --gpus all -v own:/root/.cache/huggingface vllm/vllm-openai --model org/M", 64),
        ("docker run --gpus all -v own/hub:/m img vllm serve /m/models--org--M/snapshots/bbb", 12),
    ]:
        assert plan(f"-- {line}")["plan"]["model"]["heads"] == heads


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "empty"),
        (json.dumps(MODELS["moe"])[:-1], "truncated"),
        ("<html>Access restricted</html>", "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("[" * 5000, "config.json"),
        ("[1]", "no JSON object"),
        ('{"auths": {}}', "not a model's config.json"),
        ('{"model_type": "resnet"}', "no num_attention_heads"),
        ('{"num_attention_heads": 0}', "num_attention_heads must be a positive"),
        ('{"n_heads": 8, "vocab_size": -1}', "vocab_size must be a positive"),
        ('{"n_heads": 8, "intermediate_size": 0}', "intermediate_size must be a positive"),
        ('{"n_heads": true}', "n_heads must be a positive"),
        ('{"n_heads": 8, "quantization_config": {"weight_block_size": [0, 1]}}', "weight_block_size"),
    ],
)
def test_a_bad_config_is_bad_input(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        plan("--engine vllm --model .")


def test_inspect_logs_knows_every_error_that_a_plan_quotes(tmp_path):
    quotes = {}
    for model, changes, line, _ in BROKEN:
        config(tmp_path / "M", model, **changes)
        quotes |= dict.fromkeys(quoted(plan(f"--gpus-per-host 48 -- {line}")), "indivisible")
    (tmp_path / "M/config.json").unlink()
    (tmp_path / "M").rmdir()
    for line, _ in SHORT:
        quotes |= dict.fromkeys(quoted(plan(f"--gpus-per-host {line}")), "gpu-count")
    missed = []
    for quote, code in quotes.items():
        line = f"    {quote}\nAssertionError" if quote.startswith("assert ") else f"AssertionError: {quote}"
        (tmp_path / "log").write_text(f'Traceback (most recent call last):\n  File "x.py", line 1, in f\n{line}\n')
        try:
            found = codes(json.loads(run("logs", "log", "--json")[1]))
        except InputError:
            found = []
        missed += [quote] * (found != [code] and "clients joined" not in quote)
    assert len(quotes) > 40 and not missed, "\n".join(missed)


def quoted(report):
    return [line.partition(': "')[2][:-1] for line in report["findings"][0]["evidence"] if ': "' in line]
