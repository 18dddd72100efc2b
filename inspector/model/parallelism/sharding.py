"""Divisibility rules that vLLM and SGLang share, down to the words of their errors."""

from collections.abc import Iterator

from inspector.facts.launch import Launch, Shape
from inspector.model.parallelism.engine import Breach


def must_divide(size: int, what: str, parts: int, name: str, error: str) -> Iterator[Breach]:
    """Yield a breach if `parts` does not divide `size`.

    `what` names the size and has a place for it, as in "the {} experts". `name` names the parts, as in "TP".
    """
    if size % parts:
        divisor, dividend = f"{name} {parts}", what.format(size)
        yield Breach(f"{divisor} does not divide {dividend}", error, divisor, dividend)


def kv_heads(shape: Shape, parts: int, name: str, variable: str) -> Iterator[Breach]:
    """Yield a breach if the KV heads cannot be shared by `parts` ranks, which the engine's source calls `variable`.

    With fewer KV heads than ranks, each head is copied to the same number of ranks.
    """
    count = shape.kv_heads
    if not count:
        return
    if count == shape.heads and count % parts:  # the rule for the attention heads reports this
        return
    if count >= parts:
        error = f"assert self.total_num_kv_heads % {variable} == 0"
        yield from must_divide(count, "the {} KV heads", parts, name, error)
    elif parts % count:
        text = f"the {count} KV heads cannot be replicated evenly over {name} {parts}"
        yield Breach(text, f"assert {variable} % self.total_num_kv_heads == 0")


def partial_fp8_block(size: int, what: str, parts: int, name: str, block: int, error: str) -> Breach:
    """Return the breach of a size that divides, but into shares that are no multiple of the quantisation `block`."""
    share = f"{name} {parts} cuts {what.format(size)} into shares of {size // parts}"
    return Breach(f"{share}, which are not whole FP8 blocks of {block}", error)


def mlp(shape: Shape, size: int | None, what: str, parts: int, variable: str) -> Iterator[Breach]:
    """Yield a breach if an MLP of this intermediate `size` cannot be split over `parts` ranks.

    The gate and up projections are split by column, and then the down projection by row.
    """
    if not size or parts == 1:
        return
    if size % parts:
        error = f"assert all(output_size % {variable} == 0 for output_size in output_sizes)"
        yield from must_divide(size, what, parts, "TP", error)
    elif shape.block:
        share = size // parts
        block_n, block_k = shape.block
        if share % block_n:
            error = f"Weight output_partition_size = {share} is not divisible by weight quantization block_n"
            yield partial_fp8_block(size, what, parts, "TP", block_n, f"{error} = {block_n}.")
        elif share % block_k:
            error = f"Weight input_size_per_partition = {share} is not divisible by weight quantization block_k"
            yield partial_fp8_block(size, what, parts, "TP", block_k, f"{error} = {block_k}.")


def stages(launch: Launch, variable: str) -> Iterator[Breach]:
    """Yield a breach if the layers cannot be dealt to the PP stages, evenly or as the environment `variable` says.

    Stages may be uneven (get_pp_indices in distributed/utils.py).
    """
    pp = launch.size("pp")
    layers = launch.shape.layers if launch.shape else None
    text = launch.env.get(variable)
    if text is None:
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
