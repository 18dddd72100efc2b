"""The shortcuts for large logs give what the long way gives."""

from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.analysis.logs.line_cache import content, messages_in, origin
from inspector.analysis.logs.lines import messages
from inspector.analysis.logs.prefilter import Prefilter
from inspector.analysis.logs.sources import SourceLine
from inspector.analysis.logs.wanted import wanted

LINES = [
    b"a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0",
    b"a:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[0] [send] via NET/IB/0",
    b"b:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[0] [send] via NET/IB/0 ValueError: glued",
    b"a:1:2 [0] NCCL INFO Connected all rings",
    b"RuntimeError: Last error:",
    b"socketStartConnect: Connect to 192.0.2.1<5> failed",
    b"step 1",
]
PIECES = [
    "a:1:2 [0] ",
    "x.cc:3 ",
    "NCCL INFO ",
    "NCCL WARN ",
    "NCCL version 2.30.7",
    "Cuda failure",
    "Using network IB",
]


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1).map(b"\n".join)))
def test_lines_that_were_met_before_are_picked_as_if_they_were_searched(blocks):
    plain, remembering = (Prefilter(wanted()) for _ in range(2))
    for block in blocks:
        assert list(remembering.from_memory(block)) == list(plain.directly(block))


def test_only_a_log_that_repeats_itself_is_remembered():
    prefilter, steps = Prefilter([b"Error"]), [b"step %d" % number for number in range(200)]
    for block, remembered in ((steps[:100], 0), (steps[100:], 0), (steps[100:], 100)):
        assert list(prefilter.sift(b"\n".join(block))) == [(0, block[0])] and len(prefilter.searched) == remembered


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_line_that_is_parsed_by_halves_says_the_same(text):
    line = SourceLine("", 1, text)
    assert messages_in(line) == [(origin(message), content(message)) for message in messages(line)]
