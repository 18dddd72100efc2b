"""What keeps a thousand hosts affordable and readable."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.agent import datagrams, values
from inspector.inputs.names import expand
from inspector.model.fabric.segments import groups
from inspector.model.nccl.bootstrap import callees
from inspector.report.document import Row
from inspector.report.render.terminal import Terminal
from inspector.report.tables import rank_table
from inspector.wording import listed, ranges
from tests.lab import Lab, load
from tests.support.command import found, in_lab, only

NODES = [f"node{number:03}" for number in range(1, 129)]


@given(
    st.sets(
        st.builds(
            "{}{}{}".format,
            st.sampled_from(["n", "r1n", "10.0.0."]),
            st.from_regex(r"0?[019]?[0189]", fullmatch=True),
            st.sampled_from(["", ".ib"]),
        ),
        min_size=1,
    )
)
def test_folded_names_read_back_as_the_same_hosts(names):
    assert sorted(expand(",".join(ranges(sorted(names))))) == sorted(names)


def test_many_names_are_folded_and_few_are_not():
    assert listed(name for name in NODES if name != "node064") == "node[001-063] and node[065-128]"
    assert (listed(range(1024)), listed(NODES[:3])) == ("0-1023", "node001, node002 and node003")


def test_equal_rows_are_one_and_the_odd_host_has_its_own():
    rows = [Row(str(rank), NODES[rank // 8], "old" if rank // 8 == 63 else "new") for rank in range(1024)]
    Terminal(text := io.StringIO()).table(rank_table(["rank", "host", "NCCL"], rows))
    assert [line.split() for line in text.getvalue().splitlines()[1:]] == [
        ["0-503", "node[001-063]", "new"],
        ["512-1023", "node[065-128]"],
        ["504-511", "node064", "old"],
    ]


@pytest.mark.parametrize("ranks", [64, 65, 1000])
def test_all_to_all_has_few_peers_and_each_gets_what_was_sent_to_it(ranks):
    receiver = values.transfer("all_to_all", 3, ranks, 1, 1 << 16)
    assert len(set(receiver.distances)) == 64 and max(receiver.distances) < ranks
    size, at = receiver.items * values.ITEM_BYTES, 63
    sender = values.transfer("all_to_all", (3 - receiver.distances[at]) % ranks, ranks, 1, 1 << 16)
    assert sender.sent[at * size :] == receiver.expected[at * size :]


def test_the_beacons_that_are_kept_still_join_a_whole_switch():
    kept = {node: datagrams.nearest({("eth0", far, "eth0") for far in NODES if far != node}, node) for node in NODES}
    assert {len(heard) for heard in kept.values()} == {8}
    assert len(set(groups(NODES, ((node, far) for node in NODES for _, far, _ in kept[node])).values())) == 1


def test_every_host_is_called_by_several_and_calls_few():
    calls = [callees(place, 1000) for place in range(1000)]
    assert max(map(len, calls)) <= 21 and all(0 in call for call in calls)
    assert min(sum(target in call for call in calls) for target in range(0, 1000, 37)) >= 18


@pytest.mark.lab
def test_the_hosts_that_answer_are_run_and_the_verdict_stays_unknown():
    with Lab("switch4") as lab:
        lab.stop_sshd("host-1")
        status, report = in_lab(lab, "cluster")
        assert (status, found(report, "warning"), report["live_run"]) == (3, {"host-unreachable": ["host-1"]}, "done")
        assert [(rank["host"], rank["steps"]["all_to_all"]) for rank in report["ranks"]] == [
            (f"host-{n}", "ok") for n in (0, 2, 3)
        ]
        assert in_lab(lab, "cluster", "--exclude", "host-1")[0] == 0


@pytest.mark.lab
def test_nccls_own_diagnostics_are_run_and_folded_in():
    with Lab(load("pair", {"nccl": "2.32.7", "hosts": {"host-1": {"env": {"NCCL_IB_TIMEOUT": "22"}}}})) as lab:
        status, report = in_lab(lab, "cluster", "--diagnostics")
    assert status == 0 and any(line.startswith("[OK]") for line in report["diagnostics"])
    assert "NCCL_IB_TIMEOUT" in only(report, "setting-mismatch")["evidence"][0]


@pytest.mark.lab
def test_an_older_nccl_says_that_it_has_no_diagnostics():
    with Lab("pair") as lab:
        status, report = in_lab(lab, "cluster", "--diagnostics")
    assert (status, report["diagnostics"], list(found(report, "info"))) == (0, [], ["nccl-version-required"])
