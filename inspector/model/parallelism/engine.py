"""The base class of the engines: how one places its ranks, groups them, and which sizes it refuses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import ClassVar

from inspector.facts.launch import Launch
from inspector.facts.run import Operation
from inspector.model.nccl.block import Engine as Launcher
from inspector.model.parallelism.gpus import Machine

BAD_ORDINAL = "CUDA error: invalid device ordinal"
NO_GPU = "No CUDA GPUs are available"
REDUCE_AND_GATHER: tuple[Operation, ...] = ("all_reduce", "all_gather", "reduce_scatter")
COLLECTIVES: tuple[Operation, ...] = (*REDUCE_AND_GATHER, "broadcast")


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
    """Return the error of torch's TCPStore when only `joined` of the `expected` clients connect."""
    return f"Timed out after ... seconds waiting for clients. {joined}/{expected} clients joined."


def count_of_ranks(count: int) -> str:
    return f"{count} ranks" if count > 1 else f"{count} rank"


def divisors(number: int) -> list[int]:
    return [candidate for candidate in range(1, number + 1) if number % candidate == 0]


def groups_along(
    grid: Mapping[str, int], axes: str, kind: str, operations: Sequence[Operation], certain: bool = True
) -> Iterator[Group]:
    """Yield the groups whose ranks differ only along `axes`, which are names of `grid` with spaces between them.

    The first axis of `grid` counts fastest. A group of one rank uses no network, and is left out.
    """
    offsets_by_axis = {}
    stride = 1
    for axis, size in grid.items():
        offsets_by_axis[axis] = range(0, stride * size, stride)
        stride *= size

    def offsets(chosen: Sequence[str]) -> list[int]:
        return sorted(map(sum, product(*(offsets_by_axis[axis] for axis in chosen))))

    group_axes = axes.split()
    within_group = offsets(group_axes)
    if len(within_group) <= 1:
        return
    for first_rank in offsets([axis for axis in grid if axis not in group_axes]):
        yield Group(kind, tuple(first_rank + offset for offset in within_group), tuple(operations), certain)


class Engine:
    """A launch on some hosts, read by one engine's rules."""

    RELEASE: ClassVar[str]
    LAUNCHER: ClassVar[Launcher]
    # These three map our name for a flag to its spellings, with spaces between them. We print the first.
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
        """The number of hosts that the command itself asks for."""
        return self.launch.size("nnodes")

    @property
    def world(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def ordered(self) -> bool:
        """Whether the user chooses which host gets which ranks."""
        return True

    @cached_property
    def devices(self) -> list[list[int]]:
        """For each host in turn, the CUDA ordinals of its ranks."""
        raise NotImplementedError

    def refusals(self) -> Iterator[Breach]:
        """Yield the reasons why the ranks cannot be laid out, however many GPUs there are."""
        node_rank = self.launch.numbers.get("node_rank", 0)
        if self.nodes > 1 and node_rank >= self.nodes:
            text = f"--node-rank {node_rank} is not below --nnodes {self.nodes}"
            yield Breach(text, self.node_rank_error(node_rank))

    def node_rank_error(self, rank: int) -> str:
        """Return the engine's error for a --node-rank that is not below --nnodes."""
        return never_joined(self.nodes - 1, self.nodes)

    def overflow(self, visible: int) -> str:
        """Return the engine's error on a host that shows only `visible` GPUs, which are too few."""
        return BAD_ORDINAL if visible else NO_GPU

    def rules(self) -> Iterator[Breach]:
        """Yield the divisibility rules that the sizes break, in the order in which the engine tests them."""
        yield from ()

    def groups(self) -> Iterator[Group]:
        """Yield the communicators that the engine makes."""
        raise NotImplementedError

    def settings(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the NCCL variables that the engine sets in a process that was started with `environment`."""
        return {}

    def copied(self, head: Mapping[str, str], worker: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that the engine copies from the first host's environment into a worker's."""
        return {}

    def variants(self, limit: int) -> Iterator[Launch]:
        """Yield launches with other splits of up to `limit` ranks, spread over whatever hosts they need."""
        raise NotImplementedError

    def splits(self, limit: int) -> Iterator[dict[str, int]]:
        """Yield TP, PP and DP sizes near the launch's that take up to `limit` ranks.

        DP never grows, since each replica must hold the whole model.
        """
        for tp in range(1, min(limit, 2 * self.tp * self.pp, 128) + 1):
            for pp in range(1, min(limit // tp, max(2 * self.pp, self.tp * self.pp), 64) + 1):
                for dp in {1, min(self.dp, limit // (tp * pp))}:
                    yield {"tp": tp, "pp": pp, "dp": dp}

    @staticmethod
    def in_order(launch: Launch) -> Launch:
        """Return the launch with a backend under which the user places the ranks."""
        return launch

    def short(self) -> list[Machine]:
        """Return the hosts that lack a GPU for one of their ranks."""
        return [
            machine
            for machine, ordinals in zip(self.pool, self.devices, strict=False)
            if ordinals and machine.count is not None and max(ordinals) >= machine.count
        ]

    @property
    def seated(self) -> bool:
        """Whether the engine takes the launch, and every rank has a host and a GPU."""
        return not any(self.refusals()) and len(self.devices) <= len(self.pool) and not self.short()

    def settled(self) -> "Engine":
        """Return the engine on the fewest hosts that hold it, if the launch leaves the node count open."""
        if not self.launch.spread:
            return self
        trials = [type(self)(self.launch.changed(nnodes=count), self.pool) for count in divisors(self.world)]
        for trial in trials:
            if trial.seated:
                return trial
        # No count fits. The failure to show is that of too few hosts, or else that of using all there are.
        visible_gpus = sum(machine.count or 0 for machine in self.pool)
        if len(self.pool) > 1 and visible_gpus < self.world:
            for trial in trials:
                if not any(trial.refusals()) and not trial.short():
                    return trial
            return trials[0]
        return type(self)(self.launch.changed(nnodes=len(self.pool)), self.pool)

    def fill_hosts(self, unit: int = 1) -> list[list[int]]:
        """Return each host's CUDA ordinals when the hosts are filled in turn, `unit` ranks at a time.

        The ranks that are left over go on the last host.
        """
        counts = []
        unplaced = self.world
        for machine in self.pool:
            room = unplaced if machine.count is None else machine.count // unit * unit
            counts.append(min(unplaced, room))
            unplaced -= counts[-1]
            if not unplaced:
                break
        counts = counts or [0]
        counts[-1] += unplaced
        return [list(range(count)) for count in counts]

    def describe(self, before: "Engine | None" = None) -> str:
        """Return the split in words, such as "TP 2 x PP 2". A size of 1 is named only where `before` had another."""
        sizes = [f"{self.SPLIT[name]} {self.launch.size(name)}" for name in self.sizes_to_name(before)]
        return " x ".join(sizes) or count_of_ranks(self.world)

    def sizes_to_name(self, before: "Engine | None") -> list[str]:
        """Return the keys of SPLIT whose size is above 1, here or in `before`."""
        launches = [self.launch, (before or self).launch]
        return [name for name in self.SPLIT if any(launch.size(name) > 1 for launch in launches)]

    def flags(self, before: "Engine") -> list[str]:
        """Return the flags to write in place of those of `before`."""
        words = [f"{self.NUMBERS[name].split()[0]} {self.launch.size(name)}" for name in self.sizes_to_name(before)]
        if self.launch.size("nnodes") > 1 or before.launch.size("nnodes") > 1:
            words.append(f"--nnodes {self.nodes}")
        return words
