"""What each rank sends in a live run, and so what each must receive."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import NamedTuple

# A prime period lines up with no chunk boundary, so a misplaced chunk changes the result.
PERIOD = 251
ITEM_BYTES = 4
BLOCK_BYTES = 4096
MOST_PEERS = 64


def period(rank: int, salt: int) -> list[int]:
    """Return the items that a rank's buffer repeats. Their sum over a million ranks fits an int32."""
    return [((index + 1) * (rank + 2) + rank * 37 + salt * 101) % 1999 for index in range(PERIOD)]


def summed(ranks: Iterable[int], salt: int, count: int, start: int = 0) -> bytes:
    """Return items `start` to `start + count` of the sum of those ranks' buffers."""
    total = [sum(column) for column in zip(*(period(rank, salt) for rank in ranks))]
    shift = start % PERIOD
    unit = array("i", total[shift:] + total[:shift]).tobytes()
    return (unit * (count // PERIOD + 1))[: count * ITEM_BYTES]


class Transfer(NamedTuple):
    sent: bytes
    expected: bytes
    items: int  # as NCCL counts them: for each peer, where the buffer is divided
    distances: list[int]  # of a point-to-point operation: part N goes to the rank that is distances[N] ahead


def spread(ranks: int) -> list[int]:
    """Return the distances of all-to-all: all of them, or of many ranks the near ones and an even spread.

    NCCL keeps buffers for every peer.
    """
    if ranks <= MOST_PEERS:
        return list(range(ranks))
    near = MOST_PEERS // 2
    far = [near + (ranks - near) * step // near for step in range(near)]
    return [*range(near), *far]


def transfer(operation: str, rank: int, ranks: int, salt: int, size: int) -> Transfer:
    """Return one rank's part in an operation. `size` is that of the larger buffer, in bytes."""
    everyone = range(ranks)
    whole = max(1, size // ITEM_BYTES)
    share = max(1, whole // ranks)

    def sent_by(sender: int, count: int, start: int = 0) -> bytes:
        return summed([sender], salt, count, start)

    if operation == "all_reduce":
        return Transfer(sent_by(rank, whole), summed(everyone, salt, whole), whole, [])
    if operation == "broadcast":
        return Transfer(sent_by(rank, whole), sent_by(0, whole), whole, [])
    if operation == "all_gather":
        return Transfer(sent_by(rank, share), b"".join(sent_by(other, share) for other in everyone), share, [])
    if operation == "reduce_scatter":
        return Transfer(sent_by(rank, share * ranks), summed(everyone, salt, share, rank * share), share, [])
    distances = spread(ranks) if operation == "all_to_all" else sorted({1 % ranks, ranks - 1})
    parts = [sent_by((rank - distance) % ranks, share, part * share) for part, distance in enumerate(distances)]
    return Transfer(sent_by(rank, share * len(distances)), b"".join(parts), share, distances)


def difference(got: bytes, expected: bytes) -> str | None:
    """Return the words that name the first wrong item, or None if there is none."""
    if got == expected:
        return None
    # The block is found first, because comparing a large buffer item by item is slow.
    start = 0
    while got[start : start + BLOCK_BYTES] == expected[start : start + BLOCK_BYTES]:
        start += BLOCK_BYTES
    items = array("i", got[start : start + BLOCK_BYTES])
    wanted = array("i", expected[start : start + BLOCK_BYTES])
    index = next(index for index in range(len(items)) if items[index] != wanted[index])
    return f"item {start // ITEM_BYTES + index} of {len(got) // ITEM_BYTES} is {items[index]}, expected {wanted[index]}"
