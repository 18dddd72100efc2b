"""What every engine's module provides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import ClassVar

from inspector.nccl.block import Engine as Launcher
from inspector.plan.gpus import Machine
from inspector.snapshot.launch import Launch
from inspector.snapshot.run import Operation

BAD_ORDINAL = "CUDA error: invalid device ordinal"
NO_GPU = "No CUDA GPUs are available"
COLLECTIVES: tuple[Operation, ...] = ("all_reduce", "all_gather", "reduce_scatter", "broadcast")


@dataclass(frozen=True)
class Breach:
    """A rule of the engine that a launch breaks."""

    text: str
    error: str = ""  # the engine's own words
    # Both are set where the rule is that one size divides another, and empty otherwise.
    divisor: str = ""  # such as "TP 3"
    dividend: str = ""  # such as "the 64 attention heads"


@dataclass(frozen=True)
class Group:
    """The ranks of one communicator."""

    kind: str
    ranks: tuple[int, ...]
    operations: tuple[Operation, ...]
    certain: bool = True  # False for one that only some models use


def never_joined(joined: int, expected: int) -> str:
    return f"Timed out after ... seconds waiting for clients. {joined}/{expected} clients joined."


def divisors(number: int) -> list[int]:
    return [one for one in range(1, number + 1) if number % one == 0]


def cut(
    grid: Mapping[str, int], axes: str, kind: str, operations: Sequence[Operation], certain: bool = True
) -> Iterator[Group]:
    """The groups whose ranks differ only along `axes`. The first axis of `grid` counts fastest."""
    sizes = list(grid.values())
    steps = {name: range(0, prod(sizes[: at + 1]), prod(sizes[:at])) for at, name in enumerate(grid)}
    inside = sorted(map(sum, product(*(steps[name] for name in axes.split()))))
    if len(inside) > 1:
        for first in sorted(map(sum, product(*(steps[name] for name in grid if name not in axes.split())))):
            yield Group(kind, tuple(first + offset for offset in inside), tuple(operations), certain)


class Engine:
    """A launch on some hosts, read by one engine's rules."""

    RELEASE: ClassVar[str]
    LAUNCHER: ClassVar[Launcher]
    # By our name: the spellings of a flag. The first is the one that we print.
    NUMBERS: ClassVar[dict[str, str]]
    SWITCHES: ClassVar[dict[str, str]] = {}
    CHOICES: ClassVar[dict[str, str]] = {}
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("node_rank",)
    SPLIT: ClassVar[dict[str, str]] = {}  # the numbers that a suggestion may change, and what people call them

    def __init__(self, launch: Launch, pool: Sequence[Machine] = ()) -> None:
        self.launch, self.pool, self.shape = launch, pool, launch.shape
        self.tp, self.pp, self.dp = map(launch.size, ("tp", "pp", "dp"))

    @property
    def nodes(self) -> int:
        """The hosts that the command itself asks for."""
        return self.launch.size("nnodes")

    @property
    def world(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def ordered(self) -> bool:
        """The user chooses which host gets which ranks."""
        return True

    @cached_property
    def devices(self) -> list[list[int]]:
        """For each host in turn, the CUDA ordinals of its ranks."""
        raise NotImplementedError

    def refusals(self) -> Iterator[Breach]:
        """Why the ranks cannot be laid out, however many GPUs there are."""
        if (rank := self.launch.numbers.get("node_rank", 0)) >= self.nodes > 1:
            yield Breach(f"--node-rank {rank} is not below --nnodes {self.nodes}", self.stray_node(rank))

    def stray_node(self, rank: int) -> str:
        return never_joined(self.nodes - 1, self.nodes)

    def overflow(self, visible: int) -> str:
        """The error on a host that has too few GPUs."""
        return BAD_ORDINAL if visible else NO_GPU

    def rules(self) -> Iterator[Breach]:
        """The sizes that do not divide, in the order in which the engine meets them."""
        yield from ()

    def groups(self) -> Iterator[Group]:
        raise NotImplementedError

    def settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The NCCL variables that the engine sets in a process that was started with `environment`."""
        return {}

    def variants(self, limit: int) -> Iterator[Launch]:
        """Other splits of up to `limit` ranks, spread over whatever hosts they need."""
        raise NotImplementedError

    def splits(self, limit: int) -> Iterator[dict[str, int]]:
        """No new replicas are offered, since each must hold the whole model."""
        for tp in range(1, min(limit, 2 * self.tp * self.pp, 128) + 1):
            for pp in range(1, min(limit // tp, max(2 * self.pp, self.tp * self.pp), 64) + 1):
                for dp in {1, min(self.dp, limit // (tp * pp))}:
                    yield {"tp": tp, "pp": pp, "dp": dp}

    @staticmethod
    def in_order(launch: Launch) -> Launch:
        """The launch with a backend under which the user places the ranks."""
        return launch

    def short(self) -> list[Machine]:
        """The hosts that lack a GPU for one of their ranks."""
        pairs = zip(self.pool, self.devices, strict=False)
        return [one for one, needed in pairs if needed and one.count is not None and max(needed) >= one.count]

    @property
    def seated(self) -> bool:
        return not any(self.refusals()) and len(self.devices) <= len(self.pool) and not self.short()

    def settled(self) -> "Engine":
        """Gives a launch that leaves the node count open the fewest hosts that hold it."""
        if not self.launch.spread:
            return self
        trials = [type(self)(self.launch.changed(nnodes=count), self.pool) for count in divisors(self.world)]
        if fitting := next((one for one in trials if one.seated), None):
            return fitting
        # Otherwise the failure to show is that of too few hosts, or else that of using all there are.
        if len(self.pool) > 1 and sum(one.count or 0 for one in self.pool) < self.world:
            roomy = (one for one in trials if not any(one.refusals()) and not one.short())
            return next(roomy, trials[0])
        return type(self)(self.launch.changed(nnodes=len(self.pool)), self.pool)

    def packed(self, unit: int = 1) -> list[list[int]]:
        """Fills each host in turn with whole units. What is left over goes on the last."""
        counts, left = [], self.world
        for machine in self.pool:
            counts.append(left if machine.count is None else min(left, machine.count // unit * unit))
            if not (left := left - counts[-1]):
                break
        return [list(range(count)) for count in [*counts[:-1], sum(counts[-1:]) + left]]

    def describe(self, before: "Engine | None" = None) -> str:
        """Such as "TP 2 x PP 2". A size of 1 is named only where `before` had another."""
        named = [f"{self.SPLIT[name]} {self.launch.size(name)}" for name in self.named(before)]
        return " x ".join(named) or f"{self.world} rank{'s' * (self.world > 1)}"

    def named(self, before: "Engine | None") -> list[str]:
        launches = [self.launch, (before or self).launch]
        return [name for name in self.SPLIT if any(one.size(name) > 1 for one in launches)]

    def flags(self, before: "Engine") -> list[str]:
        """What to write in place of the flags of `before`."""
        words = [f"{self.NUMBERS[name].split()[0]} {self.launch.size(name)}" for name in self.named(before)]
        return words + [f"--nnodes {self.nodes}"] * (self.launch.size("nnodes") > 1 or before.launch.size("nnodes") > 1)
