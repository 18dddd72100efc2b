"""Each engine has a variable of its own that names a libnccl, and reads no other engine's."""

from msgspec.structs import replace

from inspector.agent.resolution import ENGINE_VARIABLES
from inspector.facts.libraries import Running, RunningProcess
from inspector.facts.snapshot import Host, Snapshot

VARIABLE_OF = dict(zip(("vllm", "sglang", "tensorfold"), ENGINE_VARIABLES, strict=True))


def process_without(process: RunningProcess, variables: set[str]) -> RunningProcess:
    environment = {name: value for name, value in process.environment.items() if name not in variables}
    mapped = []
    for mapping in process.mapped:
        if mapping.chosen_by in variables:  # the engine's own may name the same file
            file = process.environment.get(mapping.chosen_by or "")
            chosen_by = next(
                (name for name in (*ENGINE_VARIABLES, "LD_PRELOAD") if environment.get(name) == file), None
            )
            mapping = replace(mapping, chosen_by=chosen_by)
        mapped.append(mapping)
    return replace(process, environment=environment, mapped=mapped)


def host_without(host: Host, variables: set[str]) -> Host:
    known = host.known
    if not known:
        return host
    loaders = [loader for loader in known.loaders if loader.way not in variables]
    if loaders and loaders != known.loaders:
        known = replace(known, loaders=loaders, library=loaders[0].library)
    if isinstance(known.running, Running):
        processes = [process_without(process, variables) for process in known.running.processes]
        known = replace(known, running=replace(known.running, processes=processes))
    env = {name: variable for name, variable in host.env.items() if name not in variables}
    return replace(host, facts=known).changed(env, without=variables)


def for_engine(snapshot: Snapshot, engine: str | None) -> Snapshot:
    """Return the hosts with the libnccl that this engine gets. With no engine, every one's variable counts."""
    if engine is None:
        return snapshot
    of_others = set(ENGINE_VARIABLES) - {VARIABLE_OF.get(engine)}
    return Snapshot([host_without(host, {name for name in of_others if name}) for host in snapshot.hosts])
