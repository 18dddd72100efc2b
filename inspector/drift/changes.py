"""Compares two runs, and ranks what differs by what it can explain."""

from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct, field

from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic
from inspector.checks.engine import judge
from inspector.checks.finding import Verdict
from inspector.checks.playbooks import ChangeSubject, relations
from inspector.checks.questions import ClusterQuestion
from inspector.drift import traits
from inspector.drift.traits import Key
from inspector.wording import grouped, listed, unique

SUBJECTS: tuple[ChangeSubject, ...] = get_args(ChangeSubject)
MOST_HOSTS_SHOWN = 8
# A change of the first is only an echo of the second: a new version has a new build, and a new image new content.
ECHOES = {"NCCL's build": Key("library", "NCCL"), "image's content": Key("image", "image")}

Differences = dict[Key, tuple[str, str]]  # before and now


class Change(Struct):
    subject: ChangeSubject
    hosts: list[str]  # empty for what concerns the whole cluster
    item: str
    before: str
    now: str
    explains: list[str] = field(default_factory=list)  # the codes of the new findings that it can account for


class Drift(Struct):
    created: str  # of the earlier run
    verdict: Verdict  # likewise
    changes: list[Change]  # the likeliest cause first
    not_compared: list[str]


def first_hosts(hosts: Sequence[str]) -> str:
    shown = ", ".join(hosts[:MOST_HOSTS_SHOWN])
    return f"{shown}, ..." if len(hosts) > MOST_HOSTS_SHOWN else shown


def changes_of_cluster(before: Context, now: Context) -> Iterator[Change]:
    """Yield the changes to the host list and to the job."""
    old, new = dict.fromkeys(before.job_order), dict.fromkeys(now.job_order)
    if gone := [host for host in old if host not in new]:
        yield Change("order", gone, "place in the host list", "listed", "left out")
    if added := [host for host in new if host not in old]:
        yield Change("order", added, "place in the host list", "not listed", "listed")
    places = zip((host for host in old if host in new), (host for host in new if host in old), strict=True)
    if moved := [(was, became) for was, became in places if was != became]:
        old_order, new_order = zip(*moved, strict=True)
        yield Change("order", [], "rank order of the hosts that moved", first_hosts(old_order), first_hosts(new_order))
    if before.fit and now.fit and before.fit.engine.describe() != now.fit.engine.describe():
        yield Change("job", [], "job", before.fit.engine.describe(), now.fit.engine.describe())


def without_echoes(found: Differences) -> Differences:
    if Key("port", "RDMA devices") in found:
        # A device that goes leaves its address behind on the netdev, which is no change of address.
        addresses = {values for key, values in found.items() if key.name == "address"}
        found = {
            key: (old, new) for key, (old, new) in found.items() if key.name != "address" or (new, old) not in addresses
        }
    return {key: values for key, values in found.items() if ECHOES.get(key.name) not in found}


def differences_of_host(before: Context, now: Context, name: str, with_cabling: bool) -> Differences:
    old_host, new_host = before.fabric.hosts[name], now.fabric.hosts[name]
    old_traits, new_traits = traits.of_host(before, old_host, with_cabling), traits.of_host(now, new_host, with_cabling)
    found = {}
    for key in old_traits | new_traits:
        old = old_traits.get(key) or traits.absent(key, old_host, before.fabric.rdma_ports[name])
        new = new_traits.get(key) or traits.absent(key, new_host, now.fabric.rdma_ports[name])
        if old and new and old != new:
            found[key] = old, new
    return without_echoes(found)


def how_well_it_explains(change: Change, key: Key, diagnostic: Diagnostic) -> int:
    """Return from 0, for a change that cannot have brought the finding about, to 3."""
    on_its_hosts = not (change.hosts and diagnostic.hosts) or not set(change.hosts).isdisjoint(diagnostic.hosts)
    if change.subject == "setting" and not key.of:  # a variable
        return 3 if key.name in diagnostic.settings else 0
    if key.name == diagnostic.subject:  # the very trait in which a host is the odd one
        return 3 if on_its_hosts else 0
    if change.subject not in relations(diagnostic.code).changed_by:
        return 0
    if key.of:  # a fault of a link is laid on either end, but its evidence names the port
        hosts_with_port = {place.host for place in diagnostic.involved if place.device == key.of}
        if not hosts_with_port:
            return 0
        return 1 + on_its_hosts + (change.hosts[0] in {place.host for place in diagnostic.involved})
    if not on_its_hosts and change.subject != "order":
        return 0
    return 3 if change.subject == "port" else 2


def unread_ports(before: Context, now: Context, hosts: Sequence[str]) -> Iterator[str]:
    for context, when in ((before, "then"), (now, "now")):
        if unread := [host for host in hosts if not context.fabric.readable(host)]:
            yield f"the ports of {listed(unread)}, which could not be read {when}"


def why_cabling_is_not_compared(before: Context, now: Context) -> str | None:
    def was_not_traced(context: Context) -> bool:
        return len(context.hosts) > 1 and not any(host.beacons for host in context.hosts)

    if untraced := [when for context, when in ((before, "then"), (now, "now")) if was_not_traced(context)]:
        return f"the cabling, which was not traced {' or '.join(untraced)}"
    # A cable to a host that was not read cannot be seen.
    read_before, read_now = (set(filter(context.fabric.readable, context.fabric.hosts)) for context in (before, now))
    return None if read_before == read_now else "the cabling, since the two runs did not read the same hosts"


def identity(diagnostic: Diagnostic) -> tuple[str, str, frozenset[str]]:
    return diagnostic.code, diagnostic.severity, frozenset(diagnostic.hosts)


def compare(before: Context, now: Context, diagnostics: Sequence[Diagnostic]) -> Drift:
    """`diagnostics` are those of now. One that the earlier run had too needs no explaining."""
    earlier = judge(ClusterQuestion(before))
    known = set(map(identity, earlier.diagnostics))
    new = [
        diagnostic for diagnostic in diagnostics if diagnostic.severity != "info" and identity(diagnostic) not in known
    ]
    in_both = [host for host in now.fabric.hosts if host in before.fabric.hosts]
    cabling_left_out = why_cabling_is_not_compared(before, now)

    changes = [(change, Key(change.subject, change.item)) for change in changes_of_cluster(before, now)]
    hosts_by_difference = grouped(
        (difference, host)
        for host in in_both
        for difference in differences_of_host(before, now, host, with_cabling=not cabling_left_out).items()
    )
    for (key, (old_value, new_value)), hosts in hosts_by_difference.items():
        item = f"{key.name} of {key.of}" if key.of else key.name
        changes.append((Change(key.subject, hosts, item, old_value, new_value), key))

    ranked = []
    for change, key in changes:
        scores = [how_well_it_explains(change, key, diagnostic) for diagnostic in new]
        change.explains = unique(diagnostic.code for diagnostic, score in zip(new, scores, strict=True) if score)
        # What explains an earlier finding comes first, then what explains it better.
        best = min(((place, -score) for place, score in enumerate(scores) if score), default=(len(new), 0))
        ranked.append(((best, SUBJECTS.index(change.subject)), change))
    ranked.sort(key=lambda rank_and_change: rank_and_change[0])
    not_compared = [*unread_ports(before, now, in_both), *filter(None, [cabling_left_out])]
    return Drift(before.run.created, earlier.verdict, [change for _, change in ranked], not_compared)
