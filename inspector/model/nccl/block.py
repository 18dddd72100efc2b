"""The environment block: the fewest settings that carry the most operations over the most ports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from inspector.facts.run import OPERATIONS
from inspector.facts.snapshot import Host, Snapshot
from inspector.inputs.inventory import Variable
from inspector.model.fabric.topology import Topology
from inspector.model.nccl import agreement, bootstrap, gids, gloo, lint, torch_settings
from inspector.model.nccl.changes import DEFAULTS, HAND_MADE, Change, applied, differs
from inspector.model.nccl.prediction import HOST_ID, Model, Prediction, Setup
from inspector.model.nccl.search import Solution, search, tried_on

Engine = Literal["vllm", "sglang", "torchrun", "mpi"]
NEUTRAL = DEFAULTS | {name: str(value) for name, value in agreement.NUMBERS.items()}
NEUTRAL |= {"NCCL_PROTO": "", "NCCL_SOCKET_IFNAME": "", "NCCL_SOCKET_FAMILY": ""}


@dataclass(frozen=True)
class Line:
    name: str
    value: str
    reason: str


@dataclass(frozen=True)
class Block:
    """A host's environment is its present one, less `unset`, plus `common`, plus its own lines."""

    order: tuple[str, ...]
    common: list[Line]
    hosts: dict[str, list[Line]]
    unset: list[Line]
    needs_routing: bool  # no settings do as well without subnet-aware routing
    needs_upgrade: bool

    @property
    def empty(self) -> bool:
        return not (self.common or self.unset or any(self.hosts.values()))

    def lines(self, host: str) -> list[Line]:
        return [*self.common, *self.hosts[host]]

    def edits(self, host: str) -> dict[str, str | None]:
        """Return the values that the block gives a host's variables, with None for those that it removes."""
        removed = dict.fromkeys(line.name for line in self.unset)
        return removed | {line.name: line.value for line in self.lines(host)}

    def apply(self, snapshot: Snapshot) -> Snapshot:
        by_name = {host.name: host for host in snapshot.hosts}
        return Snapshot([self._apply(by_name[name]) for name in self.order])

    def _apply(self, host: Host) -> Host:
        gone = {line.name for line in self.unset}
        env = {name: variable for name, variable in host.env.items() if name not in gone}
        env |= {line.name: Variable(line.value, "the block") for line in self.lines(host.name)}
        return host.changed(env=env, without=gone)


def faulty_settings(now: Prediction) -> Iterator[tuple[str, str]]:
    """Settings that must go whether or not they break anything today."""
    for node in now.known:
        if node.version >= gids.AUTOMATIC_SINCE and node.settings.number("NCCL_IB_GID_INDEX", -1) >= 0:
            yield "NCCL_IB_GID_INDEX", "the index moves when an address changes, and NCCL finds it by itself"
        for unknown in lint.unknown_settings(node):
            if unknown.meant or unknown.known_elsewhere:
                yield unknown.name, "this NCCL does not know the name"
        for misread in lint.misread_settings(node):
            yield misread.name, f"NCCL reads the value as {misread.read_as}"
        for name, _ in torch_settings.refused(node.settings):
            yield name, "torch refuses the value"
    if now.duplicate_hostids:
        yield HOST_ID, "NCCL takes hosts that have the same one for a single host"
    for name, why in now.refused.values():
        yield name, f"NCCL refuses the value: {why}"
    if any(now.choices(operation) == [{}] for operation in OPERATIONS):
        for name in ("NCCL_ALGO", "NCCL_PROTO"):
            if any(node.settings.text(name) for node in now.known):
                yield name, "it leaves an operation with no algorithm"
    for name in agreement.disagreements(now.known):
        yield name, "it must be the same on every rank, and is not"


def bootstrap_lines(now: Prediction, solved: Prediction, engine: Engine | None) -> dict[str, list[Line]]:
    """Return each host's lines that name its interface.

    NCCL's own choice is left alone, unless it fails, the present settings fail, or a launcher needs one named.
    """
    lines: dict[str, list[Line]] = {node.name: [] for node in solved.known}
    gloo_fails = bool(gloo.faults(solved.fabric))
    names_interface = engine or not solved.bootstraps or not now.bootstraps
    if not names_interface and not gloo_fails:
        return lines
    listeners = bootstrap.shared_interfaces(solved.fabric, [node.host for node in solved.known if node.host.network])
    for host, listener in (listeners or {}).items():
        own, interface, address = lines[host], listener.interface, str(listener.address.ip)
        if names_interface:
            name = bootstrap.exact_name(solved.fabric.hosts[host], interface)
            own.append(Line("NCCL_SOCKET_IFNAME", name, "every host reaches the others on this interface"))
        if engine == "mpi":
            own.append(Line("OMPI_MCA_btl_tcp_if_include", interface, "Open MPI would try every interface"))
        elif gloo_fails:
            own.append(Line(gloo.SETTING, interface, "Gloo, which vLLM and SGLang use, would not connect otherwise"))
        elif engine:
            own.append(Line(gloo.SETTING, interface, "Gloo may otherwise pick loopback"))
        if engine in ("vllm", "sglang"):
            own.append(Line(f"{engine.upper()}_HOST_IP", address, "the engine otherwise follows the default route"))
    return lines


