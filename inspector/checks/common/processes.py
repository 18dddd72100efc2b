"""The processes of a job that is up."""

from dataclasses import dataclass
from functools import cached_property

from inspector.agent.resolution import ENGINE_VARIABLES
from inspector.checks.context import Context
from inspector.facts.libraries import Library, Mapping, Running, RunningProcess
from inspector.facts.snapshot import Host
from inspector.model.nccl.settings import Settings


@dataclass(frozen=True, eq=False)
class Worker:
    """A process that has a libnccl mapped."""

    host: Host
    process: RunningProcess

    def __str__(self) -> str:
        return f"{self.host.name} pid {self.process.pid}"

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self.process.conf_files, self.process.environment)

    @cached_property
    def serving(self) -> list[Mapping]:
        """Return the copies that get calls, the job's first. One that is preloaded leaves the unnamed ones idle."""
        ordered = sorted(self.process.mapped, key=lambda mapping: mapping.chosen_by not in ENGINE_VARIABLES)
        has_preload = any(mapping.chosen_by == "LD_PRELOAD" for mapping in ordered)
        return [mapping for mapping in ordered if mapping.chosen_by or not has_preload]

    @property
    def library(self) -> Library:
        return self.serving[0].library


def workers(context: Context) -> list[Worker]:
    return [
        Worker(host, process)
        for host, known in context.known
        if isinstance(known.running, Running)
        for process in known.running.processes
        if process.mapped
    ]
