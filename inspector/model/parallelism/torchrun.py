"""A script under torchrun, whose own rules are not known. Megatron and DeepSeek's demo build on this."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from inspector.facts.launch import Launch
from inspector.model.parallelism.engine import COLLECTIVES, Engine, Group, divisors, groups_along

WORLD_SIZES_EACH_WAY = 256  # how far below and above the launch's own a suggestion is looked for


class Torchrun(Engine):
    RELEASE = "PyTorch 2.14.1"
    LAUNCHER = "torchrun"
    NUMBERS: ClassVar = {
        "nnodes": "--nnodes --nnode",
        "nproc": "--nproc-per-node --nproc",
        "node_rank": "--node-rank",
    }

    @property
    def fewest_ranks(self) -> int:
        """The number of ranks to suppose where neither the launch nor the hosts say."""
        return 1

    @cached_property
    def devices(self) -> list[list[int]]:
        if self.launch.on("world"):
            return self.devices_for_world_size()
        if self.launch.on("every_gpu"):
            return self.devices_for_every_gpu()
        return [list(range(self.launch.size("nproc")))] * self.nodes

    def devices_for_world_size(self) -> list[list[int]]:
        """Return equal shares of the ranks on the fewest hosts that hold them, or else fill the hosts in turn."""
        room = [self.world if machine.count is None else machine.count for machine in self.pool]
        for nodes in divisors(self.world):
            ranks_per_host = self.world // nodes
            if nodes <= len(room) and ranks_per_host <= min(room[:nodes]):
                return [list(range(ranks_per_host))] * nodes
        return self.fill_hosts()

    def devices_for_every_gpu(self) -> list[list[int]]:
        """Return a rank for each GPU, as `--nproc-per-node gpu` starts them."""
        used = self.pool[: self.nodes]
        most_gpus = max((machine.count or 0 for machine in used), default=0)
        counts = []
        for machine in used:
            # A host that could not be read is taken to be like the others.
            count = most_gpus if machine.count is None else machine.count
            counts.append(count or max(self.fewest_ranks // self.nodes, 1))
        counts = counts or [1]
        counts += [counts[0]] * (self.nodes - len(counts))  # hosts that were not given are like the first
        return [list(range(count)) for count in counts]

    @property
    def world(self) -> int:
        if self.launch.on("every_gpu") and not self.launch.on("world"):
            return sum(map(len, self.devices))
        return self.launch.numbers.get("world", self.nodes * self.launch.size("nproc"))

    def settled(self) -> Engine:
        if not self.launch.spread:
            return self
        if self.launch.on("world"):
            return type(self)(self.launch.changed(nnodes=len(self.devices)), self.pool)
        every_gpu = None if self.launch.on("nproc") else 1
        return type(self)(self.launch.changed(nnodes=len(self.pool), every_gpu=every_gpu), self.pool)

    def groups(self) -> Iterator[Group]:
        yield from groups_along({"all": self.world}, "all", "world", COLLECTIVES)

    def resized(self, world: int) -> Launch:
        """Return the launch with `world` ranks, on however many hosts they need."""
        launch = self.launch.changed(world=world, nnodes=None, nproc=None, every_gpu=None, node_rank=None)
        return replace(launch, spread=True)

    def variants(self, limit: int) -> Iterator[Launch]:
        smallest = max(1, min(self.world, limit) - WORLD_SIZES_EACH_WAY)
        largest = min(limit, self.world + WORLD_SIZES_EACH_WAY)
        return map(self.resized, range(smallest, largest + 1))

    def flags(self, before: Engine) -> list[str]:
        launcher_flags = f"--nnodes {self.nodes} --nproc-per-node {len(self.devices[0])}"
        script_flags = [word for word in super().flags(before) if not word.startswith("--nnodes")]
        if script_flags:
            return [launcher_flags, "...", *script_flags]
        return [launcher_flags]
