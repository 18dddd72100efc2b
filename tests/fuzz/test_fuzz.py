"""Damaged input gives a result or an InputError, and never another exception. A round is its seed."""

import random
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from inspector.errors import InputError
from tests.fuzz.targets import TARGETS


def survives(target, seed, parent):
    """False if the input was refused."""
    with tempfile.TemporaryDirectory(dir=parent) as folder, suppress(InputError):
        target(random.Random(seed), Path(folder))
        return True
    return False


@pytest.mark.parametrize("times", [1, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_damaged_input(target, times, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    rounds = TARGETS[target] * times
    taken = sum(survives(target, seed, tmp_path) for seed in range(rounds))
    assert taken > rounds // 10, "nearly all were refused, so the code behind the reader went untried"
