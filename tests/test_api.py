"""The Python API, on saved runs and in the lab."""

import json
import re
import sys

import pytest

from inspector import api
from tests.lab import Lab
from tests.support import facts
from tests.support.command import in_process, saved
from tests.support.constructed_logs import healthy, lines_of
from tests.support.paths import ROOT

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]


def test_it_gives_the_commands_reports_and_prints_nothing(tmp_path, capsys):
    run = saved(tmp_path, "ring3")
    (log := tmp_path / "job.log").write_text("\n".join(lines_of(healthy(3))))
    reports = {
        ("cluster", run, "--redact"): api.cluster(str(run), redact=True),
        ("verify", run, "--require", ">=2.31"): api.verify(run, require=">=2.31"),
        ("logs", log, "--cluster", run): api.logs(log, cluster=run),
    }
    assert capsys.readouterr() == ("", "")
    for arguments, report in reports.items():
        assert api.render(report, "json") == in_process(*arguments, "--json").stdout
        assert api.render(report) == in_process(*arguments).stdout


def test_a_setting_may_be_a_truth_value_but_not_none(tmp_path):
    run = saved(tmp_path, "pair")
    assert api.cluster(run, env={"NCCL_IB_DISABLE": True}).settings[0].values["NCCL_IB_DISABLE"] == "1"
    with pytest.raises(api.InputError, match="NCCL_ALGO is None"):
        api.cluster(run, env={"NCCL_ALGO": None})


def test_the_block_mends_the_cluster_and_since_says_so(tmp_path):
    run = saved(tmp_path, "ring3")
    block = api.env(run)
    assert block.usable and block.environment == json.loads(in_process("env", run, "--json").stdout)
    assert api.cluster(run, env=block.environment["common"], save=tmp_path / "good.json").verdict == "ready"
    report = api.cluster(run, since=tmp_path / "good.json")
    assert facts.codes(report) == report.since.changes[0].explains == ["subnet-routing-off"]
    assert api.explain("subnet-routing-off").startswith("# subnet-routing-off")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: api.cluster("missing.yaml"), "missing.yaml"),
        (lambda run: api.cluster([]), "no host is named"),
        (lambda run: api.cluster(run, operations=["alltoal"]), "did you mean all_to_all"),
        (lambda run: api.cluster(run, timeout=0), "more than 0"),
        (lambda run: api.cluster(run, save=run), "would replace"),
        (lambda run: api.env(run, engine="vlm"), "choose from"),
        (lambda run: api.verify(run, require="newest"), "newest"),
        (lambda run: api.logs(), "name log files"),
        (lambda run: api.render(api.verify(run), "pdf"), "choose from text"),
    ],
)
def test_bad_input_raises_its_cause(call, message, tmp_path):
    with pytest.raises(api.InputError, match=message):
        call(saved(tmp_path, "pair"))


@pytest.mark.lab
def test_the_documented_example_runs_on_live_hosts():
    with Lab("ring3") as lab:
        result = lab.run([sys.executable, "-c", EXAMPLE.replace("hosts.yaml", str(lab.hosts_yaml))])
    assert "error subnet-routing-off" in result.stdout and "'NCCL_IB_SUBNET_AWARE_ROUTING': '1'" in result.stdout
    assert result.stderr == ""
