"""What gets past the connection, and what is refused."""

import os
import threading

import pytest

from inspector.agent import ranks, wire
from inspector.collect.remote.conversation import Conversation
from inspector.collect.transports.stream import Unreachable

JOBS = {"do": "use_tool", "tool": "pyverbs", "arguments": {"jobs": {"0": {}, "1": {}}}}
PCIE = {"speed": None, "width": 4}


def conversation(*requests):
    talk = Conversation("ssh HOST true")
    talk.take(wire.encode({"hello": 1}))
    for request in requests:
        talk.asked(request)
    return talk


def at_step(*steps):
    """Rank 1 has answered all but the last."""
    talk = conversation({"do": "start_rank", "rank": 1}, *({"do": "tell_ranks", "message": step} for step in steps))
    for step in [{"step": "start"}, *steps[:-1]]:
        talk.take(wire.encode({"rank": 1, "step": step["step"], "result": "ok"}))
    return talk


def refused(talk, message):
    with pytest.raises(Unreachable) as caught:
        talk.take(wire.encode(message))
    return caught.value.cause


@pytest.mark.parametrize(
    ("request_", "good", "bad"),
    [
        ({"do": "tell_heard"}, [("eth0", "b", "eth1")], [["eth0", "b"]]),
        ({"do": "accept"}, 4000, "4000"),
        ({"do": "dial", "targets": [1, 2]}, ["", "refused"], [""]),
        (
            {"do": "find_mtus", "probes": [1]},
            [{"largest": 1500, "arrived_on": "eth0", "answers_arp": None}],
            [{"largest": -1}],
        ),
        ({"do": "read_counters", "ports": [1]}, [{"counters": {"a": 1}, "slot": PCIE, "trained": PCIE}], [{}]),
        ({"do": "start_tools"}, {"pyverbs": "", "perftest": "absent"}, {"pyverbs": ""}),
        (JOBS, {"0": {}, "1": {"detail": "no", "errno": 110}}, {"0": {}}),
        ({"do": "use_tool", "tool": "perftest"}, {"output": "", "hung": True}, {"output": 1}),
        ({"do": "model_config"}, {"path": "a", "unreadable": "denied"}, {"text": "{}"}),
        ({"do": "ras"}, {"answer": "{}"}, "answer"),
    ],
)
def test_a_reply_must_have_its_shape_and_come_once(request_, good, bad):
    talk, reply = conversation(request_), {"reply": request_["do"], "value": good}
    assert talk.take(wire.encode(reply)) == [reply]
    assert refused(talk, reply) == refused(conversation(request_), reply | {"value": bad}) == "its reply was garbled"


@pytest.mark.parametrize(
    ("steps", "good", "bad"),
    [
        ([{"step": "time_all_reduce", "repeats": 2}], [0.1, 0.2], None),
        ([{"step": "time_all_reduce", "repeats": 1}], [0.1], [0]),
        ([{"step": "time_all_reduce", "repeats": 1}], [0.1], [float("nan")]),
        ([{"step": "regroup", "members": [0, 2]}, {"step": "time_all_reduce", "repeats": 1}], None, [0.1]),
        ([{"step": "time_hops", "rounds": [[(0, 1)], [(1, 0)]]}], {"0": 0.1}, {"1": 0.1}),
        ([{"step": "time_arrivals", "rounds": 1}], [(0.1, 0.2)], []),
    ],
)
def test_a_measurement_must_be_whole(steps, good, bad):
    result = {"rank": 1, "step": steps[-1]["step"], "result": "ok"}
    assert at_step(*steps).take(wire.encode(result | {"value": good}))[0]["value"] == good
    assert "garbled" in refused(at_step(*steps), result | {"value": bad})


@pytest.mark.parametrize(
    "message",
    [
        {"rank": 1, "step": "start", "result": "ok"},  # an earlier step's success must not pass for this one's
        {"rank": 0, "step": "all_reduce", "result": "ok"},
        {"rank": 1, "step": "all_reduce", "result": ["ok"]},
        {"rank": 1, "log": "text"},
        {"lost": "x"},
        {"reply": ["ping"]},
    ],
)
def test_a_rank_answers_only_its_own_step(message):
    assert "garbled" in refused(at_step({"step": "all_reduce", "sizes": [4]}), message)


def test_a_name_that_is_not_utf_8_can_be_reported():
    (reply,) = conversation({"do": "probe"}).take(wire.encode({"reply": "probe", "value": os.fsdecode(b"eth\xff")}))
    assert reply["value"] == "eth?"


def test_a_flooding_rank_is_cut_within_the_limit_and_keeps_its_warning():
    source, sink = os.pipe()

    def flood():
        with open(sink, "wb") as file:
            file.write((b"x" * 4000 + b"\n") * 3000 + b"NCCL WARN the last words")

    threading.Thread(target=flood).start()
    talk = at_step({"step": "init"})
    with open(source, "rb"):
        messages = [talk.take(wire.encode({"rank": 1, "log": lines}))[0] for lines in ranks.read_log(source, [])]
    assert [line for message in messages for line in message["log"]][-2:] == [ranks.CUT, "NCCL WARN the last words"]
