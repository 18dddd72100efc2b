"""Why a copy of libnccl wins or loses, and the change that replaces it. That differs for each way of loading."""

import os
from collections.abc import Iterable
from typing import Literal

from inspector.agent.resolution import ENGINE_VARIABLES, NAMED
from inspector.checks import paste
from inspector.checks.finding import grouped, listed
from inspector.nccl.node import is_ring_build
from inspector.nccl.settings import ROUTING
from inspector.snapshot.facts import Host, HostFacts
from inspector.snapshot.libraries import Copy, Library, Loader
from inspector.versions import Requirement, exactly, numbers

How = Literal["path", "preload", "static", "wheel", "run-path", "library-path", "system"]
WON: dict[How, str] = {
    "preload": "LD_PRELOAD puts it before every other copy",
    "static": "it is linked into torch, where nothing can displace it",
    "wheel": "torch opens its NCCL wheel by path, ahead of LD_LIBRARY_PATH",
    "run-path": "torch's run path leads to it, ahead of LD_LIBRARY_PATH",
    "library-path": "it is the first usable copy on LD_LIBRARY_PATH",
    "system": "it is the system's copy, and nothing comes before it",
}
FEATURES = {ROUTING: "subnet-aware routing", "NCCL_IB_MERGE_NICS": "NIC fusion", "NCCL_RAS_ADDR": "RAS"}


def features(library: Library) -> list[str]:
    found = [text for name, text in FEATURES.items() if name in library.parameters]
    return found + ["ring patches"] * is_ring_build(library.parameters)


def named(library: Library) -> str:
    return f"NCCL {library.version or 'of unknown version'} at {library.path}"


def build_of(library: Library) -> str:
    marks = (("build", library.build_id), ("sha256", library.sha256))
    return ", ".join(f"{name} {value[:12]}" for name, value in marks if value) or "no build id"


def same_build(a: Library, b: Library) -> bool:
    by_content = a.sha256 == b.sha256 if a.sha256 and b.sha256 else a.build_id == b.build_id
    return a.version == b.version and by_content


def loaders(facts: HostFacts) -> list[Loader]:
    """The job's comes first."""
    return facts.loaders or [Loader("name", None, facts.library)]


def loader(facts: HostFacts, way: str) -> Loader | None:
    return next((one for one in loaders(facts) if one.way == way), None)


def callers(facts: HostFacts) -> list[Loader]:
    """The ways that the job uses. An engine's variable steers only the engine, and torch keeps its own copy."""
    first, *others = loaders(facts)
    return [first, *(one for one in others if one.way in (*ENGINE_VARIABLES, "torch"))]


def sources(facts: HostFacts, library: Library) -> set[str]:
    return {copy.source for copy in facts.copies if copy.library and copy.library.path == library.path}


def how(facts: HostFacts, way: Loader) -> How:
    if way.way == "LD_PRELOAD":
        return "preload"
    if "/" in (way.file or ""):
        return "path"
    if not isinstance(way.library, Library):
        return "wheel" if way.way == "torch" else "system"
    if os.path.basename(way.library.path).startswith("libtorch"):
        return "static"
    found, by_name = sources(facts, way.library), loader(facts, "name")
    if "LD_PRELOAD" in found:
        return "preload"
    if way.way not in ("name", NAMED) and loader(facts, "torch"):
        if "wheel" in found:
            return "wheel"
        if by_name and getattr(by_name.library, "path", None) != way.library.path:
            return "run-path"
    return "library-path" if "LD_LIBRARY_PATH" in found else "system"


def why_won(facts: HostFacts, way: Loader) -> str:
    kind = how(facts, way)
    return f"{way.way} names it" if kind == "path" else WON[kind]


def why_lost(facts: HostFacts, copy: Copy) -> str:
    job = loaders(facts)[0]
    kind = how(facts, job)
    if copy.problem:
        return copy.problem
    if copy.source == "disk":
        return "no search path leads to it"
    if kind == "path":
        return f"{job.way} names another"
    if kind == "static":
        return "torch has its own linked in"
    if kind == "preload":
        return "a preloaded copy comes first"
    if kind in ("wheel", "run-path"):
        return "torch opens its own copy before any search path is tried"
    if copy.source == "wheel":
        return "only a CUDA torch that was built for the wheel looks there"
    return "an earlier folder of the search path has one"


