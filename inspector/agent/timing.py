"""The timed steps of a rank. Every time is a difference on the rank's own clock, so no clocks need agree."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter

SMALLEST = 4


class Timed(ABC):
    rank: int
    members: list[int]  # of the group that is being timed

    @abstractmethod
    def regroup(self, members: list[int], unique_id: str) -> None:
        """Called on every rank. The members leave their last group, other than that of all ranks, for this one."""

    @abstractmethod
    def reducer(self, size: int) -> Callable[[], object]:
        """Return a function that starts an all-reduce of that many bytes in the group."""

    @abstractmethod
    def move(self, size: int, peer: int, sending: bool) -> None:
        """Start a send or a receive."""

    @abstractmethod
    def work(self, units: int) -> None:
        """Start work that involves no other rank."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for all that was started."""

    def barrier(self) -> None:
        """Wait for the group with a tiny all-reduce. NCCL has no barrier, and Gloo's is another algorithm."""
        self.reducer(SMALLEST)()
        self.finish()

    def time_all_reduce(self, size: int, iterations: int, repeats: int) -> list[float] | None:
        """Return the seconds of one operation in each repeat. As in nccl-tests, only the last iteration is awaited."""
        if self.rank not in self.members:
            return None
        reduce, seconds = self.reducer(size), []
        for _ in range(repeats):
            self.barrier()
            start = perf_counter()
            for _ in range(iterations):
                reduce()
            self.finish()
            seconds.append((perf_counter() - start) / iterations)
        return seconds

    def time_hops(self, size: int, rounds: list[list[list[int]]]) -> dict[str, float]:
        """Return the seconds until each receiver acknowledged a send. A round is a list of [sender, receiver]."""
        seconds = {}
        for pairs in rounds:
            self.barrier()
            for sender, receiver in (pair for pair in pairs if self.rank in pair):
                sending = self.rank == sender
                peer = receiver if sending else sender
                self.move(SMALLEST, peer, not sending)  # the receiver is ready
                self.finish()
                start = perf_counter()
                self.move(size, peer, sending)
                self.move(SMALLEST, peer, not sending)
                self.finish()
                if sending:
                    seconds[str(peer)] = perf_counter() - start
        return seconds

    def time_arrivals(self, units: int, rounds: int) -> list[tuple[float, float]]:
        """Return for each round the seconds from leaving one barrier to reaching the next, and those spent in it."""
        seconds = []
        self.barrier()
        left = perf_counter()
        for _ in range(rounds):
            self.work(units)
            self.finish()
            began, arrived = left, perf_counter()
            self.barrier()
            left = perf_counter()
            seconds.append((arrived - began, left - arrived))
        return seconds
