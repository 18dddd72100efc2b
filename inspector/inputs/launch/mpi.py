"""mpirun: how many ranks it starts, and which variables reach the other hosts (Open MPI 4 and 5; MPICH's Hydra)."""

import re
from dataclasses import replace
from math import ceil

from inspector.inputs.launch import options
from inspector.inputs.launch.command import Command, Tasks
from inspector.inputs.launch.options import Options, Syntax, count_in
from inspector.inputs.shell.unknowns import as_written, computed, is_known

_SWITCHES = (
    "allow-run-as-root oversubscribe nooversubscribe tag-output timestamp-output merge-stderr-to-stdout display-map "
    "display-allocation report-bindings pernode bynode byslot bycore use-hwthread-cpus verbose v q quiet l genvall "
    "envall genvnone envnone prepend-rank nolocal noprefix enable-recovery"
)
MPIRUN = Syntax(
    " ".join(f"-{name} --{name}" for name in _SWITCHES.split()),
    take_two="-mca --mca -gmca --gmca --prtemca --pmixmca -genv -env",
    joins_letters=False,
)
OF_OPEN_MPI = ("-x", "-mca", "--mca", "--allow-run-as-root", "-H", "--map-by", "-map-by", "-N", "--npernode")
HOST_OPTIONS = ("-H", "--host", "-host", "-hosts")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", "PMI_RANK")


def tasks_of(given: Options, allocation: Tasks | None) -> Tasks:
    count = given.count("-np", "--np", "-n", "--n", "-c")
    per_node = given.count("-N", "-npernode", "--npernode", "-ppn", "--ppn")
    if mapping := re.match(r"ppr:(\d{1,9}):node", given.last("--map-by", "-map-by") or ""):
        per_node = count_in(mapping[1])
    if given.has("-pernode", "--pernode"):
        per_node = 1
    hosts = given.last(*HOST_OPTIONS)
    nodes = allocation.nodes if allocation else None
    if hosts is not None:
        nodes = len({host.partition(":")[0] for host in hosts.split(",")}) if is_known(hosts) else nodes
    elif not allocation and not given.has("-hostfile", "--hostfile", "-machinefile", "--machinefile", "-f"):
        nodes = 1
    if count and per_node:
        nodes = ceil(count / per_node)
    elif not given.has("-np", "--np", "-n", "--n", "-c"):
        allocated = allocation.count if allocation else None
        count = nodes * per_node if nodes and per_node else allocated
    return Tasks("mpirun", nodes, count, allocation.gpus_per_node if allocation else None)


def mpirun(command: Command) -> Command:
    """Return the command that each rank runs."""
    given = options.split(command.words[1:], MPIRUN)
    tasks = tasks_of(given, command.allocation)
    inner = command.running(given.rest)
    settings = [setting.partition("=") for setting in given.every("-x", "-genv", "-env")]
    # Open MPI starts its daemons with ssh, which passes nothing on. Under Slurm it uses srun, which passes on all.
    if given.has(*OF_OPEN_MPI) and not command.allocation and tasks.nodes != 1:
        patterns = [name.removesuffix("*") for name, _, _ in settings if name.endswith("*")]
        passed = [name for name in command.env if name.startswith(("OMPI_", *patterns))]
        inner = inner.keeping_only([*passed, *(name for name, _, _ in settings)], "mpirun")
    inner = inner.with_env({name: value for name, equals, value in settings if equals})
    inner = inner.with_env({name: computed(f"${name}") for name in RANK_VARIABLES})
    for word in given.unknown:
        inner = inner.doubting(f"{as_written(word)} has no value here, and may hold options of mpirun")
    if ":" in given.rest:
        inner = inner.doubting("mpirun starts several programs, and only the first was checked")
    if (hosts := given.last(*HOST_OPTIONS)) and is_known(hosts):
        inner = replace(inner, hosts=",".join(dict.fromkeys(host.partition(":")[0] for host in hosts.split(","))))
    return replace(inner, tasks=tasks, spread=tasks.nodes is None)
