"""From a job as the user gave it to a Launch, which is safe to show and to save."""

import os
from collections.abc import Mapping
from itertools import dropwhile
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from inspector.agent import models
from inspector.agent.secrecy import may_be_kept
from inspector.agent.settings import printable
from inspector.agent.wire import Message
from inspector.errors import InputError
from inspector.inventory.job import LARGEST, SIZES, Job
from inspector.inventory.text import read_text
from inspector.plan import flags, megatron, recipe, shape, shell
from inspector.plan.engines import ENGINES
from inspector.plan.sglang import Sglang
from inspector.snapshot.launch import Engine, Launch

# The engines' own variables that change a plan. Besides these only NCCL's are kept.
VARIABLES = (
    "VLLM_PP_LAYER_PARTITION",
    "VLLM_RAY_DP_PACK_STRATEGY",
    "VLLM_BATCH_INVARIANT",
    "SGLANG_PP_LAYER_PARTITION",
    "SGLANG_SHARED_EXPERT_TP1",
)
FORMS = "`vllm serve`, `python -m vllm...`, `python -m sglang.launch_server` or `torchrun`"


def engine_of(command: shell.Command, wanted: str | None) -> Engine:
    found = command.program
    if found in ("torchrun", "script"):
        scripts = [os.path.basename(word) for word in command.words if word.endswith(".py")]
        own = {flag for name in ("tp", "pp", "cp", "ep", "heads") for flag in megatron.Megatron.NUMBERS[name].split()}
        trains = any(flag in own for flag, _ in flags.pairs(command.words))
        found = "deepseek" if "generate.py" in scripts else "torchrun"
        found = "megatron" if trains or any(name.startswith("pretrain_") for name in scripts) else found
        found = wanted if wanted in ("megatron", "deepseek", "torchrun") else found
    if found and wanted and found != wanted:
        raise InputError(f"the engine is given as {wanted}, but the command runs {found}. Leave one of them out.")
    if not (found or wanted):
        raise InputError(f"no engine is named. Give a command that has {FORMS} in it, a recipe, or the engine's name.")
    return cast(Engine, found or wanted)


def command_of(job: Job, sizes: dict[str, int]) -> tuple[shell.Command, str | None]:
    folder = Path(job.folder)
    if job.recipe and job.command:
        raise InputError("give either a launch command or a recipe, not both.")
    if job.recipe:
        return recipe.command_of(folder / os.path.expanduser(job.recipe), sizes)
    outer = shell.scan(shell.Command(), job.command, folder)
    named = [word for word in outer.before if word.endswith((".yaml", ".yml"))]
    if outer.program is None and named:  # `sparkrun run RECIPE --tp 2`, `./run-recipe.sh RECIPE`, or the file alone
        own = flags.Flags()
        flags.pick(own, outer.before[outer.before.index(named[0]) + 1 :], Sglang)
        command, model = recipe.command_of(folder / os.path.expanduser(named[0]), own.numbers | sizes)
        command.env |= outer.env
        command.before += outer.before
        return command, model
    if outer.program is None and job.engine:
        outer.words = list(dropwhile(lambda word: not word.startswith("-"), outer.before))
    return outer, None


def with_sizes(launch: Launch, sizes: dict[str, int]) -> Launch:
    """Applies --tp, --pp, --dp, --ep and --attn-dp, each as the engine understands it."""
    engine = launch.engine
    taken = {"vllm": SIZES[:4], "sglang": SIZES, "megatron": SIZES[:4], "deepseek": ("tp", "ep"), "torchrun": ("dp",)}
    if extra := [name for name in sizes if name not in taken[engine] and sizes[name] > 1]:
        name = extra[0].upper().replace("_", " ")
        raise InputError(f"{engine} has no {name}. Leave it out; it takes {', '.join(taken[engine])}.")
    if engine in ("deepseek", "torchrun"):
        if len(worlds := set(sizes.values()) - {1}) > 1:
            raise InputError("DeepSeek's demo has one group for tensors and experts, so TP and EP must be equal.")
        return launch.changed(world=max(worlds, default=1)) if sizes.keys() & set(taken[engine]) else launch
    launch = launch.changed(**sizes)
    if engine == "megatron" and "dp" in sizes:
        return launch.changed(world=megatron.Megatron(launch).replica * sizes["dp"], dp=None)
    if engine == "vllm" and "ep" in sizes:
        if sizes["ep"] not in (1, width := launch.size("tp") * launch.size("dp")):
            raise InputError(f"vLLM's EP size is always TP x DP, here {width}. Give that, or 1 to turn EP off.")
        return launch.changed(ep=int(sizes["ep"] > 1))
    return launch


