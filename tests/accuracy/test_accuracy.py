"""Replays the recorded seeds, and runs a sample of them against the real NCCL."""

import pytest

from inspector.report.environment import as_data
from tests.accuracy import records, score
from tests.lab import Lab, fabrics, truth
from tests.support.command import in_lab

RECORDED = records.read()
SAMPLE = records.SEEDS[7::26]


def test_the_model_is_exact_on_98_percent_and_never_wrongly_connects():
    result = score.score(RECORDED, traced=True)
    assert result.fabrics >= 300 and result.wrong_connects == []
    assert len(result.exact) / result.fabrics >= 0.98


def test_by_addresses_alone_it_never_wrongly_connects():
    result = score.score(RECORDED, traced=False)
    assert result.wrong_connects == [] and len(result.wrong_fails) / result.fabrics <= 0.02


def test_the_devices_chosen_are_the_real_ones():
    for seed, record in RECORDED.items():
        if record["operations"] != "cccccc":
            continue
        prediction = records.case(seed).prediction
        if prediction.operations["all_to_all"] == "connects":
            overrides = prediction.overrides().values()
            predicted = [" ".join(f"{old}>{new}" for old, new in sorted(moves)) for moves in overrides]
            assert predicted == record["overrides"], seed


def test_no_other_block_carried_more_than_the_generated_one():
    assert [seed for seed, record in RECORDED.items() if score.beaten(record)] == []


@pytest.mark.lab
def test_the_recorded_blocks_are_the_ones_generated_today():
    stale = [seed for seed, record in RECORDED.items() if as_data(records.case(seed).block) != record["block"]]
    assert stale == [], "run `python -m tests.accuracy --update`"


@pytest.mark.lab
@pytest.mark.parametrize("seed", SAMPLE)
def test_a_sample_still_behaves_as_recorded(seed):
    record, scenario = RECORDED[seed], fabrics.generate(seed)
    assert records.observe(seed)["operations"] == record["operations"]
    assert (
        records.letters(truth.observe(records.with_block(scenario, record["block"]))["operations"])
        == record["with_block"]
    )
    with Lab(scenario) as lab:
        _, report = in_lab(lab, "cluster")
    assert report["operations"] == records.case(seed).prediction.operations