def cuda_major(facts: HostFacts) -> int:
    """That of the job's torch or present library, unless the driver is too old for it."""
    built = [getattr(facts.torch, "cuda", None), getattr(facts.library, "cuda", None)]
    driver: int = getattr(facts.cuda, "version", 13000) // 1000
    return min(driver, next((numbers(text)[0] for text in built if text), driver))


def pip(facts: HostFacts, requirement: str, *options: str) -> str:
    python = paste.word(facts.python)
    program = {
        "uv": f"uv pip install --python {python}",
        "ensurepip": f"{python} -m ensurepip && {python} -m pip install",
        "guarded-pip": f"{python} -m pip install --break-system-packages",
    }.get(facts.installer, f"{python} -m pip install")
    words = [*["RUN"] * bool(facts.container), program, "--no-deps -U", *options]
    return f"  {' '.join(words)} {paste.word(f'nvidia-nccl-cu{cuda_major(facts)}{requirement}')}"


def select(facts: HostFacts, way: Loader, file: str) -> str:
    """The setting that makes this way load `file`, which is written as a shell would take it."""
    kind, export = how(facts, way), "ENV" if facts.container else "export"
    if way.way == NAMED:
        key = f"nccl: {{library: {file.replace('$HOME', '~')}}}"
        return f"write this in hosts.yaml, and have the job load the same:\n  {key}"
    if kind == "path":
        return f"set this for the job:\n  {export} {way.way}={file}"
    if kind == "preload":
        return f"put this in place of the libnccl in LD_PRELOAD:\n  {file}"
    if way.way == "name" and file.rstrip("'").endswith("/libnccl.so.2"):
        folder = file.replace("/libnccl.so.2", "")
        return f"set this for the job:\n  {export} LD_LIBRARY_PATH={folder}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
    return f'set this for the job:\n  {export} LD_PRELOAD={file}"${{LD_PRELOAD:+:$LD_PRELOAD}}"'


def replacement(facts: HostFacts, way: Loader, requirement: str, wanted: Copy | None = None) -> str:
    """What makes this way load a version in `requirement`; or `wanted`, a copy that is there already."""
    kind, allows = how(facts, way), Requirement.parse(requirement).allows
    if kind == "static":
        return "install a torch that loads NCCL as a shared library, as PyTorch's own wheels do."
    usable = (
        one
        for one in facts.copies
        if (own := one.library)
        and own.version
        and allows(own.version)
        and numbers(own.cuda or "0")[0] == cuda_major(facts)
    )
    wanted = wanted or next(usable, None)
    patched = bool(wanted and wanted.library and is_ring_build(wanted.library.parameters))
    if kind == "wheel" and not patched:
        other = f"\nOr, to use the copy that is there, {select(facts, way, paste.word(wanted.path))}" if wanted else ""
        return f"replace the NCCL wheel:\n{pip(facts, requirement)}{other}"
    if wanted:
        return select(facts, way, paste.word(wanted.path))
    folder = "/opt/nccl-wheel" if facts.container else "$HOME/nccl"
    fetch = pip(facts, requirement, "--target", folder)
    return f"install it:\n{fetch}\nThen {select(facts, way, f'{folder}/nvidia/nccl/lib/libnccl.so.2')}"


def placed(changes: Iterable[tuple[Host, str]]) -> str:
    """Says where each change is made, once for the hosts that share it."""
    keyed = (((text, bool(host.known and host.known.container)), host.name) for host, text in changes)
    return "\n".join(
        f"{'In the Dockerfile for' if contained else 'On'} {listed(hosts)}, {text}"
        for (text, contained), hosts in grouped(keyed).items()
    )


def target(hosts: Iterable[Host], requirement: str) -> str:
    """The version that other hosts load already, if it will do: a newer one would only make a mismatch."""
    wanted = Requirement.parse(requirement)
    present = [host.library.version for host in hosts if host.library and wanted.allows(host.library.version)]
    return exactly(max(present, key=numbers)) if present else str(wanted.specifiers)


def upgrades(hosts: Iterable[Host], requirement: str) -> str:
    """For every caller on these hosts whose copy is outside `requirement`, or else for the job's."""
    allows, changes = Requirement.parse(requirement).allows, []
    for host in hosts:
        if facts := host.known:
            ways = callers(facts)
            behind = [one for one in ways if isinstance(one.library, Library) and not allows(one.library.version)]
            changes += [(host, replacement(facts, one, requirement)) for one in behind or ways[:1]]
    return placed(changes)
