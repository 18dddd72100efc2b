"""How long a host that says nothing is waited for follows --timeout."""

import time
from types import SimpleNamespace

import pytest

from inspector.agent import ranks as agent_ranks
from inspector.collect import quick_link_tests, ranks
from inspector.collect.remote.connection import host_silence_seconds
from inspector.facts.snapshot import Host, Snapshot, Unreached


class RecordingFleet:
    def __init__(self, timeout):
        self.timeout, self.sent, self.waited = timeout, {}, None

    def send(self, host, do, **arguments):
        self.sent = arguments

    def replies(self, do, hosts, timeout, on_other=None):
        self.waited = timeout
        return {}

    ask = replies


@pytest.mark.parametrize(("timeout", "agent", "controller"), [(2, 3, 3.5), (30, 7.5, 15), (600, 150, 300)])
def test_stopping_ranks_follows_the_timeout_and_leaves_the_driver_its_time(timeout, agent, controller):
    fleet = RecordingFleet(timeout)
    snapshot = Snapshot([Host("a", Unreached("", ""))])
    ranks.Driver(fleet, snapshot, ranks.Request((), {}, False, timeout, False)).stop()
    assert (fleet.sent, fleet.waited) == ({"seconds": agent}, controller)


@pytest.mark.parametrize(("timeout", "seconds"), [(1, 3), (4, 4), (30, 10), (600, 200)])
def test_unanswered_heartbeats_follow_the_timeout(timeout, seconds):
    assert host_silence_seconds(timeout) == seconds


@pytest.mark.parametrize("timeout", [2, 600])
def test_the_steps_that_trace_cables_follow_the_timeout(timeout):
    fleet = RecordingFleet(timeout)
    quick_link_tests.ask_hosts(fleet, "listen", {"a": {}})
    assert fleet.waited == timeout


@pytest.mark.parametrize(("seconds", "gone"), [(10, True), (0.2, False)])
def test_an_agent_waits_for_a_rank_that_the_driver_is_slow_to_free(seconds, gone):
    freed_at = time.monotonic() + 2.5
    child = object.__new__(agent_ranks.children.Child)
    child.kill = lambda: None
    child._process = SimpleNamespace(poll=lambda: -9 if time.monotonic() > freed_at else None)
    child._input = SimpleNamespace(close=lambda: None)
    host = agent_ranks.Ranks(writer=None)
    host._children[0] = child
    host.stop(seconds)
    assert (time.monotonic() > freed_at) == gone
