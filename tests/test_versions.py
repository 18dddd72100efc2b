import pytest

from inspector.versions import Requirement

RELEASES = ["2.28.9", "2.30.4", "2.30.7+cuda13.0", "2.31.2"]


@pytest.mark.parametrize(
    ("texts", "allowed"),
    [
        (["2.30", "v2.30", "2.30.x", "2.30.*", ">=2.30, <2.31", ">=2.30 <2.31"], RELEASES[1:3]),
        (["2.30.7", "v2.30.7-1", "2.30.7+cuda12.9", "2.30.7-1+cuda13.0", "==2.30.7"], RELEASES[2:3]),
        ([">=2.30.7", ">= 2.30.7", ">=v2.30.7-1"], RELEASES[2:]),
    ],
)
def test_a_version_may_be_pasted_as_nccl_writes_it(texts, allowed):
    for text in texts:
        assert list(filter(Requirement.parse(text).allows, RELEASES)) == allowed, text


@pytest.mark.parametrize("text", ["", ",", "newest", "===x", "2.30-2.31", ">=2.30.7.post1", ">=" + "9" * 5000])
def test_what_is_no_range_is_refused(text):
    with pytest.raises(ValueError, match="not a version range"):
        Requirement.parse(text)
