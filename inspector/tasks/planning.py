"""What `inspect plan` works on: a job from one of several places, and GPUs from one of several others."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from inspector import inventory
from inspector.agent.settings import printable
from inspector.checks.case import Case
from inspector.errors import InputError
from inspector.inventory.job import ENGINES, LARGEST, SIZES, Job
from inspector.live.visit import Options, visit
from inspector.plan import engines, gpus, reading, recipe
from inspector.plan.fit import Fit
from inspector.snapshot import store
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.launch import Launch
from inspector.snapshot.run import Run
from inspector.tasks import jobs, source

MOST_GPUS = 128
NO_JOB = "name the launch: put its command after --, or give --engine and --tp, a recipe, or `job:` in hosts.yaml"


@dataclass(frozen=True)
class Request:
    job: Job  # what the command line says of it
    env: Sequence[str]
    gpus_per_host: int | None
    nodes: int | None
    trace: bool
    exclude: str | None = None


def check_sizes(sizes: Mapping[str, int | None]) -> None:
    for name, value in sizes.items():
        most = MOST_GPUS if name == "gpus_per_host" else LARGEST
        if value is not None and not 1 <= value <= most:
            raise InputError(f"--{name.replace('_', '-')} must be a positive number of at most {most}, not {value}")


def sort_files(files: Sequence[Path], named: Path | None) -> tuple[Path | None, Path | None]:
    """The hosts' file and the recipe, in whichever order they were given."""
    recipes = [path for path in files if not store.is_saved_run(path) and recipe.is_recipe(path)]
    others = [path for path in files if path not in recipes]
    recipes += [named] if named else []
    if len(recipes) > 1 or len(others) > 1:
        raise InputError("give at most one file of hosts and one recipe, and put -- before a launch command")
    return next(iter(others), None), next(iter(recipes), None)


def given_job(
    words: Sequence[str], path: Path | None, engine: str | None, model: str | None, sizes: Mapping[str, Any]
) -> Job:
    if engine is not None and engine.lower() not in ENGINES:
        raise InputError(f"--engine: {engine[:20]!r} is not one of {', '.join(ENGINES)}")
    if model is not None and (not model or "://" in model):
        raise InputError("--model must be a config.json, its folder, or a name in the Hugging Face cache")
    return Job(tuple(words), str(path) if path else None, engine and engine.lower(), model, **sizes)


def is_whole(job: Job) -> bool:
    return bool(job.command or job.recipe or job.engine)


def chosen_launch(given: Job, opened: Run | list[inventory.Host] | None) -> tuple[Launch, bool]:
    """The launch, and whether its model was named outright. Sizes or a model alone amend the job of the hosts."""
    hosts, saved = (None, opened.launch) if isinstance(opened, Run) else (opened, None)
    if not is_whole(given) and saved:
        sizes = {name: value for name in SIZES if (value := getattr(given, name))}
        launch = replace(reading.with_sizes(saved, sizes), spread=True) if sizes else saved
        launch = launch.changed(nnodes=None, local_dp=None) if sizes and not saved.on("nproc") else launch
        if given.model:
            launch = reading.found_here(replace(launch, model=given.model, shape=None), True)
        return reading.bounded(launch), bool(given.model)
    job = given
    if not is_whole(given):
        if not (own := jobs.job_of(hosts) if hosts else None):
            raise InputError(NO_JOB)
        amends = {name: value for name, value in asdict(given).items() if value and name != "folder"}
        if given.model and os.path.exists(given.model):
            amends["model"] = os.path.abspath(given.model)
        job = replace(own, **amends)
    return reading.read(job, jobs.values(hosts[0].env) if hosts else {}), bool(job.model)


def require_model(launch: Launch, insisted: bool, host: str | None) -> None:
    if insisted and not launch.shape and not any(doubt.startswith(f"{host} ") for doubt in launch.doubts):
        where = f"here or on {host}" if host else "here"
        raise InputError(
            f"{launch.model}: no such file or folder {where}, and no such model in the Hugging Face cache. "
            "Give the model's config.json or its folder."
        )


def counted(launch: Launch, request: Request, names: Sequence[str]) -> Fit:
    """With nothing else to go by, the launch would inherit this shell's mask."""
    overrides = jobs.values(inventory.parse_overrides(request.env))
    inherits = request.gpus_per_host is None and not launch.contained
    masks = [*[os.environ.get(gpus.MASK)] * inherits, launch.env.get(gpus.MASK), overrides.get(gpus.MASK)]
    if given := [mask for mask in masks if mask is not None]:
        launch = replace(launch, env=launch.env | {gpus.MASK: printable(given[-1])})
    count = request.nodes or len(names) or engines.ENGINES[launch.engine](launch).nodes
    names = names[:count] if len(names) >= count else [f"node-{number}" for number in range(count)]
    return Fit(launch, gpus.counted(launch, names, request.gpus_per_host))


def examine(request: Request, file: Path | None, names: str | None, options: Options) -> tuple[Fit, Case | None]:
    named = file or names is not None
    if request.exclude is not None and not named:
        raise InputError("--exclude needs hosts to leave out of: give hosts.yaml, a saved run or --hosts")
    opened = source.open_source(file, names, request.env, request.exclude, with_job=False) if named else None
    launch, insisted = chosen_launch(request.job, opened)
    if isinstance(opened, Run):
        opened = jobs.in_place_of_job(opened, launch)
    listed = source.names_of(opened or [])
    if opened is None or request.gpus_per_host:
        require_model(launch, insisted, None)
        return counted(launch, request, listed), None
    if (request.nodes or 0) > len(listed):
        raise InputError(f"--nodes is {request.nodes}, and only {len(listed)} hosts are listed")
    if isinstance(opened, Run):
        require_model(launch, insisted, None)
        run = replace(opened, snapshot=Snapshot(opened.snapshot.hosts[: request.nodes]))
    else:
        with visit(jobs.with_variables(opened[: request.nodes], launch), options) as cluster:
            run = cluster.probe(send_traffic=request.trace)
            run.launch = jobs.with_model(launch, insisted, cluster, listed[0])
        require_model(run.launch, insisted, listed[0])
    case = Case(run)
    assert case.fit
    return case.fit, case
