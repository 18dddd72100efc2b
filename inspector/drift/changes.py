"""Compares two runs, and ranks what differs by what it can explain."""

import re
from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct, field

from inspector.checks.case import Case
from inspector.checks.finding import Finding, grouped, listed, unique
from inspector.checks.verdict import Verdict, judge
from inspector.drift import traits
from inspector.drift.traits import Key, Subject

ROUTING = "queue-pair-timeout subnet-routing-off subnet-prefix-length nic-fusion no-cable cross-rail hca-selection"
ADDRESSING = "port-unaddressed duplicate-address subnet-overlap address-plan ib-partition"
BOOTSTRAP = "engine-address bootstrap-interface gloo-interface gloo-loopback"
LIBRARY = "nccl-version-mismatch nccl-version-required nccl-shadowed nccl-unloadable subnet-routing-unsupported"
# The findings that a change of each subject can bring about. A variable explains those that name it.
EFFECTS: dict[Subject, str] = {
    "host": "host-unreachable",
    "order": "rank-order no-cable",
    "port": "port-down link-mode no-rdma-device no-cable half-bandwidth hca-selection socket-fallback mixed-transports",
    "cabling": f"cable-mismatch rank-order {ROUTING}",
    "address": f"{ADDRESSING} cable-mismatch gid-index {ROUTING} {BOOTSTRAP}",
    "gid": "gid-index queue-pair-timeout",
    "library": f"{LIBRARY} ring-build eager-connect",
    "image": f"image-mismatch no-verbs-library net-plugin baked-conf {LIBRARY}",
    "setting": "lossy-traffic completion-error",
    "container": "container-flags no-rdma-device no-verbs-library memory-registration socket-fallback nccl-shadowed",
    "mtu": "mtu-mismatch completion-error",
    "route": f"rail-route address-plan cross-rail queue-pair-timeout {BOOTSTRAP}",
    "limit": "memory-registration small-shm",
    "kernel": "memory-registration no-rdma-device gpudirect-off pcie-acs",
    "driver": "gpudirect-off eager-connect step-failed",
    "gpu": "gpu-count",
    "plugin": "net-plugin plugin-version",
    "rate": "slow-link",
    "firmware": "completion-error slow-link",
    "job": "gpu-count indivisible no-cable rank-order",
}
SUBJECTS: tuple[Subject, ...] = get_args(Subject)


class Change(Struct):
    subject: Subject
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


def of_cluster(before: Case, now: Case) -> Iterator[Change]:
    old, new = (dict.fromkeys(case.job_order) for case in (before, now))
    if gone := [name for name in old if name not in new]:
        yield Change("order", gone, "place in the host list", "listed", "left out")
    if added := [name for name in new if name not in old]:
        yield Change("order", added, "place in the host list", "not listed", "listed")
    orders = [name for name in old if name in new], [name for name in new if name in old]
    if moved := [pair for pair in zip(*orders, strict=True) if pair[0] != pair[1]]:
        was, became = (", ".join(own[:8]) + ", ..." * (len(own) > 8) for own in zip(*moved, strict=True))
        yield Change("order", [], "rank order of the hosts that moved", was, became)
    if before.fit and now.fit and (was := before.fit.engine.describe()) != (became := now.fit.engine.describe()):
        yield Change("job", [], "job", was, became)


def without_echoes(found: dict[Key, tuple[str, str]]) -> dict[Key, tuple[str, str]]:
    """A new version has a new build, and a new image new content. A device that goes leaves its address behind."""
    if Key("port", "RDMA devices") in found:
        pairs = {pair for key, pair in found.items() if key.name == "address"}
        found = {key: pair for key, pair in found.items() if key.name != "address" or pair[::-1] not in pairs}
    echoes = {"NCCL's build": Key("library", "NCCL"), "image's content": Key("image", "image")}
    return {key: pair for key, pair in found.items() if echoes.get(key.name) not in found}


def of_host(before: Case, now: Case, name: str, with_cabling: bool) -> dict[Key, tuple[str, str]]:
    sides = [(case, case.fabric.hosts[name]) for case in (before, now)]
    values = [traits.of_host(case, host, with_cabling) for case, host in sides]
    found = {}
    for key in values[0] | values[1]:
        old, new = (
            own.get(key) or traits.absent(key, host, case.fabric.endpoints[name])
            for own, (case, host) in zip(values, sides, strict=True)
        )
        if old and new and old != new:
            found[key] = old, new
    return without_echoes(found)


def names(finding: Finding, word: str) -> bool:
    text = "\n".join([finding.message, *finding.evidence, finding.fix])
    return bool(word and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def fit(change: Change, key: Key, finding: Finding) -> int:
    """How well the change accounts for the finding: 0 is not at all."""
    shared = not (change.hosts and finding.hosts) or not set(change.hosts).isdisjoint(finding.hosts)
    if change.subject == "setting" and not key.of:
        return 3 * names(finding, key.name) * (shared or names(finding, change.hosts[0]))
    if finding.code == "odd-host":
        return 3 * (shared and names(finding, key.name))
    if finding.code not in EFFECTS.get(change.subject, "").split():
        return 0
    if key.of:  # a fault of a link is laid on either end, but its text names the port
        return (1 + shared + names(finding, change.hosts[0])) * names(finding, key.of)
    return (3 if change.subject == "port" else 2) * (shared or change.subject == "order")


def unread(before: Case, now: Case, common: Sequence[str]) -> Iterator[str]:
    for case, when in ((before, "then"), (now, "now")):
        if lost := [name for name in common if not case.fabric.readable(name)]:
            yield f"the ports of {listed(lost)}, which could not be read {when}"


def cabling_gap(before: Case, now: Case) -> str | None:
    """Why the cabling cannot be compared. A cable to a host that was not read cannot be seen."""
    sides = (before, "then"), (now, "now")
    if blind := [when for case, when in sides if len(case.hosts) > 1 and not any(host.heard for host in case.hosts)]:
        return f"the cabling, which was not traced {' or '.join(blind)}"
    old, new = (set(filter(case.fabric.readable, case.fabric.hosts)) for case in (before, now))
    return None if old == new else "the cabling, since the two runs did not read the same hosts"


def compare(before: Case, now: Case, findings: Sequence[Finding]) -> Drift:
    """`findings` are those of now. One that the earlier run had too needs no explaining."""
    earlier = judge(before)
    known = {(one.code, one.severity, *one.hosts) for one in earlier.findings}
    new = [one for one in findings if one.severity != "info" and (one.code, one.severity, *one.hosts) not in known]
    common = [name for name in now.fabric.hosts if name in before.fabric.hosts]
    gap = cabling_gap(before, now)
    alike = grouped((item, name) for name in common for item in of_host(before, now, name, not gap).items())
    changes = [(change, Key(change.subject, change.item)) for change in of_cluster(before, now)]
    for (key, (old, value)), hosts in alike.items():
        changes.append((Change(key.subject, hosts, key.name + f" of {key.of}" * bool(key.of), old, value), key))
    ranked = []
    for change, key in changes:
        fits = [(at, -score) for at, one in enumerate(new) if (score := fit(change, key, one))]
        change.explains = unique(new[at].code for at, _ in fits)
        ranked.append(((min(fits, default=(len(new), 0)), SUBJECTS.index(change.subject)), change))
    ranked.sort(key=lambda pair: pair[0])
    notes = [*unread(before, now, common), *filter(None, [gap])]
    return Drift(before.run.created, earlier.verdict, [change for _, change in ranked], notes)
