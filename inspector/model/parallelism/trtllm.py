"""TensorRT-LLM, whose ranks are those of MPI. Paths are those under tensorrt_llm/."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil
from typing import ClassVar

from msgspec.structs import replace

from inspector.facts.launch import Launch
from inspector.model.parallelism import sharding
from inspector.model.parallelism.engine import REDUCE_AND_GATHER, Breach, Engine, Group, groups_along
from inspector.model.parallelism.sharding import must_divide


class Trtllm(Engine):
    RELEASE = "TensorRT-LLM 00458fc"
    LAUNCHER = "mpi"
    NUMBERS: ClassVar = {
        "tp": "--tp-size --tp --tensor-parallel-size",
        "pp": "--pp-size --pp --pipeline-parallel-size",
        "cp": "--cp-size --context-parallel-size",
        "ep": "--ep-size --ep --moe-expert-parallel-size --expert-parallel-size",
        "nnodes": "--nnodes",  # which it lacks: it stands for the hosts of mpirun or srun
    }
    SPLIT: ClassVar = {"tp": "TP", "cp": "CP", "pp": "PP"}

    @property
    def world(self) -> int:
        return self.tp * self.launch.size("cp") * self.pp

    @cached_property
    def devices(self) -> list[list[int]]:
        per_host = ceil(self.world / self.nodes)
        return [list(range(min(per_host, self.world - first))) for first in range(0, self.world, per_host)]

    def rules(self) -> Iterator[Breach]:
        """Yield the broken rules of mapping.py, and that of the attention heads, which TP shares out."""
        ep, stage = self.launch.size("ep"), self.world // self.pp
        error = "moe_tp_size * moe_ep_size * moe_cluster_size must equal to moe_world_size"
        yield from must_divide(stage, "the {} ranks of a stage", ep, "EP", error)
        if self.shape:
            yield from must_divide(self.shape.heads, "the {} attention heads", self.tp, "TP", "")
        yield from sharding.stages(self.launch, "")

    def groups(self) -> Iterator[Group]:
        grid = {"cp": self.launch.size("cp"), "tp": self.tp, "pp": self.pp}
        yield from groups_along(grid, "tp", "TP", REDUCE_AND_GATHER)
        yield from groups_along(grid, "cp", "CP", (*REDUCE_AND_GATHER, "all_to_all"))
        yield from groups_along(grid, "pp", "PP", ("send_recv_neighbours",))

    def variants(self, limit: int) -> Iterator[Launch]:
        base = replace(self.launch.changed(nnodes=None), spread=True)
        for split in self.splits(limit // self.launch.size("cp")):
            yield base.changed(tp=split["tp"], pp=split["pp"])

    def flags(self, before: Engine) -> list[str]:
        words = [f"--{name}_size {self.launch.size(name)}" for name in self.sizes_to_name(before)]
        if self.nodes > 1:
            return [f"mpirun -np {self.world} -N {len(self.devices[0])}", "...", *words]
        return words
