"""Gives processes other names, since a script or a program is often called after its project."""

import re
from collections.abc import Iterator, Sequence

from inspector.agent.process_names import COMM_LENGTH
from inspector.facts.container import JobProcess
from inspector.facts.gpu_processes import GpuProcess, is_desktop_program
from inspector.facts.snapshot import Host

# These say what kind of job it is, and nothing of whose.
PUBLIC = re.compile(
    r"python[\d.]*|pt_main_thread|torchrun|vllm|VLLM::(EngineCore?|Worker_?)(_?[TPDE]P?\d*)*|sglang::scheduler(_[TPDE]P\d+)*"
    r"|ollama|llama-server|tritonserver|sh|bash|sleep|process-\d+"
)


def named_processes(host: Host) -> Iterator[GpuProcess | JobProcess]:
    """Yield the processes on the host's GPUs, and the one that a running container's settings were taken from."""
    for gpu in host.gpus:
        yield from gpu.process_details
    if host.known and host.known.container:
        for on_gpu in host.known.container.host_process_details.values():
            yield from on_gpu
    if host.known and isinstance(host.known.job_process, JobProcess):
        yield host.known.job_process


class ProcessNames:
    """A consistent alias for each process name.

    A process may be called `IB` or `lib`, so its name is replaced only where it stands for the process.
    """

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._aliases: dict[str, str] = {}
        for host in hosts:
            for process in named_processes(host):
                name = process.name
                if name and not PUBLIC.fullmatch(name) and not is_desktop_program(name):
                    self._add(name)
        names = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True)))
        self._in_sentence = re.compile(rf"(?<!\S)(?:{names})(?= \(pid \d)|(?<=its process )(?:{names})(?![\w-])")

    def _add(self, name: str) -> None:
        alias = self._aliases.setdefault(name, f"process-{len(set(self._aliases.values())) + 1}")
        self._aliases.setdefault(name[:COMM_LENGTH], alias)  # other facts hold the name as the kernel cuts it

    def alias(self, name: str) -> str:
        """Return the alias of a process's name, or the name itself if it may stay."""
        return self._aliases.get(name, name)

    def replace(self, text: str) -> str:
        """Return the text with aliases where it says `NAME (pid 7)` or `its process NAME`."""
        if not self._aliases:
            return text
        return self._in_sentence.sub(lambda match: self._aliases[match[0]], text)
