"""Constructed models with published sizes, and `inspect plan` run in this process."""

import json
from contextlib import redirect_stdout
from functools import cache
from io import BytesIO, TextIOWrapper
from pathlib import Path

from typer.main import get_command

from inspector.cli import app
from inspector.inputs.words import split

FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
MODELS = {
    "dense": {
        "model_type": "qwen3", "num_attention_heads": 64, "num_key_value_heads": 8, "hidden_size": 5120,
        "intermediate_size": 25600, "num_hidden_layers": 64, "vocab_size": 151936,
    },
    "gpt2": {"model_type": "gpt2", "n_head": 12, "n_embd": 768, "n_inner": None, "n_layer": 12, "vocab_size": 50257},
    "moe": {
        "model_type": "qwen3_moe", "num_attention_heads": 64, "num_key_value_heads": 4, "hidden_size": 4096,
        "intermediate_size": 12288, "moe_intermediate_size": 1536, "num_experts": 128, "mlp_only_layers": [],
        "decoder_sparse_step": 1, "num_hidden_layers": 94, "vocab_size": 151936, "quantization_config": FP8,
    },
    "latent": {
        "model_type": "deepseek_v3", "num_attention_heads": 128, "num_key_value_heads": 128, "kv_lora_rank": 512,
        "hidden_size": 7168, "intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256,
        "n_shared_experts": 1, "first_k_dense_replace": 3, "num_hidden_layers": 61, "vocab_size": 129280,
        "quantization_config": FP8,
    },
    "demo": {
        "vocab_size": 129280, "dim": 7168, "inter_dim": 18432, "moe_inter_dim": 2048, "n_layers": 61, "n_heads": 128,
        "n_routed_experts": 256, "n_shared_experts": 1, "dtype": "fp8",
    },
}  # fmt: skip


def config(folder, name, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(MODELS[name] | changes, indent=1))
    return folder / "config.json"


@cache
def command():
    return get_command(app)


def run(*arguments):
    """The exit status and the output. Bad input raises InputError."""
    output = TextIOWrapper(BytesIO(), "utf-8")
    with redirect_stdout(output):
        status = command().main([str(word) for word in arguments], standalone_mode=False)
    output.seek(0)
    return status, output.read()


def plan(line, *options):
    """The JSON report of `inspect plan OPTIONS LINE`."""
    status, text = run("plan", "--json", *options, *split(line))
    report = json.loads(text)
    assert status == {"ready": 0, "not-ready": 1, "unknown": 3}[report["verdict"]]
    return report


def codes(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


def said(report, code):
    """The message and the evidence of the one error with this code."""
    (found,) = [finding for finding in report["findings"] if finding["code"] == code and finding["severity"] == "error"]
    return "\n".join([found["message"], *found["evidence"]])


def groups(report, kind):
    return [communicator["ranks"] for communicator in report["communicators"] if communicator["kind"] == kind]


def offers(report):
    return [alternative["flags"] for alternative in report["plan"]["alternatives"]]


def write(files, folder="."):
    """Write these texts, by their paths."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
