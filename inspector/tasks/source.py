"""What a command works on: hosts to visit, or a saved run."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import replace

from inspector import inventory
from inspector.agent.secrecy import may_be_kept
from inspector.checks.finding import listed
from inspector.errors import InputError
from inspector.inventory.names import expand
from inspector.snapshot import store
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.run import OPERATIONS, Operation, Run
from inspector.tasks import jobs

# These act when the hosts are probed, so a saved run cannot say what they would change.
NEED_A_HOST = ("LD_PRELOAD", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "NCCL_CONF_FILE")
LONGEST_TIMEOUT = 86400

Opened = Run | list[inventory.Host]


def names_of(opened: Opened) -> list[str]:
    return [host.name for host in (opened.snapshot.hosts if isinstance(opened, Run) else opened)]


def what_if(run: Run, env: Sequence[str]) -> Run:
    """The saved hosts under other settings. The saved live run says nothing about those, and is left out."""
    overrides = {name: one for name, one in inventory.parse_overrides(env).items() if may_be_kept(name, one.value)}
    if name := next((name for name in overrides if name in NEED_A_HOST), None):
        raise InputError(f"--env {name} changes what is found on the hosts, so it needs hosts.yaml and not a saved run")
    hosts = [host.changed(host.env | overrides) for host in run.snapshot.hosts]
    return replace(run, snapshot=Snapshot(hosts), live=None) if overrides else run


def without(opened: Opened, exclude: str) -> Opened:
    try:
        names = set(expand(exclude))
    except ValueError as error:
        raise InputError(f"--exclude: {error}") from None
    every = names_of(opened)
    if names.isdisjoint(every):
        check_host(opened, min(names), "--exclude")
    if names >= set(every):
        raise InputError("--exclude leaves no host")
    if isinstance(opened, Run):
        snapshot = Snapshot([host for host in opened.snapshot.hosts if host.name not in names])
        return replace(opened, snapshot=snapshot, live=None, bench=None)
    return [host for host in opened if host.name not in names]


def open_source(
    path: Path | None, hosts: str | None, env: Sequence[str] | None, exclude: str | None = None, with_job: bool = True
) -> Opened:
    opened = _open(path, hosts, env, with_job)
    return opened if exclude is None else without(opened, exclude)


def _open(path: Path | None, hosts: str | None, env: Sequence[str] | None, with_job: bool) -> Opened:
    """`with_job` gives the hosts the variables that are set in the command of `job:`."""
    if path is not None and hosts is not None:
        raise InputError("give either a file or --hosts, not both")
    if hosts is not None:
        return inventory.from_names(hosts, env or ())
    if path is None:
        if allocated := inventory.from_slurm(env or ()):
            return allocated
        raise InputError("name a hosts.yaml, or the hosts themselves with --hosts a,b,c")
    if store.is_saved_run(path):
        return what_if(store.load(path), env or ())
    loaded = inventory.load(path, env or ())
    return jobs.with_variables(loaded, jobs.launch_of(loaded)) if with_job else loaded


def earlier_run(path: Path, opened: Opened) -> Run:
    if path.is_file() and not store.is_saved_run(path):
        raise InputError(f"--since: {path} is not a saved run; make one with --save while the cluster works")
    run = store.load(path)
    if run.redacted != (isinstance(opened, Run) and opened.redacted):
        raise InputError("--since: a redacted run has other names and addresses; compare the originals, with --redact")
    names = [host.name for host in run.snapshot.hosts]
    if set(names).isdisjoint(names_of(opened)):
        raise InputError(f"--since: {path} is of other hosts ({listed(names)}); hosts are matched by their names")
    return run


def parse_operations(text: str | None) -> list[Operation]:
    spelled = {name.replace("_", ""): name for name in OPERATIONS}
    found: list[Operation] = []
    for word in (text or "").replace(",", " ").split():
        key = word.lower().replace("_", "").replace("-", "")
        if key not in spelled:
            near = [spelled[match] for match in get_close_matches(key, spelled, 1)]
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(OPERATIONS)}"
            raise InputError(f"--operations: {word!r} is not an operation; {hint}")
        found.append(spelled[key])
    return found


def check_host(opened: Opened, name: str | None, option: str = "--host") -> None:
    names = names_of(opened)
    if name is not None and name not in names:
        nearest = get_close_matches(name, names, 1, 0)[0]
        raise InputError(f"{option}: {name!r} is not one of the hosts; did you mean {nearest}?")


def check_timeout(seconds: float) -> None:
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise InputError(f"--timeout must be more than 0 and at most {LONGEST_TIMEOUT} seconds")
