"""The command on saved runs: output, exit statuses and bad input."""

import gzip
import json
import os
import re

import pytest
from typer.testing import CliRunner

from inspector.cli import app
from inspector.errors import InputError
from inspector.facts.snapshot import Unreached
from inspector.report import forms
from tests.support import facts
from tests.support.command import found, inspect, saved


def shown(report):
    return forms.render(report, "text")


def test_the_demo_is_labelled_and_takes_the_report_options():
    report = json.loads(inspect("demo", "--json", "-v").stdout)
    assert "lab" in report["label"] and list(found(report)) == ["subnet-routing-off", "no-cable"]
    assert {connection["verdict"] for connection in report["connections"]} == {"wrong-port", "no-cable"}
    assert report["environment"]["common"] == {"NCCL_ALGO": "Ring", "NCCL_IB_SUBNET_AWARE_ROUTING": "1"}


def test_a_what_if_needs_no_cluster_and_says_that_it_is_a_prediction(tmp_path):
    run = saved(tmp_path, "ring4-ring")
    before, after = inspect("cluster", run), inspect("cluster", run, "--env", "NCCL_IB_SUBNET_AWARE_ROUTING=1")
    assert (before.returncode, after.returncode) == (1, 0)
    assert before.stdout.startswith("NOT READY") and after.stdout.startswith("READY: This is a prediction")


def test_no_colour_and_an_ascii_terminal():
    forced = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert re.search(r"\x1b\[[\d;]*3[12]m", inspect("demo", env=forced).stdout)
    plain = inspect("demo", env=forced | {"NO_COLOR": "1", "PYTHONIOENCODING": "ascii"}).stdout
    assert not re.search(r"\x1b\[[\d;]*3\dm", plain) and "+-o host-0" in plain


@pytest.mark.parametrize("source", ["ring4", "pair-lopsided", "switch4-gid-gap-pinned", "ring4-sar-ring-cable-out"])
def test_the_report_fits_80_columns(source):
    assert max(map(len, shown(facts.report(source)).splitlines())) <= 80


def test_the_ring_is_drawn_in_cable_order_with_its_gap():
    lines = shown(
        facts.report("ring4-sar-ring-cable-out", {"ranks": ["host-0", "host-2", "host-1", "host-3"]})
    ).splitlines()
    drawn = [line.split("● ")[1] for line in lines if "●" in line]
    assert drawn == ["host-0  rank 0", "host-1  rank 2", "host-2  rank 1", "host-3  rank 3"]
    assert "  └─x  no link" in lines


def test_text_from_a_host_stays_text():
    snapshot = facts.snapshot("pair")
    snapshot.hosts[0].facts = Unreached("\x1b]0;title\x07[bold]x", "fix")
    text = shown(facts.report(snapshot))
    assert "\x1b" not in text and "[bold]x" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluster"], "--hosts"),
        (["cluster", "missing.yaml"], "missing.yaml"),
        (["cluster", "hosts.yaml"], "hosts.yaml:2"),
        (["cluster", "newer.json"], "Upgrade"),
        (["cluster", "cut.json"], "not a readable saved run"),
        (["cluster", "other.gz"], "not a readable saved run"),
        (["cluster", "run.json", "--operations", "alltoal"], "did you mean all_to_all"),
        (["cluster", "run.json", "--env", "LD_PRELOAD=x"], "needs hosts.yaml"),
        (["cluster", "run.json", "--save", "hosts.yaml"], "is not a saved run"),
        (["env", "run.json", "--host", "host1"], "did you mean host-1"),
        (["env", "run.json", "--verify"], "saved run"),
        (["explain", "subnet-routing-of"], "did you mean subnet-routing-off"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message, tmp_path, monkeypatch):
    text = saved(tmp_path, "pair").read_text()
    (tmp_path / "hosts.yaml").write_text("hosts: [a]\npyhton: x\n")
    (tmp_path / "newer.json").write_text(text.replace('"format":1', '"format":99'))
    (tmp_path / "cut.json").write_text(text[:500])
    (tmp_path / "other.gz").write_bytes(gzip.compress(b"hello"))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, arguments)
    assert isinstance(result.exception, InputError) and message in str(result.exception) and not result.stdout
    assert (tmp_path / "hosts.yaml").read_text().startswith("hosts:")


def test_the_installed_command_turns_bad_input_into_status_2(tmp_path):
    result = inspect("cluster", "missing.yaml", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr.startswith("error: missing.yaml")
