"""Replaces what identifies a site or a person, consistently, so that a run or a report can be shared."""

import getpass
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Network
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from inspector.checks.containers import DEFAULT_BRIDGES
from inspector.redact.names import Names
from inspector.redact.numbers import Numbers
from inspector.redact.walk import texts_in, with_texts
from inspector.snapshot.addresses import ip_interface
from inspector.snapshot.facts import Host
from inspector.snapshot.run import Run

T = TypeVar("T")


def spellings(host: Host) -> list[str]:
    """A name has a port where two hosts share an address."""
    names = [host.name, host.name.partition(":")[0], host.address, host.known.hostname if host.known else ""]
    return list(filter(None, names))


def bridges(hosts: Sequence[Host]) -> Iterator[IPv4Network]:
    """The runtimes' default networks that a container is on, since a finding rests on that."""
    own = [one for host in hosts if host.isolated and host.network for one in host.network.interfaces]
    addresses = [ip_interface(text).ip for one in own for text in one.addresses]
    return (net for net in map(IPv4Network, DEFAULT_BRIDGES) if any(ip in net for ip in addresses))


class Redactor:
    def __init__(self, runs: Sequence[Run] = ()) -> None:
        every = [host for run in runs for host in run.snapshot.hosts]
        by_name: dict[str, list[str]] = {}
        for host in every:
            by_name.setdefault(host.name, []).extend(spellings(host))
        logins = [(host.known.user, host.known.home) for host in every if host.known]
        with suppress(KeyError, OSError, RuntimeError):  # an id with no account
            logins.append((getpass.getuser(), str(Path.home())))
        texts = texts_in(list(runs))
        self._names = Names((home for _, home in logins), Numbers(texts, list(bridges(every))).replace)
        self._names.add_hosts(list(by_name.values()))
        for user in filter(None, dict.fromkeys(user for user, _ in logins)):
            self._names.add_user(user)
        self._learn, self._text = cache(self._names.learn), cache(self._names.replace)
        for text in texts:
            self._learn(text)

    def meet(self, hosts: Iterable[str]) -> None:
        """For the hosts of a log or a dump, which are in no run."""
        self._names.add_hosts([[name] for name in dict.fromkeys(hosts) if name and name not in self._names])

    def __call__(self, value: T) -> T:
        """A redacted copy of a text, a report or a run."""
        for text in texts_in(value):
            self._learn(text)
        return with_texts(value, self._text)

    def run(self, run: Run) -> Run:
        return replace(self(run), redacted=True)
