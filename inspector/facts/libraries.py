"""The copies of libnccl on a host, and the ways of loading them."""

from typing import Literal

from msgspec import Struct

from inspector.facts.basics import ConfFile, Unreadable


class Library(Struct, tag=True):
    path: str
    version: str  # from ncclGetVersion if it was loaded, else from its banner; empty if there is none
    parameters: list[str]  # the NCCL_* names in its strings
    build_id: str | None = None
    sha256: str | None = None
    cuda: str | None = None  # the toolkit that built it
    architecture: str = ""


class Torch(Struct, tag=True):
    version: str
    cuda: str | None  # None for a CPU build
    nccl_path: str | None = None  # the file whose NCCL it calls
    engines: list[str] = []  # those installed beside it that form Gloo groups


class Loader(Struct):
    """One way in which a job may load libnccl, and the library that it gets."""

    way: str  # "nccl.library", an engine's variable, "torch", "name" or "LD_PRELOAD"
    file: str | None  # what it asks for
    library: Library | Unreadable | None
    mapped: list[str] = []  # every copy in that process afterwards


class Copy(Struct):
    """A libnccl file that was found on the host."""

    path: str  # as it was found, links unresolved
    source: Literal["LD_PRELOAD", "LD_LIBRARY_PATH", "wheel", "system", "disk"]
    library: Library | None
    problem: str | None = None  # why the loader passes it over


class Mapping(Struct):
    """A libnccl that a running process has mapped, and what has since become of its file."""

    library: Library
    state: Literal["current", "replaced", "deleted"]
    chosen_by: str | None = None  # the variable that names it


class RunningProcess(Struct):
    pid: int
    name: str
    mapped: list[Mapping]
    environment: dict[str, str]
    conf_files: list[ConfFile] = []
    ancestors: list[int] = []
    # Set if the process has overwritten its environment: the ancestor whose environment stands in, or "" if none can.
    environment_of: str | None = None


class Running(Struct, tag=True):
    processes: list[RunningProcess]
    hidden: int = 0  # how many processes this user may not read
    pattern: bool = False  # only the processes that match a pattern were looked at
