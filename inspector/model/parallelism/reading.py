"""From a job as the user gave it to a Launch, which is safe to show and to save."""

import os
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from inspector.agent import models
from inspector.agent.secrecy import may_be_kept
from inspector.agent.settings import printable
from inspector.agent.wire import Message
from inspector.errors import InputError
from inspector.facts.launch import Engine, Launch
from inspector.inputs.job import LARGEST, SIZES, Job
from inspector.inputs.text import read_text
from inspector.model.parallelism import flags, megatron, recipe, shape, shell
from inspector.model.parallelism.engines import ENGINES
from inspector.model.parallelism.sglang import Sglang

# The engines' own variables that change a plan. Besides these only NCCL's are kept.
ENGINE_VARIABLES = (
    "VLLM_PP_LAYER_PARTITION",
    "VLLM_RAY_DP_PACK_STRATEGY",
    "VLLM_BATCH_INVARIANT",
    "SGLANG_PP_LAYER_PARTITION",
    "SGLANG_SHARED_EXPERT_TP1",
)
SIZES_TAKEN = {
    "vllm": ("tp", "pp", "dp", "ep"),
    "sglang": SIZES,
    "megatron": ("tp", "pp", "dp", "ep"),
    "deepseek": ("tp", "ep"),
    "torchrun": ("dp",),
}
FORMS = "`vllm serve`, `python -m vllm...`, `python -m sglang.launch_server` or `torchrun`"


def torchrun_engine(words: Sequence[str]) -> Engine:
    """Return the engine that the script under torchrun belongs to, going by its name and its flags."""
    scripts = [os.path.basename(word) for word in words if word.endswith(".py")]
    numbers = flags.names_by_spelling(megatron.Megatron.NUMBERS)
    given = {numbers.get(flag) for flag, _ in flags.flag_value_pairs(words)}
    if given & {"tp", "pp", "cp", "ep", "heads"} or any(name.startswith("pretrain_") for name in scripts):
        return "megatron"
    return "deepseek" if "generate.py" in scripts else "torchrun"


def engine_of(command: shell.Command, wanted: str | None) -> Engine:
    """Return the engine that the command runs. `wanted` is the one that the user named, and must agree."""
    found = command.program
    if found in ("torchrun", "script"):
        found = wanted if wanted in ("megatron", "deepseek", "torchrun") else torchrun_engine(command.words)
    if found and wanted and found != wanted:
        raise InputError(f"the engine is given as {wanted}, but the command runs {found}. Leave one of them out.")
    if not (found or wanted):
        raise InputError(f"no engine is named. Give a command that has {FORMS} in it, a recipe, or the engine's name.")
    return cast(Engine, found or wanted)


def command_of(job: Job, sizes: dict[str, int]) -> tuple[shell.Command, str | None]:
    """Return the command that the job runs, and the model that its recipe names, if it has one."""
    folder = Path(job.folder)
    if job.recipe and job.command:
        raise InputError("give either a launch command or a recipe, not both.")
    if job.recipe:
        return recipe.command_of(folder / os.path.expanduser(job.recipe), sizes)
    outer = shell.scan(shell.Command(), job.command, folder)
    recipes = [word for word in outer.before if word.endswith((".yaml", ".yml"))]
    if outer.program is None and recipes:  # `sparkrun run RECIPE --tp 2`, `./run-recipe.sh RECIPE`, or the file alone
        wrapper_flags = flags.Flags()
        flags.pick(wrapper_flags, outer.before[outer.before.index(recipes[0]) + 1 :], Sglang)
        command, model = recipe.command_of(folder / os.path.expanduser(recipes[0]), wrapper_flags.numbers | sizes)
        command.env |= outer.env
        command.before += outer.before
        return command, model
    if outer.program is None and job.engine:
        outer.words = list(dropwhile(lambda word: not word.startswith("-"), outer.before))
    return outer, None


def with_sizes(launch: Launch, sizes: dict[str, int]) -> Launch:
    """Return the launch with --tp, --pp, --dp, --ep and --attn-dp applied, each as the engine understands it."""
    engine = launch.engine
    taken = SIZES_TAKEN[engine]
    for name, size in sizes.items():
        if name not in taken and size > 1:
            shown = name.upper().replace("_", " ")
            raise InputError(f"{engine} has no {shown}. Leave it out; it takes {', '.join(taken)}.")
    if engine in ("deepseek", "torchrun"):
        worlds = set(sizes.values()) - {1}
        if len(worlds) > 1:
            raise InputError("DeepSeek's demo has one group for tensors and experts, so TP and EP must be equal.")
        if sizes.keys().isdisjoint(taken):
            return launch
        return launch.changed(world=max(worlds, default=1))
    launch = launch.changed(**sizes)
    if engine == "megatron" and "dp" in sizes:
        return launch.changed(world=megatron.Megatron(launch).replica * sizes["dp"], dp=None)
    if engine == "vllm" and "ep" in sizes:
        ep_size = launch.size("tp") * launch.size("dp")
        if sizes["ep"] not in (1, ep_size):
            raise InputError(f"vLLM's EP size is always TP x DP, here {ep_size}. Give that, or 1 to turn EP off.")
        return launch.changed(ep=1 if sizes["ep"] > 1 else None)
    return launch


