"""vLLM. Paths are those of its package."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import ceil, gcd
from typing import ClassVar

from msgspec.structs import replace

from inspector.facts.launch import Launch, Shape
from inspector.facts.run import Operation
from inspector.model.parallelism import sharding
from inspector.model.parallelism.engine import (
    COLLECTIVES,
    NO_GPU,
    REDUCE_AND_GATHER,
    Breach,
    Engine,
    Group,
    count_of_ranks,
    groups_along,
)
from inspector.model.parallelism.sharding import must_divide

VOCABULARY_PADDING = 64
SMALLEST_REFINED_BLOCK = 32
GATHERING_BACKENDS = ("allgather_reducescatter", "naive", "pplx")  # the last two now fall back on the first


class Vllm(Engine):
    RELEASE = "vLLM 0.33.0"
    LAUNCHER = "vllm"
    NUMBERS: ClassVar = {
        "tp": "--tensor-parallel-size -tp --tp --tensor-parallel",
        "pp": "--pipeline-parallel-size -pp --pp --pipeline-parallel",
        "dp": "--data-parallel-size -dp --dp --data-parallel",
        "pcp": "--prefill-context-parallel-size -pcp",
        "dcp": "--decode-context-parallel-size -dcp",
        "local_dp": "--data-parallel-size-local -dpl",
        "nnodes": "--nnodes -n",
        "node_rank": "--node-rank -r",
        "redundant": "--eplb-config.num-redundant-experts --num-redundant-experts",
    }
    SWITCHES: ClassVar = {
        "ep": "--enable-expert-parallel -ep",
        "eplb": "--enable-eplb",
        "external": "--data-parallel-external-lb -dpe --data-parallel-rank -dpn",
    }
    CHOICES: ClassVar = {
        "backend": "--distributed-executor-backend",
        "dp_backend": "--data-parallel-backend -dpb",
        "all2all": "--all2all-backend",
        "moe_backend": "--moe-backend",
        "revision": "--revision",
        "memory_fraction": "--gpu-memory-utilization",
        "quantization": "--quantization -q",
        "offloaded_gib": "--cpu-offload-gb",
        "offload": "--offload-group-size",
    }
    MAY_BE_ZERO = ("node_rank", "local_dp", "redundant")
    SPLIT: ClassVar = {"tp": "TP", "pcp": "PCP", "pp": "PP", "dp": "DP"}

    @property
    def replica(self) -> int:
        """The number of ranks that hold one copy of the model."""
        return self.tp * self.launch.size("pcp") * self.pp

    @property
    def world(self) -> int:
        return self.replica * self.dp

    @property
    def ordered(self) -> bool:
        """False under Ray, which sorts the hosts by their random ids (v1/executor/ray_utils.py)."""
        return "ray" not in (self.launch.choices.get("backend"), self.launch.choices.get("dp_backend"))

    @property
    def local_dp(self) -> int:
        """The number of replicas that a host runs or takes part in (engine/arg_utils.py)."""
        inferred = 1 if self.launch.on("external") else max(self.dp // self.launch.size("nnodes"), 1)
        return self.launch.numbers.get("local_dp", inferred)

    @property
    def hosts_per_replica(self) -> int:
        return max(self.launch.size("nnodes") // max(self.dp // self.local_dp, 1), 1)

    @property
    def nodes(self) -> int:
        """The number of hosts. Replicas on other hosts can also join by --data-parallel-address, with no --nnodes."""
        if not self.ordered:
            return self.launch.size("nnodes")
        return max(self.launch.size("nnodes"), ceil(self.dp / self.local_dp))

    @cached_property
    def devices(self) -> list[list[int]]:
        if not self.ordered:
            may_span_hosts = self.launch.env.get("VLLM_RAY_DP_PACK_STRATEGY") == "span"
            if self.launch.choices.get("dp_backend") == "ray" and self.dp > 1 and not may_span_hosts:
                return self.fill_hosts(unit=self.replica)
            return self.fill_hosts()
        if self.hosts_per_replica > 1:
            ranks_per_host = self.replica // self.hosts_per_replica
        else:
            ranks_per_host = self.replica * self.local_dp
        first_ranks = range(0, self.world, ranks_per_host)
        return [list(range(min(ranks_per_host, self.world - first))) for first in first_ranks]

    @staticmethod
    def in_order(launch: Launch) -> Launch:
        return replace(launch, choices={name: value for name, value in launch.choices.items() if value != "ray"})

    def settled(self) -> Engine:
        return super().settled() if self.ordered else self

    def refusals(self) -> Iterator[Breach]:
        """Yield the first refusal of engine/arg_utils.py, config/parallel.py and v1/executor/multiproc_executor.py."""
        nnodes, local = self.launch.size("nnodes"), self.local_dp
        count = self.launch.numbers.get("listed_gpus", self.world)
        if nnodes > 1 and not self.ordered:
            error = "nnodes > 1 can only be set when distributed executor backend is mp, uni or external_launcher."
            if self.launch.choices.get("dp_backend") == "ray":
                error = f"`--nnodes {nnodes}` requires `--data-parallel-backend mp`"
            yield Breach("--nnodes cannot be combined with Ray", error)
        elif self.world % nnodes:
            error = f"`--nnodes {nnodes}` must evenly divide the total world size ({self.world})."
            yield Breach(f"{count_of_ranks(self.world)} cannot be shared evenly by {nnodes} hosts", error)
        elif local > self.dp:
            error = f"data_parallel_size_local ({local}) must be <= data_parallel_size ({self.dp})"
            yield Breach(f"--data-parallel-size-local {local} is more than DP {self.dp}", error)
        elif nnodes > 1 and nnodes % (self.dp // local) and not self.launch.on("external"):
            error = f"nnodes ({nnodes}) must be divisible by the number of data parallel node groups"
            yield Breach(f"{nnodes} hosts cannot be shared evenly by DP {self.dp}, with {local} to a host", error)
        elif self.replica % (hosts := self.hosts_per_replica):
            error = f"global world_size ({self.replica}) must be divisible by nnodes_within_dp ({hosts})."
            yield Breach(f"a replica of {self.replica} ranks cannot be shared evenly by {hosts} hosts", error)
        elif self.ordered and count < len(self.devices[0]):
            error = f"local_rank {count} is out of bounds for assigned_physical_gpu_ids"
            yield Breach(f"a host runs {len(self.devices[0])} ranks, and --device-ids lists {count}", error)
        else:
            yield from super().refusals()

    def node_rank_error(self, rank: int) -> str:
        return f"`--node-rank` must be between 0 and {self.nodes - 1}; got `--node-rank {rank}`."

    def overflow(self, visible: int) -> str:
        if self.launch.choices.get("dp_backend") == "ray" and self.dp > 1:
            return f"Not enough resources to allocate {self.dp} placement groups"
        if not self.ordered:
            return "The number of required GPUs exceeds the total number of available GPUs in the placement group."
        counts_gpus = self.launch.size("nnodes") == 1 and "backend" not in self.launch.choices and self.world > 1
        if counts_gpus and visible < self.replica:  # this test leaves DP out
            return f"World size ({self.replica}) is larger than the number of available GPUs ({visible}) in this node."
        if not visible:
            return NO_GPU
        return f"DP adjusted local rank {visible} is out of bounds for {visible} devices."

    def rules(self) -> Iterator[Breach]:
        """Yield the broken rules of config/model.py and model_executor/layers/{vocab_parallel_embedding,linear}.py."""
        shape, tp, dcp = self.shape, self.tp, self.launch.size("dcp")
        if self.launch.size("pcp") == 1:
            yield from must_divide(tp, "TP {}", dcp, "DCP", f"tp_size={tp} must be divisible by dcp_size={dcp}.")
        if shape:
            error = f"Total number of attention heads ({shape.heads}) must be divisible by tensor parallel size ({tp})."
            yield from must_divide(shape.heads, "the {} attention heads", tp, "TP", error)
            if self.launch.on("ep") and not shape.experts:
                error = "Number of experts in the model must be greater than 0 when expert parallelism is enabled."
                yield Breach("expert parallelism is on, and the model has no experts", error)
            if shape.vocabulary:
                padded = ceil(shape.vocabulary / VOCABULARY_PADDING) * VOCABULARY_PADDING
                what = "the vocabulary of {}"
                if padded != shape.vocabulary:
                    what += f" (padded from {shape.vocabulary})"
                yield from must_divide(padded, what, tp, "TP", f"{padded} is not divisible by {tp}")
        yield from sharding.stages(self.launch, "VLLM_PP_LAYER_PARTITION")
        if shape:
            yield from sharding.kv_heads(shape, tp, "TP", "tp_size")
            yield from sharding.mlp(shape, shape.intermediate, "the intermediate size {}", tp, "self.tp_size")
            yield from self.expert_rules(shape)

    def expert_rules(self, shape: Shape) -> Iterator[Breach]:
        """Yield the rules of model_executor/layers/fused_moe/ that the experts break."""
        if not shape.experts:
            return
        stage_ranks = self.world // self.pp
        if not (self.launch.on("ep") and self.dp > 1):  # else each rank has a copy of the shared experts
            what = "the shared experts' intermediate size {}"
            yield from sharding.mlp(shape, shape.shared_intermediate, what, self.tp, "self.tp_size")
        if not self.launch.on("ep"):
            yield from self.split_expert_rules(shape, stage_ranks)
        elif self.launch.on("eplb"):
            count = shape.experts + self.launch.numbers.get("redundant", 0)
            error = (
                "EPLB currently only supports even distribution of experts across ranks. "
                f"Got {count} experts and {stage_ranks} EP ranks."
            )
            yield from must_divide(count, "the {} experts", stage_ranks, "EP", error)

    def split_expert_rules(self, shape: Shape, parts: int) -> Iterator[Breach]:
        """Yield a breach if an expert cannot be split over all the ranks of a stage, as it is without EP."""
        size, what = shape.expert_intermediate, "the experts' intermediate size {}"
        name = "TP" if parts == self.tp else "TP x DP ="
        if size and size % parts:
            yield from must_divide(size, what, parts, name, "assert self.intermediate_size % tp_size == 0")
        elif size and shape.block and size // parts % shape.block[0]:
            # The fp8 method takes a finer block where one fits, and pads for a backend that was asked for.
            finer_block_fits = gcd(*shape.block, size // parts, shape.hidden or 0) >= SMALLEST_REFINED_BLOCK
            padded = self.launch.choices.get("moe_backend", "auto") != "auto"
            if shape.quantization == "fp8" and (finer_block_fits or padded):
                return
            error = (
                f"The output_size of gate's and up's weight = {size // parts} is not divisible by "
                f"weight quantization block_n = {shape.block[0]}."
            )
            yield sharding.partial_fp8_block(size, what, parts, name, shape.block[0], error)

    def groups(self) -> Iterator[Group]:
        """Yield the groups of distributed/parallel_state.py. Each starts with an all-reduce, and none has all ranks."""
        pcp, dcp = self.launch.size("pcp"), self.launch.size("dcp")
        grid = {"tp": self.tp, "pcp": pcp, "pp": self.pp, "dp": self.dp}
        yield from groups_along(grid, "tp", "TP", ("all_reduce", "all_gather"))
        yield from groups_along(grid, "pcp", "PCP", REDUCE_AND_GATHER)
        if pcp == 1 and self.tp % dcp == 0:
            yield from groups_along({"dcp": dcp, "rest": self.world // dcp}, "dcp", "DCP", REDUCE_AND_GATHER)
        yield from groups_along(grid, "pp", "PP", ("all_reduce", "broadcast", "send_recv_neighbours"))
        if self.shape and not self.shape.experts:  # replicas of a dense model never meet
            return
        certain = bool(self.shape) or self.launch.on("ep")
        yield from groups_along(grid, "dp", "DP", ("all_reduce",), certain)
        operations: tuple[Operation, ...] = COLLECTIVES if self.dp * pcp > 1 else ("all_reduce",)
        uses_all_to_all = self.launch.choices.get("all2all", GATHERING_BACKENDS[0]) not in GATHERING_BACKENDS
        if self.dp * pcp > 1 and self.launch.on("ep") and uses_all_to_all:
            operations += ("all_to_all",)
        if self.dp * pcp > 1 or self.launch.on("ep"):
            yield from groups_along(grid, "tp pcp dp", "EP", operations, certain)

    def settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the NCCL variables that model_executor/determinism/batch_invariant.py sets."""
        if self.launch.env.get("VLLM_BATCH_INVARIANT", "0") in ("", "0"):
            return {}
        return {"NCCL_ALGO": "ring,tree;allreduce:tree", "NCCL_PROTO": "Simple", "NCCL_MAX_NCHANNELS": "1"}

    def copied(self, head: Mapping[str, str], worker: Mapping[str, str]) -> dict[str, str]:
        """Return what reaches a worker under Ray.

        The head's variables fill those that a worker lacks (v1/executor/ray_env_utils.py). For the replicas of Ray's DP
        backend, NCCL's replace the worker's own (ray/ray_env.py).
        """
        if self.ordered:
            return {}
        replaces = self.launch.choices.get("dp_backend") == "ray"
        settings = {name: value for name, value in head.items() if name.startswith("NCCL_")}
        return {name: value for name, value in settings.items() if replaces or name not in worker}

    def variants(self, limit: int) -> Iterator[Launch]:
        base = replace(self.launch.changed(nnodes=None, node_rank=None, local_dp=None, external=None), spread=True)
        # EP is tried as it is, and then as suits the model: on if that has experts, and off if not.
        ep_choices = [self.launch.on("ep")]
        if self.shape and bool(self.shape.experts) not in ep_choices:
            ep_choices.append(bool(self.shape.experts))
        for split in self.splits(limit // self.launch.size("pcp")):
            for ep in ep_choices:
                yield base.changed(**split, ep=int(ep))

    def describe(self, before: Engine | None = None) -> str:
        text = super().describe(before)
        return f"{text}, with EP" if self.launch.on("ep") else text

    def flags(self, before: Engine) -> list[str]:
        words = super().flags(before)
        if self.launch.on("ep"):
            words.append("--enable-expert-parallel")
        elif before.launch.on("ep"):
            words.append("--no-enable-expert-parallel")
        return words
