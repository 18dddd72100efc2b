"""Inconsistent saved runs that once ended in a traceback."""

import json

import pytest

from inspector.errors import InputError
from inspector.facts import store
from tests.fuzz import runs
from tests.fuzz.targets import run


@pytest.mark.parametrize(
    ("part", "key", "value", "cause"),
    [(None, "require", "newest", "not a version range"), ("facts", "own_addresses", ["x"], "IPv4 or IPv6")],
)
def test_a_bad_value_is_refused(tmp_path, part, key, value, cause):
    store.save(runs.job()[0], path := tmp_path / "run.json")
    data = json.loads(path.read_text())
    host = data["run"]["snapshot"]["hosts"][0]
    (host[part] if part else host)[key] = value
    path.write_text(json.dumps(data))
    with pytest.raises(InputError, match=cause):
        run("cluster", path)


def test_a_live_run_that_has_no_rank_on_one_host_is_drawn(tmp_path):
    saved, _ = runs.demo()
    del saved.live.ranks[-1]
    store.save(saved, tmp_path / "run.json")
    run("cluster", tmp_path / "run.json")
