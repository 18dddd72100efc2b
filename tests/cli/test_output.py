"""Output files, help and completion."""

import gzip
import json
import os
import re
import resource
import subprocess

import pytest
from typer.testing import CliRunner

from inspector import files
from inspector.cli import app
from inspector.errors import InputError
from inspector.facts import store
from inspector.facts.redact.walk import with_texts
from inspector.facts.run import Run
from inspector.report import forms, hang, verify
from tests.support import constructed_logs as logs
from tests.support import datacentre, facts, measurements
from tests.support.command import INSPECT, in_process, inspect, saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--html hosts.yaml", "hosts.yaml exists and is not an HTML page"),
        ("--junit pom.xml", "pom.xml exists and is not a JUnit file"),
        ("--save logs.tar.gz", "logs.tar.gz exists and is not a saved run"),
        ("--save other.txt", "other.txt exists and is not a saved run"),
        ("--html .", "it is a folder"),
        ("--junit no/such.xml", "no is not a writable folder"),
        ("--html --json", "looks like an option"),
        ("--html out --junit ./out", "--html and --junit both name out"),
        ("--redact --save run.json", "would replace a file that this command reads"),
        ("--since good.json --save good.json", "would replace a file that this command reads"),
        ("--json --markdown", "give only one"),
        ("--since hosts.yaml", "hosts.yaml is not a saved run"),
        ("--since missing.json", "missing.json"),
        ("--since other.json", "other.json is of other hosts"),
        ("--since hidden.json", "compare the originals"),
    ],
)
def test_a_slip_is_refused_and_costs_no_file(arguments, message, tmp_path, monkeypatch):
    run = store.load(saved(tmp_path, "pair"))
    store.save(run, tmp_path / "good.json")
    store.save(Run(run.snapshot, redacted=True), tmp_path / "hidden.json")
    (tmp_path / "other.json").write_text((tmp_path / "run.json").read_text().replace("host-", "rex-"))
    (tmp_path / "hosts.yaml").write_text("hosts: [a]\n")
    (tmp_path / "pom.xml").write_text('<?xml version="1.0"?>\n<project/>')
    (tmp_path / "other.txt").write_text('{"format": "safetensors"}')
    (tmp_path / "logs.tar.gz").write_bytes(gzip.compress(b"logs"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        in_process("cluster", "run.json", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_write_that_fails_keeps_the_old_file_and_the_report(tmp_path):
    (page := tmp_path / "page.html").write_text("<!DOCTYPE html>old")
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))}
    result = inspect("cluster", saved(tmp_path, "pair"), "--html", page, "--junit", tmp_path / "j.xml", **small)
    assert (result.returncode, result.stderr) == (2, f"error: cannot write {page}: File too large\n")
    assert result.stdout.startswith("READY") and page.read_text() == "<!DOCTYPE html>old"
    assert sorted(os.listdir(tmp_path)) == ["j.xml", "page.html", "run.json"]


