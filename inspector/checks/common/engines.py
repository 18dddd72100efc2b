"""Which engines a job uses, as far as the hosts show."""

from inspector.checks.context import Context
from inspector.facts.snapshot import Torch
from inspector.wording import unique

ENGINE_NAMES = {"vllm": "vLLM", "sglang": "SGLang", "megatron": "Megatron"}


def engines_in_use(context: Context) -> list[str]:
    """Return those that are installed in the job's Python, or that its settings or its launch command are for."""
    names = [name for _, known in context.known if isinstance(known.torch, Torch) for name in known.torch.engines]
    names += [
        variable.partition("_")[0].lower() for node in context.prediction.known for variable in node.settings.variables
    ]
    if context.run.launch:
        names.append(context.run.launch.engine)
    if context.fit and context.fit.engine.LAUNCHER:
        names.append(context.fit.engine.LAUNCHER)
    return unique(ENGINE_NAMES[name] for name in names if name in ENGINE_NAMES)
