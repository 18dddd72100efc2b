"""The demo in DeepSeek-V3's repository, inference/generate.py: one group shards both tensors and experts."""

from collections.abc import Iterator
from math import ceil

from inspector.facts.launch import Shape
from inspector.model.parallelism.engine import Breach, Group, groups_along
from inspector.model.parallelism.sharding import must_divide, partial_fp8_block
from inspector.model.parallelism.torchrun import Torchrun

HEAD_WIDTHS = (192, 256, 128)  # what wq_b and wkv_b give for each head, and what wo takes
FP8_BLOCK = 128


class DeepSeek(Torchrun):
    RELEASE = "DeepSeek-V3 9b4e978"

    def rules(self) -> Iterator[Breach]:
        """Yield the broken rules of model.py, and of convert.py for the scales of FP8 weights."""
        shape, world = self.shape, self.world
        if not shape:
            return
        if shape.vocabulary:
            error = self.indivisible_error("Vocabulary size")
            yield from must_divide(shape.vocabulary, "the vocabulary of {}", world, "world size", error)
        # The heads themselves are not asserted: where their features divide, the shapes clash later.
        asserted = any(shape.heads * width % world for width in HEAD_WIDTHS)
        error = self.indivisible_error("Output features") if asserted else ""
        yield from must_divide(shape.heads, "the {} attention heads", world, "world size", error)
        yield from self.mlp_rules(shape, shape.intermediate, "the intermediate size {}")
        if shape.experts:
            error = self.indivisible_error("Number of experts")
            yield from must_divide(shape.experts, "the {} experts", world, "world size", error)
        yield from self.mlp_rules(shape, shape.shared_intermediate, "the shared experts' intermediate size {}")

    def mlp_rules(self, shape: Shape, size: int | None, what: str) -> Iterator[Breach]:
        """Yield a breach if the ranks cannot share an MLP of this intermediate `size`, or its FP8 scales."""
        if not size:
            return
        world = self.world
        if size % world:
            yield from must_divide(size, what, world, "world size", self.indivisible_error("Output features"))
        elif shape.block and ceil(size / FP8_BLOCK) % world:
            error = f"Dimension 0 must be divisible by {world}"
            yield partial_fp8_block(size, what, world, "world size", FP8_BLOCK, error)

    def indivisible_error(self, subject: str) -> str:
        return f"{subject} must be divisible by world size (world_size={self.world})"

    def groups(self) -> Iterator[Group]:
        yield from groups_along({"all": self.world}, "all", "world", ("all_reduce", "all_gather", "broadcast"))
