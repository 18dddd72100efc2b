"""Divisibility rules that vLLM and SGLang share, down to the words of their errors."""

from collections.abc import Iterator

from inspector.plan.engine import Breach
from inspector.snapshot.launch import Launch, Shape


def uneven(size: int, what: str, parts: int, name: str, error: str) -> Iterator[Breach]:
    """`what` has a place for the size, as in "{} experts"."""
    if size % parts:
        divisor, dividend = f"{name} {parts}", what.format(size)
        yield Breach(f"{divisor} does not divide {dividend}", error, divisor, dividend)


def kv_heads(shape: Shape, parts: int, name: str, variable: str) -> Iterator[Breach]:
    """With fewer KV heads than ranks, each head is copied to the same number of ranks."""
    count = shape.kv_heads
    if not count or (count == shape.heads and count % parts):  # the rule for all heads has said it
        return
    if count >= parts:
        yield from uneven(count, "the {} KV heads", parts, name, f"assert self.total_num_kv_heads % {variable} == 0")
    elif parts % count:
        text = f"the {count} KV heads cannot be replicated evenly over {name} {parts}"
        yield Breach(text, f"assert {variable} % self.total_num_kv_heads == 0")


def blocks(size: int, what: str, parts: int, name: str, block: int, error: str) -> Breach:
    share = f"{name} {parts} cuts {what.format(size)} into shares of {size // parts}"
    return Breach(f"{share}, which are not whole FP8 blocks of {block}", error)


def mlp(shape: Shape, size: int | None, what: str, parts: int, variable: str) -> Iterator[Breach]:
    """The gate and up projections are split by column, and then the down projection by row."""
    if not size or parts == 1:
        return
    if size % parts:
        error = f"assert all(output_size % {variable} == 0 for output_size in output_sizes)"
        yield from uneven(size, what, parts, "TP", error)
    elif shape.block:
        sides = zip(("output_partition_size", "input_size_per_partition"), "nk", shape.block, strict=True)
        for side, letter, block in [one for one in sides if size // parts % one[2]][:1]:
            error = f"Weight {side} = {size // parts} is not divisible by weight quantization block_{letter} = {block}."
            yield blocks(size, what, parts, "TP", block, error)


def stages(launch: Launch, variable: str) -> Iterator[Breach]:
    """Stages may be uneven (get_pp_indices in distributed/utils.py)."""
    pp, layers = launch.size("pp"), launch.shape.layers if launch.shape else None
    if (text := launch.env.get(variable)) is None:
        if layers and pp > layers:
            yield Breach(f"PP {pp} is more than the {layers} layers, so a stage would be empty")
        return
    try:
        counts = [int(entry) for entry in text.split(",")]
    except ValueError:
        yield Breach(f"{variable} is not a list of numbers", f"Invalid partition string: {text[:60]}")
        return
    if len(counts) != pp:
        error = f"len(partitions)={len(counts)} does not match pp_size={pp}."
        yield Breach(f"{variable} lists {len(counts)} stages for PP {pp}", error)
    elif layers and sum(counts) != layers:
        error = f"sum(partitions)={sum(counts)} does not match num_hidden_layers={layers}."
        yield Breach(f"{variable} adds up to {sum(counts)}, and the model has {layers} layers", error)