def model_name(job: Job, command: shell.Command, named: str | None) -> str | None:
    """Return the model's name or its path on the host, or None if it cannot be looked up.

    A URL is left out: it may hold credentials, and is no use here.
    """
    name = job.model
    if not name and named:
        name = command.on_host(named)
    if not name or "://" in name or "$" in name or "\0" in name:
        return None
    beside = os.path.join(job.folder, name)
    return printable(os.path.normpath(beside) if os.path.exists(beside) else name)


def kept_variables(command: shell.Command, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that bear on the plan. One that only a shell could work out is noted in `command`."""
    variables = {name: value for name, value in command.env.items() if may_be_kept(name, value)}
    variables |= {name: environment[name] for name in ENGINE_VARIABLES if name in environment}
    kept = {}
    for name, value in variables.items():
        if "$" in value or "`" in value:
            notes = command.left_out if name.startswith("LD_") else command.doubts
            notes.append(f"{name}, whose value in the command depends on the shell")
        else:
            kept[name] = printable(value)
    return kept


def model_caches(command: shell.Command, download_dir: str | None, environment: Mapping[str, str]) -> list[str]:
    """Return the Hugging Face caches that the command would use, as paths on the host."""
    caches = [download_dir] if download_dir else []
    caches += models.caches(environment)
    if command.mounts:
        caches.append("/root/.cache/huggingface/hub")
    return [printable(command.on_host(cache)) for cache in caches if "://" not in cache and "\0" not in cache]


def build(job: Job, base_env: Mapping[str, str]) -> Launch:
    """Return the launch that the job describes, before its model is looked up."""
    sizes = {name: value for name in SIZES if (value := getattr(job, name)) is not None}
    command, recipe_model = command_of(job, sizes)
    engine = engine_of(command, job.engine)
    found = flags.read(command.words, ENGINES[engine], Path(job.folder))
    if "--no-ray" in command.before:  # spark-vllm-docker then takes the flag out
        found.choices.pop("backend", None)
    environment = dict(base_env) | command.env
    env = kept_variables(command, environment)
    places_its_ranks = found.numbers.keys() & {"nnodes", "local_dp", "external", "nproc"}
    model = found.config if engine == "deepseek" else found.model or recipe_model
    launch = Launch(
        engine,
        numbers={name: value for name, value in found.numbers.items() if value},
        choices=found.choices,
        env=env,
        spread=not places_its_ranks and (command.spread or command.program is None),
        devices=command.devices and printable(command.devices),
        contained=command.contained,
        model=model_name(job, command, model),
        caches=model_caches(command, found.cache, environment),
        overrides=found.overrides,
        left_out=command.left_out,
        doubts=[*command.doubts, *dict.fromkeys(found.doubts)],
    )
    launch = with_sizes(launch, sizes)
    if engine == "sglang":
        launch = Sglang.with_attention_dp(launch)
    if engine == "sglang" and launch.size("dp") > 1 and "sparkrun" in command.before:
        note = f"DP {launch.size('dp')}, which sparkrun runs as separate servers; one of them was checked"
        launch = replace(launch.changed(dp=None), left_out=[*launch.left_out, note])
    return megatron.with_shape_from_flags(launch) if engine == "megatron" else launch


def bounded(launch: Launch) -> Launch:
    """Return the launch as it is, or raise InputError if it has more ranks than the limit."""
    if ENGINES[launch.engine](launch).world > LARGEST:
        raise InputError(f"the launch has more than {LARGEST} ranks. Check the sizes.")
    return launch


def read(job: Job, base_env: Mapping[str, str] | None = None) -> Launch:
    """Return the job's launch, with the model's sizes if this machine has its config.json.

    `base_env` is the first host's `env` in hosts.yaml.
    """
    try:
        launch = bounded(build(job, base_env or {}))
        return launch if launch.shape else found_here(launch, bool(job.model))
    except InputError as error:
        raise InputError(f"{job.place}: job: {error}" if job.place else str(error)) from None


def query(launch: Launch) -> Message:
    """Return the arguments with which the agent looks for the model's config.json."""
    return {"name": launch.model, "revision": launch.choices.get("revision"), "folders": launch.caches}


def found_here(launch: Launch, required: bool) -> Launch:
    """Return the launch with the model's sizes, if its config.json is on this machine."""
    if not launch.model:
        return launch
    path = Path(os.path.expanduser(launch.model))
    if required and os.path.exists(path) and not os.path.isdir(path):  # a file of any name, or a pipe
        return with_config(launch, {"path": str(path), "text": read_text(path, shape.MAX_BYTES)}, required)
    found = models.read_config(**query(launch))
    if found and "text" in found:
        found["text"] = read_text(Path(found["path"]), shape.MAX_BYTES)
    return with_config(launch, found, required)


def with_config(launch: Launch, found: Message | None, required: bool, host: str = "") -> Launch:
    """Return the launch with the sizes in the config.json that was `found`, on `host` or on this machine.

    `required` says that the user named the model, and did not merely have it in the command.
    """
    if not found:
        return launch
    source = printable(f"{host}:{found['path']}" if host else found["path"])
    if "text" not in found:
        raise InputError(f"{source}: {found['unreadable']}. Give the model's config.json, or a folder that holds it.")
    data, strict = shape.load(found["text"], source)
    notes = []
    if not strict:
        notes.append(f"whether the engine takes the comments, trailing commas or quoted numbers in {source}")
    try:
        return replace(launch, shape=shape.read(data, source, launch.overrides), left_out=[*launch.left_out, *notes])
    except shape.NoAttentionError:
        if required:
            raise
        return replace(launch, model=None, left_out=[*launch.left_out, f"{source}, which has no attention heads"])
