"""The runs that were kept from real GPUs. These tests need none."""

from pathlib import Path

import pytest

from tests.gpu import recordings
from tests.support.command import in_process, saved

FROM_THE_LAB = Path(__file__).parents[1] / "released/format-1-cluster.json.gz"


def test_every_kept_run_is_still_ready(tmp_path):
    in_process("cluster", FROM_THE_LAB, "--redact", "--save", tmp_path / "lab.json.gz")
    for path in [tmp_path / "lab.json.gz", *sorted(recordings.FOLDER.glob("*.json.gz"))]:
        recordings.check(path)


def test_a_run_that_is_not_redacted_or_was_not_run_is_not_kept(tmp_path):
    in_process("cluster", saved(tmp_path, "pair"), "--redact", "--save", tmp_path / "predicted.json")
    for path in (FROM_THE_LAB, tmp_path / "predicted.json"):
        with pytest.raises(AssertionError):
            recordings.check(path)
