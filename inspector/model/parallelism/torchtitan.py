"""torchtitan. As in Megatron, TP counts fastest, and then CP, DP and PP (distributed/parallel_dims.py)."""

from collections.abc import Iterator
from typing import ClassVar

from inspector.model.parallelism.engine import COLLECTIVES, REDUCE_AND_GATHER, Breach, Group, groups_along
from inspector.model.parallelism.megatron import Megatron
from inspector.model.parallelism.sharding import must_divide
from inspector.model.parallelism.torchrun import Torchrun


def degree(name: str) -> str:
    """Return the spellings of a degree. Older releases have them in other sections."""
    return " ".join(f"--{section}.{name}-degree" for section in ("parallelism", "training", "experimental"))


class Torchtitan(Megatron):
    RELEASE = "torchtitan 0.2"
    NUMBERS: ClassVar = Torchrun.NUMBERS | {
        "tp": degree("tensor-parallel"),
        "pp": degree("pipeline-parallel"),
        "cp": degree("context-parallel"),
        "ep": degree("expert-parallel"),
        "replicas": degree("data-parallel-replicate"),
        "shards": degree("data-parallel-shard"),
    }
    SWITCHES: ClassVar = {}
    CHOICES: ClassVar = {}
    SPLIT: ClassVar = {"tp": "TP", "cp": "CP", "pp": "PP", "ep": "EP"}

    @property
    def expert_tp(self) -> int:
        return 1

    def refusals(self) -> Iterator[Breach]:
        replicas, world = self.launch.size("replicas"), self.world
        shards = self.launch.numbers.get("shards", max(world // (replicas * self.replica), 1))
        if (needed := replicas * shards * self.replica) != world:
            error = (
                f"Invalid parallel dims: dp_replicate({replicas}) * dp_shard({shards}) * cp({self.launch.size('cp')}) "
                f"* tp({self.tp}) * pp({self.pp}) != WORLD_SIZE({world})"
            )
            yield Breach(f"the parallel degrees take {needed} GPUs, and the launch has {world}", error)
        else:
            yield from Torchrun.refusals(self)

    def rules(self) -> Iterator[Breach]:
        sharing = max(self.world // (self.pp * self.launch.size("replicas")), 1)
        yield from must_divide(sharing, "the {} ranks that shard one copy", self.launch.size("ep"), "EP", "")

    def groups(self) -> Iterator[Group]:
        replicas = self.launch.size("replicas")
        grid = {"tp": self.tp, "cp": self.launch.size("cp"), "shard": self.world // (replicas * self.replica)}
        grid |= {"replica": replicas, "pp": self.pp}
        yield from groups_along(grid, "tp", "TP", COLLECTIVES)
        yield from groups_along(grid, "cp", "CP", (*REDUCE_AND_GATHER, "all_to_all"))
        yield from groups_along(grid, "cp shard", "FSDP", REDUCE_AND_GATHER)
        yield from groups_along(grid, "replica", "DP", ("all_reduce",))
        yield from groups_along(grid, "pp", "PP", ("send_recv_neighbours",))
        ep = self.launch.size("ep")
        if self.world % ep == 0:
            yield from groups_along({"ep": ep, "rest": self.world // ep}, "ep", "EP", ("all_to_all",))
        yield from groups_along({"all": self.world}, "all", "world", ("all_reduce", "all_gather", "broadcast"))
