"""The change that makes a job load another libnccl. Each fix here starts in mid-sentence, after "On HOSTS, "."""

from collections.abc import Iterable

from inspector.agent.resolution import NAMED
from inspector.checks.common.libraries import callers, mechanism
from inspector.checks.fixes import Command, Fix, after, shell_word
from inspector.facts.libraries import Copy, Library, Loader
from inspector.facts.snapshot import Host, HostFacts
from inspector.model.nccl.node import is_ring_build
from inspector.versions import Requirement, exactly, numbers
from inspector.wording import grouped, listed

USUAL_DRIVER = 13000  # where it could not be read


def cuda_major(known: HostFacts) -> int:
    """Return the CUDA release of the job's torch or present library, unless the driver is too old for it."""
    of_driver: int = getattr(known.cuda, "version", USUAL_DRIVER) // 1000
    built_for = getattr(known.torch, "cuda", None) or getattr(known.library, "cuda", None)
    return min(of_driver, numbers(built_for)[0]) if built_for else of_driver


def pip_install(known: HostFacts, requirement: str, *options: str) -> Command:
    python = shell_word(known.python)
    installers = {
        "uv": f"uv pip install --python {python}",
        "ensurepip": f"{python} -m ensurepip && {python} -m pip install",
        "guarded-pip": f"{python} -m pip install --break-system-packages",
    }
    package = shell_word(f"nvidia-nccl-cu{cuda_major(known)}{requirement}")
    line = " ".join([installers.get(known.installer, f"{python} -m pip install"), "--no-deps -U", *options, package])
    return Command(f"RUN {line}" if known.container else line)


def select_file(known: HostFacts, loader: Loader, file: str) -> Fix:
    """Return the setting that makes this way load `file`, which is written as a shell would take it."""
    decided_by, export = mechanism(known, loader), "ENV" if known.container else "export"
    if loader.way == NAMED:
        key = f"nccl: {{library: {file.replace('$HOME', '~')}}}"
        return "write this in hosts.yaml, and have the job load the same:", Command(key)
    if decided_by == "preload":
        return "put this in place of the libnccl in LD_PRELOAD:", Command(file)
    if decided_by == "path":
        setting = f"{loader.way}={file}"
    elif loader.way == "name" and file.rstrip("'").endswith("/libnccl.so.2"):
        folder = file.replace("/libnccl.so.2", "")
        setting = f"LD_LIBRARY_PATH={folder}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
    else:
        setting = f'LD_PRELOAD={file}"${{LD_PRELOAD:+:$LD_PRELOAD}}"'
    return "set this for the job:", Command(f"{export} {setting}")


def copy_that_suits(known: HostFacts, requirement: str) -> Copy | None:
    allows = Requirement.parse(requirement).allows
    for copy in known.copies:
        library = copy.library
        if (
            library
            and library.version
            and allows(library.version)
            and numbers(library.cuda or "0")[0] == cuda_major(known)
        ):
            return copy
    return None


def replacement(known: HostFacts, loader: Loader, requirement: str, wanted: Copy | None = None) -> Fix:
    """Return what makes this way load a version in `requirement`; or `wanted`, a copy that is there already."""
    decided_by = mechanism(known, loader)
    if decided_by == "static":
        return ("install a torch that loads NCCL as a shared library, as PyTorch's own wheels do.",)
    wanted = wanted or copy_that_suits(known, requirement)
    is_patched = bool(wanted and wanted.library and is_ring_build(wanted.library.parameters))
    if decided_by == "wheel" and not is_patched:
        fix: Fix = ("replace the NCCL wheel:", pip_install(known, requirement))
        if wanted:
            fix += after("Or, to use the copy that is there,", select_file(known, loader, shell_word(wanted.path)))
        return fix
    if wanted:
        return select_file(known, loader, shell_word(wanted.path))
    folder = "/opt/nccl-wheel" if known.container else "$HOME/nccl"
    select = select_file(known, loader, f"{folder}/nvidia/nccl/lib/libnccl.so.2")
    return ("install it:", pip_install(known, requirement, "--target", folder), *after("Then", select))


def placed(changes: Iterable[tuple[Host, Fix]]) -> Fix:
    """Return the changes with where each is made, once for the hosts that share it."""
    keyed = (((change, bool(host.known and host.known.container)), host.name) for host, change in changes)
    fix: Fix = ()
    for (change, in_container), hosts in grouped(keyed).items():
        fix += after(f"{'In the Dockerfile for' if in_container else 'On'} {listed(hosts)},", change)
    return fix


def version_to_install(hosts: Iterable[Host], requirement: str) -> str:
    """Return the version that other hosts load already, if it will do: a newer one would only make a mismatch."""
    wanted = Requirement.parse(requirement)
    present = [host.library.version for host in hosts if host.library and wanted.allows(host.library.version)]
    return exactly(max(present, key=numbers)) if present else str(wanted.specifiers)


def upgrades(hosts: Iterable[Host], requirement: str) -> Fix:
    """Return the change for every caller on these hosts whose copy is outside `requirement`, or else for the job's."""
    allows, changes = Requirement.parse(requirement).allows, []
    for host in hosts:
        if known := host.known:
            ways = callers(known)
            behind = [way for way in ways if isinstance(way.library, Library) and not allows(way.library.version)]
            changes += [(host, replacement(known, way, requirement)) for way in behind or ways[:1]]
    return placed(changes)
