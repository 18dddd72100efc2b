"""Megatron-LM's training scripts. Paths are those under megatron/."""

from collections.abc import Iterator
from itertools import product
from typing import ClassVar

from msgspec.structs import replace

from inspector.facts.launch import Launch, Shape
from inspector.facts.run import Operation
from inspector.model.parallelism.engine import (
    COLLECTIVES,
    REDUCE_AND_GATHER,
    Breach,
    Engine,
    Group,
    divisors,
    groups_along,
)
from inspector.model.parallelism.sharding import must_divide
from inspector.model.parallelism.torchrun import Torchrun


class Megatron(Torchrun):
    RELEASE = "Megatron Core 0.20.0"
    NUMBERS: ClassVar = Torchrun.NUMBERS | {
        "tp": "--tensor-model-parallel-size",
        "pp": "--pipeline-model-parallel-size",
        "cp": "--context-parallel-size --ds-sequence-parallel-size",  # the second is Megatron-DeepSpeed's
        "ep": "--expert-model-parallel-size",
        "expert_tp": "--expert-tensor-parallel-size",
        "micro_batch": "--micro-batch-size",
        "global_batch": "--global-batch-size",
        "sequence": "--seq-length",
        "virtual_layers": "--num-layers-per-virtual-pipeline-stage",
        "layers": "--num-layers",
        "hidden": "--hidden-size",
        "heads": "--num-attention-heads",
        "kv_heads": "--num-query-groups",
        "intermediate": "--ffn-hidden-size",
        "experts": "--num-experts",
        "expert_intermediate": "--moe-ffn-hidden-size",
    }
    SWITCHES: ClassVar = {
        "grouped": "--group-query-attention",
        "swiglu": "--swiglu",
        "sharded_optimizer": "--use-distributed-optimizer --use-megatron-fsdp --use-torch-fsdp2",
        "pp_before_dp": "--use-tp-pp-dp-mapping",
        "embedding_layer": "--account-for-embedding-in-pipeline-split",
        "loss_layer": "--account-for-loss-in-pipeline-split",
        "custom_stages": "--pipeline-model-parallel-layout --decoder-first-pipeline-num-layers "
        "--decoder-last-pipeline-num-layers --hybrid-layer-pattern",
        "trims_batch": "--decrease-batch-size-if-needed",
    }
    CHOICES: ClassVar = {"dispatcher": "--moe-token-dispatcher-type", "cp_exchange": "--cp-comm-type"}
    SPLIT: ClassVar = {"tp": "TP", "cp": "CP", "pp": "PP", "ep": "EP", "expert_tp": "expert TP"}

    @staticmethod
    def shape_from_flags(launch: Launch) -> Shape | None:
        """Return the model that the flags describe, with the defaults of training/arguments.py."""
        numbers = launch.numbers
        heads, experts, hidden = numbers.get("heads"), numbers.get("experts"), numbers.get("hidden", 0)
        if not heads:
            return None
        default_width = hidden * 8 // 3 // 64 * 64 if launch.on("swiglu") else 4 * hidden
        width = numbers.get("intermediate") or default_width or None
        return Shape(
            "the command's flags",
            heads,
            kv_heads=launch.size("kv_heads") if launch.on("grouped") else heads,
            layers=numbers.get("layers"),
            intermediate=None if experts else width,
            experts=experts,
            expert_intermediate=numbers.get("expert_intermediate", width) if experts else None,
        )

    @property
    def replica(self) -> int:
        """The number of ranks that hold one copy of the dense layers."""
        return self.tp * self.pp * self.launch.size("cp")

    @property
    def expert_tp(self) -> int:
        return self.launch.numbers.get("expert_tp", self.tp)

    @property
    def expert_replica(self) -> int:
        """The number of ranks that hold one copy of the experts."""
        return self.expert_tp * self.launch.size("ep") * self.pp

    @property
    def fewest_ranks(self) -> int:
        return max(self.replica, self.expert_replica)

    def refusals(self) -> Iterator[Breach]:
        """Yield the refusals of training/arguments.py and core/parallel_state.py."""
        world = self.world
        if world % self.replica:
            error = f"world size ({world}) is not divisible by total_model_size (total_model_size={self.replica})"
            yield Breach(f"TP x PP x CP needs a multiple of {self.replica} GPUs, and the launch takes {world}", error)
        elif world % (size := self.expert_replica):
            error = f"world_size ({world}) is not divisible by expert_tensor_model_pipeline_parallel size ({size})"
            yield Breach(f"expert TP x EP x PP needs a multiple of {size} GPUs, and the launch takes {world}", error)
        else:
            yield from super().refusals()

    def rules(self) -> Iterator[Breach]:
        """Yield the broken rules of training/arguments.py and core/transformer/transformer_config.py.

        There is none for the vocabulary, which is padded to fit.
        """
        launch, shape = self.launch, self.shape
        yield from self.stage_rules(shape.layers if shape else launch.numbers.get("layers"))
        cp, ep = launch.size("cp"), launch.size("ep")
        if launch.on("sequence") and cp > 1:
            error = "seq-length should be a multiple of 2 * context-parallel-size if context-parallel-size > 1."
            yield from must_divide(launch.size("sequence"), "the sequence length {}", 2 * cp, "2 x CP =", error)
        experts = shape.experts if shape else launch.numbers.get("experts")
        if experts:
            error = "Number of experts should be a multiple of expert model parallel_size."
            yield from must_divide(experts, "the {} experts", ep, "EP", error)
        elif shape and ep > 1:
            error = "num_experts must be non None to use expert model parallelism"
            yield Breach(f"EP is {ep}, and the model has no experts", error)
        if launch.on("global_batch") and self.world % self.replica == 0 and not launch.on("trims_batch"):
            batch, micro, dp = launch.size("global_batch"), launch.size("micro_batch"), self.world // self.replica
            error = (
                f"global batch size ({batch}) is not divisible by micro batch size ({micro}) "
                f"times data parallel size ({dp})"
            )
            yield from must_divide(batch, "the global batch of {}", micro * dp, "micro batch x DP =", error)
        if shape:
            yield from self.tensor_parallel_rules(shape)

    def tensor_parallel_rules(self, shape: Shape) -> Iterator[Breach]:
        """Yield a breach for each part of a layer that TP, or the experts' TP, cannot split."""
        tp, query_groups = self.tp, shape.kv_heads
        error = f"num_attention_heads ({shape.heads}) must be a multiple of tensor_model_parallel_size ({tp})."
        yield from must_divide(shape.heads, "the {} attention heads", tp, "TP", error)
        if query_groups and query_groups != shape.heads and tp % query_groups:
            error = (
                f"num_query_groups ({query_groups}) must be a multiple or divisor of tensor_model_parallel_size ({tp})."
            )
            yield from must_divide(query_groups, "the {} query groups (KV heads)", tp, "TP", error)
        for size, what, parts, name in (
            (shape.intermediate, "the intermediate size {}", tp, "TP"),
            (shape.expert_intermediate, "the experts' intermediate size {}", self.expert_tp, "expert TP"),
        ):
            if size:
                yield from must_divide(size, what, parts, name, f"{size} is not divisible by {parts}")

    def stage_rules(self, layers: int | None) -> Iterator[Breach]:
        """Yield a breach if the layers cannot be dealt evenly to the PP stages, or to their virtual stages."""
        if not layers or self.launch.on("custom_stages"):
            return
        what = "the {} layers"
        for switch in ("embedding_layer", "loss_layer"):
            if self.launch.on(switch):
                layers += 1
                what = "the {} layers (counting embedding or loss)"
        virtual = self.launch.on("virtual_layers")
        error = "Number of layers should be divisible by the pipeline-model-parallel size"
        if virtual:
            error = "number of layers of the model must be divisible pipeline model parallel size"
        yield from must_divide(layers, what, self.pp, "PP", error)
        if virtual and layers % self.pp == 0:
            error = "number of layers per pipeline stage must be divisible number of layers per virtual pipeline stage"
            per_stage, per_virtual_stage = layers // self.pp, self.launch.size("virtual_layers")
            yield from must_divide(
                per_stage, "the {} layers of a stage", per_virtual_stage, "a virtual stage of", error
            )

    def grid(self, inner: dict[str, int], dp: int) -> dict[str, int]:
        """Return the axes of the ranks, fastest first: `inner`, and then DP and PP in the launch's order."""
        if self.launch.on("pp_before_dp"):
            return inner | {"pp": self.pp, "dp": dp}
        return inner | {"dp": dp, "pp": self.pp}

    def groups(self) -> Iterator[Group]:
        """Yield the groups of core/parallel_state.py.

        Barriers join all ranks, and the gradient norm those of one replica.
        """
        launch = self.launch
        grid = self.grid({"tp": self.tp, "cp": launch.size("cp")}, self.world // self.replica)
        gradient_operations = REDUCE_AND_GATHER if launch.on("sharded_optimizer") else ("all_reduce",)
        context_operations: tuple[Operation, ...] = (*REDUCE_AND_GATHER, "send_recv_neighbours")
        if "a2a" in self.choice("cp_exchange"):
            context_operations += ("all_to_all",)
        yield from groups_along(grid, "tp", "TP", COLLECTIVES)
        yield from groups_along(grid, "cp", "CP", context_operations)
        yield from groups_along(grid, "pp", "PP", ("send_recv_neighbours",))
        yield from groups_along(grid, "cp dp", "DP", gradient_operations)
        if launch.size("ep") > 1 or launch.on("experts") or (self.shape and self.shape.experts):
            expert_grid = self.grid({"tp": self.expert_tp, "ep": launch.size("ep")}, self.world // self.expert_replica)
            if self.choice("dispatcher") == "alltoall":
                yield from groups_along(expert_grid, "ep", "EP", ("all_to_all",))
            elif self.choice("dispatcher") == "flex":
                yield from groups_along(expert_grid, "tp ep", "EP", ("all_to_all",))
            yield from groups_along(expert_grid, "tp ep", "expert TP x EP", ("all_gather", "reduce_scatter"))
            yield from groups_along(expert_grid, "dp", "expert DP", gradient_operations)
        if self.pp > 1 and self.replica < self.world:
            yield from groups_along(grid, "tp pp", "replica", ("all_reduce",))
        yield from groups_along({"all": self.world}, "all", "world", ("all_reduce", "all_gather", "broadcast"))

    def choice(self, name: str) -> str:
        return self.launch.choices.get(name, "")

    def variants(self, limit: int) -> Iterator[Launch]:
        nearest = min(self.world, limit)
        whole_replicas = max(nearest // self.fewest_ranks, 1) * self.fewest_ranks
        power_of_two = 1 << (nearest.bit_length() - 1)
        for world in {nearest, whole_replicas, power_of_two} - {0}:
            if world > limit:
                continue
            base = self.resized(world)
            sizes = [size for size in divisors(world) if size <= 64]
            ep_sizes = [size for size in sizes if size <= self.launch.size("ep")]
            for tp, pp in product(sizes, sizes):
                if world % (tp * pp) == 0:
                    for ep in ep_sizes:
                        yield base.changed(tp=tp, pp=pp, ep=ep)

    def describe(self, before: Engine | None = None) -> str:
        sizes = {name: f"{self.SPLIT[name]} {self.launch.size(name)}" for name in self.sizes_to_name(before)}
        # The experts' sizes share out the same ranks again, so they are no factors of the world size.
        expert_sizes = [sizes.pop(name) for name in ("ep", "expert_tp") if name in sizes]
        factors = list(sizes.values())
        if self.world % self.replica == 0 and self.world > self.replica:
            factors.append(f"DP {self.world // self.replica}")
        text = " x ".join(factors) or "1 rank"
        if expert_sizes:
            text += f", with {' and '.join(expert_sizes)}"
        return text


def with_shape_from_flags(launch: Launch) -> Launch:
    """Return the launch with the model of its flags, from which Megatron builds it whatever a config.json says."""
    return replace(launch, shape=Megatron.shape_from_flags(launch) or launch.shape)
