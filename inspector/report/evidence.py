"""What a reader of a bug report needs beside the findings: the ranks' own lines, and the settings."""

from collections.abc import Iterable, Mapping

from inspector.agent.secrecy import may_be_kept
from inspector.checks.finding import capped, grouped
from inspector.logs import events as e
from inspector.logs.nccl import RankLog, Seen
from inspector.nccl.settings import PREFIX_LENGTH, ROUTING, Settings
from inspector.report.model import HostSettings

MOST_LINES = 24


def lines(log: RankLog) -> list[str]:
    """Its version, device and routing lines, as NCCL wrote them and in that order."""
    seen: list[Seen] = [line for one, line in log.of(e.Version).items() if one.origin != "headers"]
    seen += [line for one, line in log.of(e.Setting).items() if one.name in (ROUTING, PREFIX_LENGTH)]
    for kind in (e.Bootstrap, e.Devices, e.Fused, e.Network, e.Override, e.Connected):
        seen += log.of(kind).values()
    seen += list(log.of(e.QueuePairFailure).values())[:1]
    return capped((line.text for line in sorted(seen, key=lambda line: line.first)), MOST_LINES)


def settings(by_host: Iterable[tuple[str, Mapping[str, str]]]) -> list[HostSettings]:
    """Hosts with equal settings share an entry."""
    kept = ((tuple(sorted(item for item in own.items() if may_be_kept(*item))), host) for host, own in by_host)
    return [HostSettings(list(dict.fromkeys(hosts)), dict(items)) for items, hosts in grouped(kept).items()]


def values(own: Settings) -> dict[str, str]:
    return {name: variable.value for name, variable in own.variables.items()}
