"""The engines by name."""

from inspector.model.parallelism.deepseek import DeepSeek
from inspector.model.parallelism.engine import Engine
from inspector.model.parallelism.megatron import Megatron
from inspector.model.parallelism.sglang import Sglang
from inspector.model.parallelism.torchrun import Torchrun
from inspector.model.parallelism.torchtitan import Torchtitan
from inspector.model.parallelism.trtllm import Trtllm
from inspector.model.parallelism.vllm import Vllm

ENGINES: dict[str, type[Engine]] = {
    "vllm": Vllm,
    "sglang": Sglang,
    "megatron": Megatron,
    "deepseek": DeepSeek,
    "torchrun": Torchrun,
    "trtllm": Trtllm,
    "torchtitan": Torchtitan,
}