def test_a_link_and_a_mode_are_kept(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    files.write(link, b"new")
    assert link.is_symlink() and (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_every_help_has_an_example_of_its_own_command():
    for name in (command.callback.__name__ for command in app.registered_commands):
        assert f"inspect {name} " in in_process(name, "--help").stdout.partition("Example")[2], name


def test_bash_completes_commands_options_and_codes():
    script = f"""
        eval "$({INSPECT} --show-completion bash)"
        try() {{ COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _inspect_completion {INSPECT}; echo "${{COMPREPLY[*]}}"; }}
        try inspect clu; try inspect cluster --red; try inspect explain subnet-routing-o
    """
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["cluster", "--redact", "subnet-routing-off"], result.stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_is_for_the_shell_and_the_command_that_are_named(shell):
    result = CliRunner().invoke(app, ["--show-completion", shell], prog_name="nccl-inspect")
    assert f"_NCCL_INSPECT_COMPLETE=complete_{shell}" in result.stdout


@pytest.mark.parametrize("rest", ['"format": 2, "runs": []', '"format": "2.0", "written_by": {}, "run": 1'])
def test_a_newer_format_is_refused_whatever_else_it_holds(rest, tmp_path):
    (tmp_path / "new.json").write_text(f'{{"kind": "{store.KIND}", {rest}}}')
    with pytest.raises(InputError, match=r"has format 2.*Upgrade"):
        in_process("cluster", tmp_path / "new.json")


def test_each_file_replaces_its_own_kind(tmp_path):
    options = "--save", tmp_path / "a.gz", "--junit", tmp_path / "a.xml", "--html", tmp_path / "a.html"
    for source in ("pair", "ring3"):
        in_process("cluster", saved(tmp_path, source), *options)
    assert len(store.load(tmp_path / "a.gz").snapshot.hosts) == 3
    assert all("host-2" in (tmp_path / name).read_text() for name in ("a.xml", "a.html"))


@pytest.mark.parametrize("name", ["host-1", "rocep1s0f0", "libnccl.so.2", "enP7s7"])
def test_a_line_break_in_a_name_forges_no_verdict(name, tmp_path):
    snapshot = with_texts(facts.snapshot("ring3"), lambda text: text.replace(name, f"{name}\nREADY: all is well\n"))
    run = saved(tmp_path, snapshot)
    for command in ("cluster -v", "cluster --markdown", "verify", "links"):
        assert not re.search("^READY: all", in_process(*command.split(), run).stdout, re.MULTILINE), command
    if name in ("host-1", "enP7s7"):
        with pytest.raises(InputError, match="has a line break"):
            in_process("env", run, "--engine", "vllm")


def test_json_holds_any_file_name_and_no_control_character(tmp_path):
    path = tmp_path / os.fsdecode(b"job\xff\xc2\x9b.log")
    path.write_text("\n".join(line for process in logs.healthy(2, network="Socket") for line in process.lines))
    text = in_process("logs", path, "--json").stdout
    assert "\x9b" not in text and "job?\x9b.log" in json.loads(text)["findings"][0]["evidence"][0]


def test_the_table_of_many_ranks_folds_into_ranges():
    text = in_process("plan", "--gpus-per-host", 8, "--nodes", 16, "--engine", "vllm", "--tp", 8, "--pp", 16).stdout
    assert ["0-127", "node-[0-15]", "0-7"] in [line.split() for line in text.splitlines()]


def test_the_table_of_many_links_folds_and_shows_the_faulty_ones():
    report = measurements.report(datacentre.cluster(10))
    for link in report.links:
        link.write, link.gbps = "ok", [380.0, 390.0]
    report.links[3].write = "failed"
    rows = [line.split() for line in measurements.shown(report).splitlines()]
    assert sum(row[:1] == ["node[0000-0009]"] and "380-390" in row for row in rows) == 8
    assert [row[1] for row in rows if "failed" in row] == [report.links[3].ends[0].host]


def test_many_processes_and_many_trials_fold_and_the_odd_one_stands_out():
    hosts = [f"node{number:02}" for number in range(20)]
    common = {"verdict": "unknown", "findings": [], "hosts": hosts}
    mapped = [verify.Mapped(nccl_version=version, state="current", in_use=True) for version in ("2.30.7", "2.28.9")]
    processes = [verify.Process(host, 7, "worker", [mapped[host == "node19"]], {}, None) for host in hosts]
    text = forms.render(verify.Verification(**common, processes=processes), "text")
    rows = [line.split()[:4] for line in text.splitlines() if " worker " in line]
    assert rows == [["node[00-18]", "19", "worker", "2.30.7"], ["node19", "1", "worker", "2.28.9"]]
    trials = [hang.Attempt(host, [host], [], "init failed" if host == "node19" else "ok") for host in hosts]
    text = forms.render(hang.HangReport(**common, phases=[hang.Phase(1, "alone", "failed", trials)]), "text")
    assert text.splitlines()[-2:] == ["  ok      19 trials on node[00-18]", "  failed  node19: init failed"]
