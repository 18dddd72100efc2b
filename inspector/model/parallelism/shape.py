"""A model's sizes, from a Hugging Face config.json or from one of DeepSeek's own files."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from inspector.agent.settings import printable
from inspector.errors import InputError
from inspector.facts.launch import Shape
from inspector.model.parallelism import weights

LANGUAGE_MODEL_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config")
# For each size, the keys under which model families write it. The first that is given counts.
KEYS = {
    "heads": "num_attention_heads n_heads n_head num_heads",
    "kv_heads": "num_key_value_heads n_kv_heads n_head_kv num_kv_heads multi_query_group_num num_attention_groups",
    "hidden": "hidden_size dim n_embd d_model",
    "vocabulary": "padded_vocab_size vocab_size",
    "layers": "num_hidden_layers n_layers n_layer num_layers",
    "intermediate": "intermediate_size inter_dim n_inner ffn_hidden_size ffn_dim hidden_dim",
    "dense_intermediate": "intermediate_size_mlp dense_intermediate_size",
    "experts": "n_routed_experts num_experts num_local_experts moe_num_experts",
    "expert_intermediate": "moe_intermediate_size moe_inter_dim",
    "shared_experts": "n_shared_experts num_shared_experts moe_num_shared_experts",
    "shared_intermediate": "shared_expert_intermediate_size moe_shared_expert_intermediate_size",
    "dense_layers": "first_k_dense_replace n_dense_layers num_dense_layers",
    "latent": "kv_lora_rank",
}
KNOWN_KEYS = frozenset(key for keys in KEYS.values() for key in keys.split())
# Dense models of some families keep the keys of their siblings with experts, and write 0 there.
ALWAYS_POSITIVE = ("heads", "kv_heads", "hidden", "vocabulary", "layers")
# What the demo takes where its file is silent (ModelArgs in inference/model.py, DeepSeek-V3 9b4e978).
DEEPSEEK_DEFAULTS = {"n_shared_experts": 2, "n_dense_layers": 1, "kv_lora_rank": 512}
NOT_A_CONFIG = "not a model's config.json"
HINT = "Give the one in the language model's folder."
MAX_BYTES = 16 << 20  # a quantised model may list the settings of every tensor
# Each pattern first tries a string, as group 1, so that nothing is taken out of one.
STRING = r"""("(?:[^"\\\n]|\\.)*"?)"""
COMMENT = re.compile(STRING + r"|(?://|#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
LAST_COMMA = re.compile(STRING + r"|,(?=\s*[}\]])")


class NoAttentionError(InputError):
    """The file describes a model, but not one whose rules are known."""


def without_comments_and_trailing_commas(text: str) -> str:
    """Return the text as strict JSON, with its lines where they were."""
    for pattern in (COMMENT, LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return text


def load(text: str, source: str) -> tuple[dict[str, Any], bool]:
    """Return the JSON object, and whether it was written as strictly as an engine may demand."""
    if not text.strip():
        raise InputError(f"{source}: the file is empty. Download it again.")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{source}: this is a Git LFS pointer and not the file. Run `git lfs pull`.")
    try:
        try:
            data, strict = json.loads(text), True
        except json.JSONDecodeError:
            data, strict = json.loads(without_comments_and_trailing_commas(text)), False
    except json.JSONDecodeError as error:
        cut_short = text.lstrip().startswith("{") and text.count("{") > text.count("}")
        cause = "truncated: the JSON stops before its end" if cut_short else f"not valid JSON ({error.msg})"
        hint = "Remove the ``` lines." if "```" in text else "It should be the model's whole config.json."
        raise InputError(f"{source}:{error.lineno}: {cause}. {hint}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: {NOT_A_CONFIG}: it is nested too deep, or a number is huge. {HINT}") from None
    if not isinstance(data, dict):
        raise InputError(f"{source}: {NOT_A_CONFIG}: it holds no JSON object. {HINT}")
    keys = language_model_keys(data)
    has_quoted_number = any(isinstance(keys.get(key), str) for key in KNOWN_KEYS)
    return data, strict and not has_quoted_number


def language_model_keys(data: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the innermost language model. Sizes outside it may be those of the vision tower."""
    while True:
        sections = [data[key] for key in LANGUAGE_MODEL_SECTIONS if isinstance(data.get(key), dict)]
        if not sections or not sections[0]:
            break
        inherited = {key: data[key] for key in ("model_type", "quantization_config") if key in data}
        data = inherited | sections[0]
    if "moe_inter_dim" in data:  # one of DeepSeek's own files
        return DEEPSEEK_DEFAULTS | data
    return data


def read_size(data: Mapping[str, Any], name: str, source: str) -> int | None:
    """Return the size that KEYS calls `name`, or None if the model has none."""
    for key in KEYS[name].split():
        value = data.get(key)
        if isinstance(value, list):  # one for each layer or modality
            value = next((entry for entry in value if entry), None)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str) and re.fullmatch("[0-9]{1,10}", value):
            value = int(value)
        if value is None or (value == 0 and name not in ALWAYS_POSITIVE and name != "intermediate"):
            continue
        if value == 0 and name == "intermediate" and read_size(data, "expert_intermediate", source):
            continue
        if type(value) is not int or not 0 < value <= 1 << 31:
            shown = "a list or a map" if isinstance(value, list | dict) else json.dumps(value)[:20]
            raise InputError(f"{source}: {key} must be a positive whole number, and is {shown}. Correct it.")
        return value
    return None


def fp8_block(data: Mapping[str, Any], source: str) -> tuple[tuple[int, int] | None, str]:
    """Return the block size of the quantised weights and the method's name, or (None, "") if there are no blocks."""
    if "moe_inter_dim" in data and data.get("dtype") == "fp8":
        return (128, 128), "fp8"
    config = data.get("quantization_config")
    if not isinstance(config, dict):
        return None, ""
    block, groups = config.get("weight_block_size"), config.get("config_groups")
    if isinstance(groups, dict):  # as compressed-tensors writes it
        for group in groups.values():
            if isinstance(group, dict) and isinstance(group.get("weights"), dict):
                block = block or group["weights"].get("block_structure")
    if not block:
        return None, ""
    is_pair = isinstance(block, list) and len(block) == 2
    if not (is_pair and all(type(side) is int and 0 < side < 1 << 31 for side in block)):
        raise InputError(f"{source}: weight_block_size must be two positive whole numbers, such as [128, 128].")
    return (block[0], block[1]), printable(str(config.get("quant_method", "fp8"))[:40])


def mlp_sizes(data: Mapping[str, Any], sizes: Mapping[str, int | None]) -> tuple[int | None, int | None, int | None]:
    """Return the intermediate sizes of the dense layers, of one expert, and of the shared experts together."""
    if not sizes["experts"]:
        return sizes["intermediate"], None, None
    # Where experts have no size of their own it is the plain one; where they have, that may belong to no layer.
    expert = sizes["expert_intermediate"] or sizes["intermediate"]
    has_dense_layers = sizes["dense_layers"] or data.get("mlp_only_layers") or data.get("decoder_sparse_step", 1) != 1
    dense = sizes["dense_intermediate"]
    if not dense and has_dense_layers and sizes["expert_intermediate"]:
        dense = sizes["intermediate"]
    shared = sizes["shared_intermediate"]
    if not shared and sizes["shared_experts"] and expert:
        shared = min(sizes["shared_experts"] * expert, 1 << 31)
    return dense, expert, shared


def read(config: dict[str, Any], source: str, overrides: Mapping[str, int]) -> Shape:
    """Return the model's sizes, with the command's `overrides` in place of the config's own keys."""
    data = language_model_keys(config) | dict(overrides)
    sizes = {name: read_size(data, name, source) for name in KEYS}
    heads = sizes["heads"]
    if not heads:
        if isinstance(config.get("model_type"), str) or "architectures" in config:
            raise NoAttentionError(
                f"{source}: not a language model's config.json: it has no num_attention_heads. {HINT}"
            )
        raise InputError(f"{source}: {NOT_A_CONFIG}: it has neither num_attention_heads nor n_heads. {HINT}")
    if sizes["latent"]:
        kv_heads = None
    elif data.get("multi_query") is True and not data.get("new_decoder_architecture"):
        kv_heads = 1
    else:
        kv_heads = sizes["kv_heads"] or heads
    dense, expert, shared = mlp_sizes(data, sizes)
    block, quantization = fp8_block(data, source)
    shape = Shape(
        source,
        heads,
        family=printable(str(data.get("model_type", ""))[:40]),
        kv_heads=kv_heads,
        hidden=sizes["hidden"],
        vocabulary=sizes["vocabulary"],
        layers=sizes["layers"],
        intermediate=dense,
        experts=sizes["experts"],
        expert_intermediate=expert,
        shared_intermediate=shared,
        block=block,
        quantization=quantization,
        is_float32="float32" in (data.get("torch_dtype"), data.get("dtype"), config.get("torch_dtype")),
    )
    return replace(shape, weight_bytes=weights.from_config(shape, data, sizes["dense_layers"] or 0))
