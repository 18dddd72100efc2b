"""Reads the hosts' facts into a snapshot."""

from collections.abc import Callable, Sequence

import msgspec

from inspector.agent.secrecy import hide, may_be_kept
from inspector.agent.wire import Message
from inspector.errors import InputError
from inspector.inventory import model as inventory
from inspector.remote import launch
from inspector.remote.fleet import RETRY, Fleet
from inspector.remote.stream import Unreachable
from inspector.snapshot.facts import Cuda, Host, HostFacts, Snapshot, Unreached


class NotStarted(msgspec.Struct, tag=True):
    errors: str  # of the container runtime


def unreached(error: Unreachable) -> Unreached:
    return Unreached(error.cause, error.fix, hide(error.detail, ()))


def facts_in(reply: Message, host: inventory.Host) -> HostFacts | Unreached:
    try:
        facts = msgspec.convert(reply["value"], HostFacts | Unreached | NotStarted)
    except (KeyError, msgspec.ValidationError) as error:
        return Unreached("the agent could not read it", RETRY, str(reply.get("error", error)))
    if isinstance(facts, NotStarted):
        return unreached(launch.explain_container(host, hide(facts.errors, launch.secrets_of(host))))
    if isinstance(facts, HostFacts) and facts.container and isinstance(facts.cuda, Cuda):
        for gpu in facts.cuda.gpus:
            gpu.processes = facts.container.host_processes.get(gpu.bus_id) or gpu.processes
    assert isinstance(facts, HostFacts | Unreached)
    return facts


def refuse_twins(hosts: list[Host]) -> None:
    """Two names for one machine would be two ranks on one GPU, with every address a duplicate."""
    seen: dict[tuple[str, ...], str] = {}
    for host in hosts:
        if host.known and host.network and not host.isolated and host.env.get("NCCL_HOSTID") is None:
            identity = (host.known.hostname, *(f"{one.mac}{one.addresses}" for one in host.network.interfaces))
            if (first := seen.setdefault(identity, host.name)) != host.name:
                raise InputError(f"{first} and {host.name} are the same machine ({host.known.hostname}); list it once")


def forget_lost(fleet: Fleet, snapshot: Snapshot) -> None:
    """A host that went away while its wires were tested counts as never reached: its silence is no fault of theirs."""
    for host in snapshot.hosts if fleet.lost else ():
        if host.name in fleet.lost and host.known:
            host.facts, host.heard, host.wires = unreached(fleet.lost[host.name]), [], None
        host.heard = [one for one in host.heard if one.host not in fleet.lost]
        if wires := host.wires:
            wires.mtus = [one for one in wires.mtus if one.host not in fleet.lost]
            wires.dials = {name: one for name, one in wires.dials.items() if name not in fleet.lost}
            wires.tests = [one for one in wires.tests if one.second.host not in fleet.lost]


def probe(
    fleet: Fleet,
    hosts: Sequence[inventory.Host],
    timeout: float,
    thorough: bool,
    running: str | None,
    meanwhile: Callable[[], object],
) -> Snapshot:
    def start(host: inventory.Host) -> None:
        env = {name: variable.value for name, variable in host.env.items()}
        request = {"env": env, "library": host.library, "thorough": thorough, "running": running}
        container = launch.container_request(host, running is not None)
        fleet.send(host.name, "probe", **request, container=container, timeout=timeout / 2)

    fleet.connect(hosts, start)
    meanwhile()
    replies = fleet.replies(
        "probe", [host.name for host in hosts], timeout * (2 if any(host.container for host in hosts) else 1.25) + 5
    )
    found = [
        Host(
            host.name,
            facts_in(replies[host.name], host) if host.name in replies else unreached(fleet.lost[host.name]),
            {name: one for name, one in host.env.items() if may_be_kept(name, one.value)},
            host.require,
            address=host.address,
        )
        for host in hosts
    ]
    refuse_twins(found)
    return Snapshot(found)
