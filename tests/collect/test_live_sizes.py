"""The sizes that make a live run use every algorithm."""

from inspector.collect import live_sizes
from inspector.facts.graph import Cost
from inspector.facts.snapshot import Memory
from tests.support import facts

MIB = 1 << 20
# NVLS Tree overtakes Ring at 40 MB.
COSTS = [Cost("allreduce", "ring", "ll", 10, 100), Cost("allreduce", "nvlstree", "simple", 210, 200)]


def hosts(free_mib=100_000, **env):
    found = facts.snapshot("pair", {"env": env}).hosts
    for host in found:
        host.known.memory = Memory(free_mib * MIB)
    return found


def test_the_smallest_size_at_which_another_algorithm_wins_is_added():
    assert live_sizes.further("all_reduce", COSTS, hosts()) == [64 * MIB]


def test_nothing_is_added_for_what_cannot_be_chosen():
    assert live_sizes.further("all_reduce", COSTS, hosts(NCCL_ALGO="Ring")) == []
    assert [live_sizes.further(name, COSTS, hosts()) for name in ("broadcast", "all_to_all")] == [[], []]


def test_a_size_that_would_take_over_a_quarter_of_the_free_memory_is_left_out():
    assert live_sizes.further("all_reduce", COSTS, hosts(free_mib=1500)) == []
    assert live_sizes.further("all_reduce", COSTS, hosts(free_mib=1600)) == [64 * MIB]