def cleared(now: Prediction, names: set[str]) -> Setup:
    return replace(now.setup, edits={host: dict.fromkeys(names) for host in now.nodes})


def only_settings(change: Change) -> Change:
    """Without what it removes."""
    edits = {host: {n: v for n, v in own.items() if v is not None} for host, own in change.edits.items()}
    return replace(change, edits=edits)


def must_go(solution: Solution, now: Prediction, candidates: set[str]) -> set[str]:
    """Puts the present settings back one at a time, and keeps out those that then cost something."""
    gone, base = set(candidates), {name for edits in solution.base.edits.values() for name in edits}
    lines = [only_settings(change) for change in solution.changes]

    def worth(one: Solution) -> tuple[tuple[int, int], int]:
        one = replace(one, base=replace(one.base, order=tried_on(now).order)) if now.folded else one
        return one.reach, one.width

    best = worth(solution) if candidates else ((0, 0), 0)
    for name in sorted(candidates):
        trial = Solution(solution.model, cleared(now, (base - candidates) | (gone - {name})), tuple(lines))
        if worth(trial) >= best and trial.prediction.bootstraps >= solution.prediction.bootstraps:
            gone.discard(name)
    return gone


def overruling(host: Host, gone: Mapping[str, str], own: Mapping[str, Line]) -> Iterator[Line]:
    """Unsetting a variable only uncovers what a nccl.conf says."""
    for file in host.known.conf_files if host.known else []:
        for name in sorted(gone.keys() & file.values.keys() & NEUTRAL.keys() - own.keys()):
            yield Line(name, NEUTRAL[name], f"NCCL's default, to overrule {file.path}")


def generate(model: Model, shape: Topology, engine: Engine | None = None) -> Block:
    """Searches from NCCL's defaults, so that the block holds all that a fresh environment needs."""
    now = model.predict()
    present = {name for node in now.known for name in node.settings.variables}
    gone = dict(faulty_settings(now))
    steering = present & {*DEFAULTS, *HAND_MADE, *bootstrap.SETTINGS}
    if any(node.plugin_fabric for node in now.known):  # the plugin's makers have chosen these
        steering &= set(bootstrap.SETTINGS)
        gone.pop("NCCL_IB_GID_INDEX", None)
    found = search(model, cleared(now, steering | set(gone)), shape)
    solution = found.widest

    lines: dict[str, dict[str, Line]] = {name: {} for name in now.nodes}
    for change in solution.changes:
        for host, edits in change.edits.items():
            lines[host] |= {name: Line(name, text, change.reason) for name, text in edits.items() if text is not None}
    for host, extra in bootstrap_lines(now, solution.prediction, engine).items():
        lines[host] |= {line.name: line for line in extra}
    if engine == "sglang":
        eager = Change("runtime-connect", "", {host: {"NCCL_CUMEM_ENABLE": "0"} for host in now.nodes})
        if Solution(model, applied(solution.base, [eager]), solution.changes).reach < solution.reach:
            line = Line("NCCL_CUMEM_ENABLE", "1", "SGLang turns it off, and then init connects Tree and PAT")
            lines = {host: own | {line.name: line} for host, own in lines.items()}

    everything = Change("bootstrap", "", {h: {n: line.value for n, line in own.items()} for h, own in lines.items()})
    complete = Solution(model, solution.base, (*solution.changes, everything))
    optional = {name for name in steering - set(gone) if any(differs(node, name, None) for node in now.known)}
    optional -= {name for name in optional if all(name in own for own in lines.values())}
    # A setting that already means the default may stay, so it is left out of the trials.
    gone |= dict.fromkeys(must_go(complete, now, optional), "it stops connections or leaves ports idle")
    for host, own in lines.items():
        own |= {line.name: line for line in overruling(model.fabric.hosts[host], gone, own)}

    known = [lines[node.name] for node in now.known]
    common = [line for line in known[0].values() if all(own.get(line.name) == line for own in known)] if known else []
    order = solution.prediction.setup.order
    return Block(
        order,
        common,
        {host: [line for line in lines[host].values() if line not in common] for host in order},
        [Line(name, "", why) for name, why in sorted(gone.items()) if all(line.name != name for line in common)],
        found.needs_routing,
        solution.has("upgrade"),
    )
