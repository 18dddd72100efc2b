"""Joins a job to its hosts: its variables go to them before the probe, and its model is looked for after it."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from inspector import inventory
from inspector.agent.settings import is_relevant
from inspector.errors import InputError
from inspector.inventory.job import Job
from inspector.inventory.model import Variable
from inspector.live.visit import Visit
from inspector.plan import reading
from inspector.plan.engines import ENGINES
from inspector.plan.gpus import MASK
from inspector.snapshot import facts
from inspector.snapshot.launch import ORIGIN, Launch
from inspector.snapshot.run import Run

MODEL_SECONDS = 10
# These decide what the probe finds, so they count only where it runs as the job does.
OF_THE_PROBE = ("LD_PRELOAD", "LD_LIBRARY_PATH", "NCCL_CONF_FILE", "VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH")
AnyHost = TypeVar("AnyHost", inventory.Host, facts.Host)


def values(env: Mapping[str, Variable]) -> dict[str, str]:
    return {name: variable.value for name, variable in env.items()}


def job_of(hosts: Sequence[inventory.Host]) -> Job | None:
    """Hosts may each have their own line of one launch, which then differ only in what is the host's own."""
    first, *others = dict.fromkeys(host.job for host in hosts if host.job) or [None]
    for other in others:
        if first and other and essence(reading.read(other)) != essence(reading.read(first)):
            raise InputError(f"{other.place}: this job differs from that at {first.place}. Give the launch once.")
    return first


def essence(launch: Launch) -> Launch:
    env = {name: value for name, value in launch.env.items() if not name.endswith("_HOST_IP")}
    return replace(launch.changed(node_rank=None), env=env)


def launch_of(hosts: Sequence[inventory.Host]) -> Launch | None:
    return reading.read(job, values(hosts[0].env)) if (job := job_of(hosts)) else None


def with_variables(hosts: Sequence[AnyHost], launch: Launch | None) -> list[AnyHost]:
    """The command's variables win over all but --env. Under Ray a worker's own win."""
    if launch is None:
        return list(hosts)
    ordered, changed = ENGINES[launch.engine](launch).ordered, []
    for at, host in enumerate(hosts):
        alike = isinstance(host, inventory.Host) and (host.container or not launch.contained)
        own = {
            name: Variable(value, ORIGIN)
            for name, value in launch.env.items()
            if is_relevant(name) and name != MASK and not name.endswith("_HOST_IP")
            if alike or name not in OF_THE_PROBE
        }
        kept = {name: one for name, one in host.env.items() if one.origin == "--env" or (at and not ordered)}
        changed.append(replace(host, env=host.env | own | kept))
    return changed


def with_model(launch: Launch, insisted: bool, cluster: Visit, host: str) -> Launch:
    if launch.shape or not launch.model:
        return launch
    reply = cluster.ask("model_config", {host: reading.query(launch)}, MODEL_SECONDS).get(host, {})
    if "value" not in reply:
        return replace(launch, doubts=[*launch.doubts, f"{host} could not be asked for the model's config.json"])
    return reading.with_config(launch, reply["value"], insisted, host)


def attach(run: Run, hosts: Sequence[inventory.Host], cluster: Visit) -> Run:
    """The run with the job of hosts.yaml, and its hosts in the order in which NCCL is to be tested."""
    if not (job := job_of(hosts)):
        return run
    from inspector.checks.case import Case

    launch = with_model(reading.read(job, values(hosts[0].env)), bool(job.model), cluster, hosts[0].name)
    if job.model and not launch.shape and not launch.doubts:  # a report on the fabric is still worth having
        launch = replace(
            launch, doubts=[f"the job's model {launch.model} was found neither here nor on {hosts[0].name}"]
        )
    return Case(replace(run, launch=launch)).run


def in_place_of_job(run: Run, launch: Launch) -> Run:
    """A saved run with another launch, and without what the saved one had brought."""
    from inspector.checks.case import Case

    by_name = {host.name: host for host in run.snapshot.hosts}
    hosts = [by_name[name] for name in Case(run).job_order] if run.launch else run.snapshot.hosts
    hosts = [replace(host, env={n: one for n, one in host.env.items() if one.origin != ORIGIN}) for host in hosts]
    if names := [name for name in OF_THE_PROBE if name in launch.env]:
        note = f"{', '.join(names)} in the command, which a saved run cannot answer for"
        launch = replace(launch, doubts=[*launch.doubts, note])
    return Run(facts.Snapshot(with_variables(hosts, launch)), label=run.label, launch=replace(launch, order=[]))
