"""Replays the held-out clusters through today's model, and measures a sample of them again."""

import pytest

from tests.accuracy import held_out, score

MEASURED = held_out.read()


def test_after_init_the_model_is_exact_on_95_percent_and_never_wrongly_connects():
    result = score.tally(MEASURED, held_out.predicted_today)
    assert list(MEASURED) == list(held_out.SEEDS) and result.wrong_connects == []
    assert len(result.exact) / result.fabrics >= 0.95


def test_before_init_it_never_wrongly_connects():
    assert score.tally(MEASURED, held_out.predicted_before_init).wrong_connects == []


@pytest.mark.lab
@pytest.mark.parametrize(
    "seed", [*held_out.SEEDS[:2], *(pytest.param(seed, marks=pytest.mark.slow) for seed in held_out.SEEDS[10::10])]
)
def test_the_installed_command_is_not_wrongly_ready(seed):
    record = held_out.measure(seed)
    assert record["operations"] == MEASURED[seed]["operations"]
    assert not held_out.wrongly_ready(record) and not held_out.ready_block_fails(record)
