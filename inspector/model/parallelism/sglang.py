"""SGLang. Paths are those under sglang/srt."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from inspector.facts.launch import Launch, Shape
from inspector.facts.run import Operation
from inspector.model.parallelism import sharding
from inspector.model.parallelism.engine import (
    REDUCE_AND_GATHER,
    Breach,
    Engine,
    Group,
    divisors,
    groups_along,
    never_joined,
)
from inspector.model.parallelism.sharding import must_divide

FAMILIES_WITHOUT_ATTENTION_DP = ("llama", "mistral", "mixtral", "qwen2")


class Sglang(Engine):
    RELEASE = "SGLang 0.5.23"
    LAUNCHER = "sglang"
    NUMBERS: ClassVar = {
        "tp": "--tp-size --tp --tensor-parallel-size --tensor-parallel -tp",
        "pp": "--pp-size --pipeline-parallel-size --pipeline-parallel --pp -pp",
        "dp": "--dp-size --dp --data-parallel-size --data-parallel -dp",
        "ep": "--ep-size --ep --expert-parallel-size --expert-parallel",
        "attn_dp": "--attn-dp-size --attention-data-parallel-size --attn-dp",
        "attn_cp": "--attn-cp-size --attention-context-parallel-size --attn-cp",
        "moe_dp": "--moe-dp-size --moe-data-parallel-size",
        "dense_tp": "--moe-dense-tp-size",
        "redundant": "--ep-num-redundant-experts",
        "nnodes": "--nnodes",
        "node_rank": "--node-rank",
        "base_gpu": "--base-gpu-id",
        "gpu_step": "--gpu-id-step",
    }
    SWITCHES: ClassVar = {
        "dp_attention": "--enable-dp-attention",
        "symmetric": "--enable-symm-mem",
        "deterministic": "--enable-deterministic-inference",
        "head_exchange": "--enable-tp-lm-head-all-to-all",
        "dp_head": "--enable-dp-lm-head",
    }
    CHOICES: ClassVar = {
        "all2all": "--moe-a2a-backend",
        "role": "--disaggregation-mode",
        "revision": "--revision",
        "memory_fraction": "--mem-fraction-static",
        "quantization": "--quantization --torchao-config",
        "offloaded_gib": "--cpu-offload-gb",
        "offload": "--offload-group-size --kt-weight-path",
    }
    MAY_BE_ZERO = ("node_rank", "base_gpu", "redundant")
    SPLIT: ClassVar = {"tp": "TP", "pp": "PP", "dp": "DP", "attn_dp": "attention DP", "ep": "EP"}

    @staticmethod
    def with_attention_dp(launch: Launch) -> Launch:
        """Return the launch with `--dp-size N --enable-dp-attention` read as `--attn-dp-size N`.

        arg_groups/parallel_hook.py does the same.
        """
        if launch.on("dp_attention") and launch.size("attn_dp") == 1:
            return launch.changed(attn_dp=launch.size("dp"), dp=None)
        return launch

    @property
    def uses_all_to_all(self) -> bool:
        """Whether tokens reach their experts through an all-to-all backend."""
        return self.launch.choices.get("all2all", "none") != "none"

    @property
    def ep(self) -> int:
        return self.tp if self.uses_all_to_all else self.launch.size("ep")

    @property
    def attention_parts(self) -> int:
        """The number of parts into which attention DP and CP cut a TP group."""
        return self.launch.size("attn_dp") * self.launch.size("attn_cp")

    @cached_property
    def devices(self) -> list[list[int]]:
        """Each host's CUDA ordinals, as entrypoints/engine.py and managers/data_parallel_controller.py give them."""
        base, step = self.launch.numbers.get("base_gpu", 0), self.launch.size("gpu_step")
        stages_per_host = max(self.pp // self.nodes, 1)
        tp_per_host = self.tp // max(self.nodes // self.pp, 1)
        ordinals = [
            base + replica * self.tp * self.pp * step + stage * tp_per_host + rank * step
            for replica in range(self.dp)
            for stage in range(stages_per_host)
            for rank in range(tp_per_host)
        ]
        return [ordinals] * self.nodes

    def refusals(self) -> Iterator[Breach]:
        """Yield the refusals of arg_groups/{validation,parallel}_hook.py."""
        replica, nodes = self.tp * self.pp, self.nodes
        if self.dp > 1 and self.launch.size("attn_dp") > 1:
            error = "data-parallel replicas combined with attention data parallelism are not supported."
            yield Breach("--dp-size cannot be combined with --attn-dp-size", error)
        elif self.dp > 1 and nodes > 1 and replica % nodes == 0:
            error = (
                "multi-node data-parallel replicas are not supported; use attention DP (--attn-dp-size) across nodes"
            )
            yield Breach(f"DP {self.dp} makes replicas, which cannot span hosts", error)
        elif replica % nodes:
            text = f"TP x PP = {replica} cannot be shared evenly by {nodes} hosts"
            yield Breach(text, "tp_size must be divisible by number of nodes")
        elif self.pp % nodes and nodes % self.pp:
            text = f"neither of PP {self.pp} and --nnodes {nodes} divides the other, so some ranks never start"
            yield Breach(text, never_joined(min(replica - 1, sum(map(len, self.devices))), replica))
        else:
            yield from super().refusals()

    def rules(self) -> Iterator[Breach]:
        """Yield the broken rules. The vocabulary has none, as it is padded (layers/vocab_parallel_embedding.py)."""
        shape, tp = self.shape, self.tp
        moe_parts = self.ep * self.launch.size("moe_dp")
        error = "assert cfg.tp_size % cfg.attn_dp_size == 0"
        if self.launch.size("attn_cp") > 1:
            error = "tp_size must be divisible by attn_dp_size * attn_cp_size"
        yield from must_divide(tp, "TP {}", self.attention_parts, "attention DP", error)
        yield from must_divide(tp, "TP {}", moe_parts, "EP", f"tp_size {tp} must be divisible by ep_size {self.ep}")
        if self.pp > 1:
            yield from sharding.stages(self.launch, "SGLANG_PP_LAYER_PARTITION")
        if not shape:
            return
        if tp % self.attention_parts == 0:
            yield from self.attention_rules(shape)
        dense_tp = self.launch.numbers.get("dense_tp", tp) if shape.experts else tp
        yield from sharding.mlp(shape, shape.intermediate, "the intermediate size {}", dense_tp, "tp_size")
        if shape.experts and tp % moe_parts == 0:
            yield from self.expert_rules(shape, shape.experts + self.launch.numbers.get("redundant", 0))

    def attention_rules(self, shape: Shape) -> Iterator[Breach]:
        """Yield a breach if the attention heads or the KV heads cannot be shared by the ranks that hold them."""
        if shape.family in FAMILIES_WITHOUT_ATTENTION_DP:
            parts, variable = self.tp, "tp_size"
        else:
            parts, variable = self.tp // self.attention_parts, "attn_tp_size"
        name = "TP" if parts == self.tp else "TP / attention DP ="
        heads = "self.total_num_heads" if shape.kv_heads else "num_heads"
        yield from must_divide(shape.heads, "the {} attention heads", parts, name, f"assert {heads} % {variable} == 0")
        yield from sharding.kv_heads(shape, parts, name, variable)

    def expert_rules(self, shape: Shape, expert_count: int) -> Iterator[Breach]:
        """Yield the rules that the experts break.

        They are in layers/moe/fused_moe_triton/layer.py and model_executor/model_runner_components/moe_ep_setup.py.
        """
        size, what = shape.expert_intermediate, "the experts' intermediate size {}"
        parts = self.tp // self.ep // self.launch.size("moe_dp")
        name = "TP" if parts == self.tp else "TP / EP ="
        shared_experts_unsplit = self.launch.env.get("SGLANG_SHARED_EXPERT_TP1", "0").lower() in ("1", "true")
        if size and size % parts:
            error = "assert intermediate_size % self.moe_tp_size == 0"
            if shape.block:
                error = f"moe_intermediate_size {size} must be divisible by moe_tp_size ({parts})"
            yield from must_divide(size, what, parts, name, error)
        elif size and shape.block and size // parts % shape.block[0] and not shared_experts_unsplit:
            error = (
                f"For quantized MoE models, please make sure (moe_intermediate_size={size} / moe_tp_size={parts}) "
                f"% weight_block_size_n={shape.block[0]} == 0"
            )
            yield sharding.partial_fp8_block(size, what, parts, name, shape.block[0], error)
        error = "assert self._num_global_routed % storage_ep_size == 0"
        yield from must_divide(expert_count, "the {} experts", self.ep, "EP", error)
        if not (self.uses_all_to_all or shared_experts_unsplit):
            what = "the shared experts' intermediate size {}"
            yield from sharding.mlp(shape, shape.shared_intermediate, what, self.tp, "tp_size")

    def groups(self) -> Iterator[Group]:
        """Yield the groups of distributed/parallel_state.py.

        The last stage sends to the first (managers/scheduler_pp_mixin.py).
        """
        grid = {"tp": self.tp, "pp": self.pp, "dp": self.dp}
        operations: tuple[Operation, ...] = ("all_reduce", "all_gather")
        if self.attention_parts > 1:
            operations += ("reduce_scatter",)
        # A decode node that is all attention DP exchanges its logits by default (arg_groups/overrides.py).
        decodes = self.launch.choices.get("role") == "decode" and self.launch.size("attn_dp") == self.tp
        if self.launch.on("head_exchange") or (decodes and not self.launch.on("dp_head")):
            operations += ("all_to_all",)
        yield from groups_along(grid, "tp", "TP", operations)
        yield from groups_along(grid, "pp", "PP", ("all_reduce", "send_recv_neighbours"))
        if self.attention_parts > 1 and self.tp % self.attention_parts == 0:
            inner = {"tp": self.tp // self.attention_parts, "cp": self.launch.size("attn_cp")}
            inner["rest"] = self.world // (inner["tp"] * inner["cp"])
            yield from groups_along(inner, "tp", "attention TP", REDUCE_AND_GATHER)
            yield from groups_along(inner, "cp", "attention CP", REDUCE_AND_GATHER)
        # With a smaller EP the experts' sums go over the TP group (layers/moe/utils.py).
        if self.ep * self.launch.size("moe_dp") == self.tp and (not self.shape or self.shape.experts):
            operations = ("all_reduce", "all_to_all") if self.uses_all_to_all else ("all_reduce",)
            yield from groups_along({"ep": self.ep, "rest": self.world // self.ep}, "ep", "EP", operations)

    def settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the NCCL variables that entrypoints/engine.py and arg_groups/attention_hook.py set."""
        values = {}
        if self.launch.on("symmetric") or "NCCL_CUMEM_ENABLE" not in environment:
            values["NCCL_CUMEM_ENABLE"] = "1" if self.launch.on("symmetric") else "0"
        if self.launch.on("deterministic") and self.tp > 1:
            values["NCCL_ALGO"] = "allreduce:tree"
        return values

    def variants(self, limit: int) -> Iterator[Launch]:
        base = replace(self.launch.changed(node_rank=None, dp_attention=None), spread=True)
        has_experts = self.shape.experts if self.shape else self.launch.size("ep") > 1
        for split in self.splits(limit):
            sizes = divisors(split["tp"])
            nearest_attention_dp = min(sizes, key=lambda size: abs(size - self.launch.size("attn_dp")))
            ep_sizes = sizes if has_experts and not self.uses_all_to_all else [1]
            for ep in ep_sizes:
                yield base.changed(**split, attn_dp=nearest_attention_dp, ep=ep)

    def describe(self, before: Engine | None = None) -> str:
        sizes = {name: f"{self.SPLIT[name]} {self.launch.size(name)}" for name in ("tp", *self.sizes_to_name(before))}
        within_tp = [sizes.pop(name) for name in ("attn_dp", "ep") if name in sizes]
        text = " x ".join(sizes.values())
        if within_tp:
            text += f", with {' and '.join(within_tp)}"
        return text

    def flags(self, before: Engine) -> list[str]:
        words = super().flags(before)
        if before.launch.on("dp_attention") and self.dp == 1:  # the older spelling, which every release takes
            return [word.replace("--attn-dp-size", "--enable-dp-attention --dp-size") for word in words]
        return words
