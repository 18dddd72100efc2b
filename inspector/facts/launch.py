"""What a launch asks for. It holds only flags and variables that are known by name, so never a token."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

Engine = Literal["vllm", "sglang", "megatron", "deepseek", "torchrun"]
Size = Annotated[int, Meta(ge=1, le=1 << 31)]
ORIGIN = "the launch command"  # the `Variable.origin` of the settings that a launch brings


class Shape(Struct, frozen=True):
    """The sizes of a model that its ranks share out. None where the model has no such part, or does not say."""

    source: str
    heads: Size
    family: str = ""  # model_type
    kv_heads: Size | None = None  # None with latent attention
    hidden: Size | None = None
    vocabulary: Size | None = None
    layers: Size | None = None
    intermediate: Size | None = None  # of the dense layers
    experts: Size | None = None
    expert_intermediate: Size | None = None
    shared_intermediate: Size | None = None  # of the shared experts together
    block: tuple[Size, Size] | None = None  # of FP8 weights: outputs, inputs
    quantization: str = ""


class Launch(Struct, frozen=True):
    engine: Engine
    numbers: dict[str, Size] = {}  # by the engine module's own names; a switch that is on is 1
    choices: dict[str, str] = {}
    env: dict[str, str] = {}
    spread: bool = False  # the node count is left to a launcher, which takes as many hosts as it needs
    devices: str | None = None  # the GPUs that a container is given: indices or UUIDs
    contained: bool = False  # it runs in a container
    model: str | None = None  # a name or a path
    caches: list[str] = []  # Hugging Face caches that the command names, as paths on the host
    overrides: dict[str, int] = {}  # of config.json
    shape: Shape | None = None
    left_out: list[str] = []  # what was not checked
    doubts: list[str] = []  # what may change the sizes, and could not be read
    order: list[str] = []  # the job's hosts by rank, where that is not the order of the snapshot

    def size(self, name: str) -> int:
        """Return a size such as that of tensor parallelism, which is 1 unless the launch gives it."""
        return self.numbers.get(name, 1)

    def on(self, name: str) -> bool:
        """Return whether the launch turns that switch on, or gives that number."""
        return name in self.numbers

    def changed(self, **numbers: int | None) -> "Launch":
        """Return a copy with these numbers set. A value of None or 0 removes the number."""
        merged = self.numbers | numbers
        return replace(self, numbers={name: value for name, value in merged.items() if value})