def model_name(job: Job, command: shell.Command, named: str | None) -> str | None:
    """A URL may hold credentials, and is no use here."""
    name = job.model or (command.on_host(named) if named else None)
    if not name or "://" in name or "$" in name or "\0" in name:
        return None
    beside = os.path.join(job.folder, name)
    return printable(os.path.normpath(beside) if os.path.exists(beside) else name)


def build(job: Job, base_env: Mapping[str, str]) -> Launch:
    sizes = {name: value for name in SIZES if (value := getattr(job, name)) is not None}
    command, recipe_model = command_of(job, sizes)
    engine = engine_of(command, job.engine)
    found = flags.read(command.words, ENGINES[engine], Path(job.folder))
    if "--no-ray" in command.before:  # spark-vllm-docker then takes the flag out
        found.choices.pop("backend", None)
    everything = dict(base_env) | command.env
    env = {name: value for name, value in command.env.items() if may_be_kept(name, value)}
    env |= {name: everything[name] for name in VARIABLES if name in everything}
    for name in [name for name, value in env.items() if "$" in value or "`" in value]:
        notes = command.left_out if name.startswith("LD_") else command.doubts
        notes.append(f"{name}, whose value in the command depends on the shell")
        del env[name]
    caches = [*filter(None, [found.cache]), *models.caches(everything)]
    caches += ["/root/.cache/huggingface/hub"] * bool(command.mounts)
    own_count = found.numbers.keys() & {"nnodes", "local_dp", "external"}
    launch = Launch(
        engine,
        numbers={name: value for name, value in found.numbers.items() if value},
        choices=found.choices,
        env={name: printable(value) for name, value in env.items()},
        spread=not own_count and (command.spread or command.program is None) and "nproc" not in found.numbers,
        devices=command.devices and printable(command.devices),
        contained=command.contained,
        model=model_name(job, command, found.config if engine == "deepseek" else found.model or recipe_model),
        caches=[printable(command.on_host(cache)) for cache in caches if "://" not in cache and "\0" not in cache],
        overrides=found.overrides,
        left_out=command.left_out,
        doubts=[*command.doubts, *dict.fromkeys(found.doubts)],
    )
    launch = with_sizes(launch, sizes)
    launch = Sglang.modernised(launch) if engine == "sglang" else launch
    if engine == "sglang" and launch.size("dp") > 1 and "sparkrun" in command.before:
        note = f"DP {launch.size('dp')}, which sparkrun runs as separate servers; one of them was checked"
        launch = replace(launch.changed(dp=None), left_out=[*launch.left_out, note])
    return megatron.with_own_shape(launch) if engine == "megatron" else launch


def bounded(launch: Launch) -> Launch:
    if ENGINES[launch.engine](launch).world > LARGEST:
        raise InputError(f"the launch has more than {LARGEST} ranks. Check the sizes.")
    return launch


def read(job: Job, base_env: Mapping[str, str] | None = None) -> Launch:
    """`base_env` is the first host's `env` in hosts.yaml."""
    try:
        launch = bounded(build(job, base_env or {}))
        return launch if launch.shape else found_here(launch, bool(job.model))
    except InputError as error:
        raise InputError(f"{job.place}: job: {error}" if job.place else str(error)) from None


def query(launch: Launch) -> Message:
    return {"name": launch.model, "revision": launch.choices.get("revision"), "folders": launch.caches}


def found_here(launch: Launch, insisted: bool) -> Launch:
    if not launch.model:
        return launch
    path = Path(os.path.expanduser(launch.model))
    if insisted and os.path.exists(path) and not os.path.isdir(path):  # a file of any name, or a pipe
        return with_config(launch, {"path": str(path), "text": read_text(path, shape.MAX_BYTES)}, insisted)
    found = models.read_config(**query(launch))
    if found and "text" in found:
        found["text"] = read_text(Path(found["path"]), shape.MAX_BYTES)
    return with_config(launch, found, insisted)


def with_config(launch: Launch, found: Message | None, insisted: bool, host: str = "") -> Launch:
    """`insisted` says that the user named the model, and did not merely have it in the command."""
    if not found:
        return launch
    source = printable(f"{host}:{found['path']}" if host else found["path"])
    if "text" not in found:
        raise InputError(f"{source}: {found['unreadable']}. Give the model's config.json, or a folder that holds it.")
    data, strict = shape.load(found["text"], source)
    notes = [] if strict else [f"whether the engine takes the comments, trailing commas or quoted numbers in {source}"]
    try:
        return replace(launch, shape=shape.read(data, source, launch.overrides), left_out=[*launch.left_out, *notes])
    except shape.NoAttentionError:
        if insisted:
            raise
        return replace(launch, model=None, left_out=[*launch.left_out, f"{source}, which has no attention heads"])
