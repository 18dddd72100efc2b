"""A lower bound on the memory that a model's weights take on each rank."""

import re
from collections.abc import Mapping
from typing import Any

from inspector.facts.launch import Launch, Shape
from inspector.facts.snapshot import Gpu, Host, Memory
from inspector.model.parallelism.engine import Engine

# In these families every layer has a gated MLP of three matrices, or experts that are such MLPs.
GATED_FAMILIES = re.compile(
    r"llama$|mistral$|mixtral|qwen[23]|deepseek_v[23]|glm4|gemma[23]|minimax_m2|gpt_oss|kimi_k2"
)
QUANTISED_NAME = re.compile(r"(?i)fp[48]|int[248]|awq|gptq|gguf|w[248]a\d|\dbit|exl\d|aqlm")
FEWEST_BITS = 2  # of a quantisation that is not known
# A checkpoint may hold parts that are not loaded, such as a vision tower or a draft head.
LOADED_SHARE = 0.9
GB10_MEMORY = 128 << 30


def bits_per_weight(config: Mapping[str, Any], source: str) -> int:
    quantization = config.get("quantization_config")
    if not isinstance(quantization, dict):
        # ModelOpt describes its quantisation in another file, so the name must serve.
        return FEWEST_BITS if QUANTISED_NAME.search(source) else 16
    if quantization.get("quant_method") == "fp8" and "expert_dtype" not in config:
        return 8
    bits = quantization.get("bits")
    return bits if type(bits) is int and 1 <= bits <= 16 else FEWEST_BITS


def from_config(shape: Shape, config: Mapping[str, Any], dense_layers: int) -> int | None:
    """Return the bytes of the embedding and the MLPs alone, or None for a family whose layers may be otherwise."""
    if not (GATED_FAMILIES.match(shape.family) and shape.hidden and shape.layers):
        return None
    if not shape.experts:
        widths = shape.layers * (shape.intermediate or 0)
    elif config.get("mlp_only_layers") or config.get("decoder_sparse_step", 1) != 1:
        return None
    else:
        widths = max(shape.layers - dense_layers, 0) * shape.experts * (shape.expert_intermediate or 0)
    parameters = shape.hidden * (3 * widths + (shape.vocabulary or 0))
    return min(parameters * bits_per_weight(config, shape.source) // 8, 1 << 62)


def total_bytes(launch: Launch) -> int | None:
    """Return the least that the model takes on all its ranks together, or None if that cannot be told."""
    shape = launch.shape
    if not shape or "offload" in launch.choices or launch.overrides:
        return None
    sizes = [copy.bytes for copy in launch.copies.values() if copy and copy.bytes and not copy.missing]
    total = int(min(sizes) * LOADED_SHARE) // (2 if shape.is_float32 else 1) if sizes else shape.weight_bytes
    method = launch.choices.get("quantization")
    if total and method:  # the engine may quantise a 16-bit checkpoint as it loads it
        return total // (2 if method == "fp8" else 4)
    return total


def bytes_per_rank(engine: Engine) -> int | None:
    """Return the least that some rank must hold. Only servers are judged: a trainer may keep its weights elsewhere."""
    total = total_bytes(engine.launch)
    if total is None or engine.LAUNCHER == "torchrun":
        return None
    has_experts = engine.shape and engine.shape.experts
    share = total // (engine.world if has_experts else engine.tp * engine.pp)
    offloaded = re.fullmatch(r"(\d{1,6})(\.\d*)?", engine.launch.choices.get("offloaded_gib", "0"))
    return max(share - ((int(offloaded[1]) + bool(offloaded[2])) << 30), 0) if offloaded else None


def free_memory(host: Host, gpu: Gpu) -> int | None:
    if gpu.integrated:
        return host.known.memory.available if host.known and isinstance(host.known.memory, Memory) else None
    return gpu.free_memory if isinstance(gpu.free_memory, int) else None


def capacity(host: Host, gpu: Gpu) -> int | None:
    """Return a GPU's memory, which on a GB10 is the host's. An older saved run has only what was free."""
    if gpu.total_memory:
        return gpu.total_memory
    if "GB10" in gpu.name:
        return GB10_MEMORY
    return free_memory(host, gpu) if gpu.processes == [] else None
