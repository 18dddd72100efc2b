"""Joins a job to its hosts: its variables go to them before the probe, and its model is looked for after it."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from inspector import inputs
from inspector.agent.settings import is_relevant
from inspector.collect.session import Session
from inspector.commands import what_if
from inspector.errors import InputError
from inspector.facts.launch import ORIGIN, Launch
from inspector.facts.run import Run
from inspector.facts.snapshot import Host, Snapshot
from inspector.inputs.inventory import Variable
from inspector.inputs.job import Job
from inspector.model.parallelism import reading
from inspector.model.parallelism.engines import ENGINES
from inspector.model.parallelism.gpus import MASK

MODEL_SECONDS = 10
# These decide what the probe finds, so they count only where it runs as the job does.
PROBE_VARIABLES = (
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "NCCL_CONF_FILE",
    "VLLM_NCCL_SO_PATH",
    "SGLANG_NCCL_SO_PATH",
    "VLLM_ENABLE_CUDA_COMPATIBILITY",
    "VLLM_CUDA_COMPATIBILITY_PATH",
)
AnyHost = TypeVar("AnyHost", inputs.Host, Host)


def values(env: Mapping[str, Variable]) -> dict[str, str]:
    return {name: variable.value for name, variable in env.items()}


def job_of(hosts: Sequence[inputs.Host]) -> Job | None:
    """Return the hosts' job. Each may have its own line of the launch, with its own node rank and address."""
    distinct = list(dict.fromkeys(host.job for host in hosts if host.job))
    if not distinct:
        return None
    first, *others = distinct
    for other in others:
        if without_host_values(reading.read(other)) != without_host_values(reading.read(first)):
            raise InputError(f"{other.place}: this job differs from that at {first.place}. Give the launch once.")
    return first


def without_host_values(launch: Launch) -> Launch:
    env = {name: value for name, value in launch.env.items() if not name.endswith("_HOST_IP")}
    return replace(launch.changed(node_rank=None), env=env)


def launch_of(hosts: Sequence[inputs.Host]) -> Launch | None:
    job = job_of(hosts)
    return reading.read(job, values(hosts[0].env)) if job else None


def launch_variables(launch: Launch, probed_like_job: bool) -> dict[str, Variable]:
    """Return the variables of the launch command that bear on NCCL and are the same on every host."""
    variables = {}
    for name, value in launch.env.items():
        if not is_relevant(name) or name == MASK or name.endswith("_HOST_IP"):
            continue
        if probed_like_job or name not in PROBE_VARIABLES:
            variables[name] = Variable(value, ORIGIN)
    return variables


def with_variables(hosts: Sequence[AnyHost], launch: Launch | None) -> list[AnyHost]:
    """Return the hosts with the launch command's variables, which win over all but --env and a Ray worker's own."""
    if launch is None:
        return list(hosts)
    uses_ray = not ENGINES[launch.engine](launch).ordered
    changed = []
    for index, host in enumerate(hosts):
        probed_like_job = isinstance(host, inputs.Host) and (host.container is not None or not launch.contained)
        if uses_ray and index > 0:
            winning = host.env
        else:
            winning = {name: variable for name, variable in host.env.items() if variable.origin == "--env"}
        changed.append(replace(host, env=host.env | launch_variables(launch, probed_like_job) | winning))
    return changed


def with_model(launch: Launch, model_named: bool, session: Session, host: str) -> tuple[Launch, bool]:
    """Return the launch with the model's sizes if the host has its config.json, and whether the host failed to say.

    `model_named` says that the user named the model, and did not merely have it in the command.
    """
    if launch.shape or not launch.model:
        return launch, False
    reply = session.ask("model_config", {host: reading.query(launch)}, MODEL_SECONDS).get(host, {})
    if "value" not in reply:
        return with_doubt(launch, f"{host} could not be asked for the model's config.json"), True
    return reading.with_config(launch, reply["value"], model_named, host), False


def with_doubt(launch: Launch, doubt: str) -> Launch:
    return replace(launch, doubts=[*launch.doubts, doubt])


def attach(run: Run, hosts: Sequence[inputs.Host], session: Session) -> Run:
    """Return the run with the job of hosts.yaml, and with its hosts in the order in which NCCL is to be tested."""
    job = job_of(hosts)
    if not job:
        return run
    from inspector.checks.context import Context

    head = hosts[0]
    launch, _ = with_model(reading.read(job, values(head.env)), bool(job.model), session, head.name)
    if job.model and not launch.shape and not launch.doubts:  # a report on the fabric is still worth having
        launch = with_doubt(launch, f"the job's model {launch.model} was found neither here nor on {head.name}")
    return Context(replace(run, launch=launch)).run


def with_other_launch(run: Run, launch: Launch) -> Run:
    """Return a saved run with another launch, and without the host order and variables of the saved one."""
    from inspector.checks.context import Context

    by_name = {host.name: host for host in run.snapshot.hosts}
    order = Context(run).job_order if run.launch else list(by_name)
    hosts = []
    for host in (by_name[name] for name in order):
        env = {name: variable for name, variable in host.env.items() if variable.origin != ORIGIN}
        hosts.append(replace(host, env=env))
    if names := [name for name in PROBE_VARIABLES if name in launch.env]:
        launch = with_doubt(launch, f"{', '.join(names)} in the command, which a saved run cannot answer for")
    snapshot = Snapshot(with_variables(hosts, launch))
    failures = what_if.failures_beyond_the_facts(run)
    return Run(snapshot, label=run.label, launch=replace(launch, order=[]), earlier_failures=failures)
