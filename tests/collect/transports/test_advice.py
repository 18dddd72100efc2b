"""Each transport words its own advice, whatever goes wrong."""

import os

import pytest

from inspector.collect.session import Options, visit
from inspector.inputs.inventory import Host

pytestmark = pytest.mark.lab  # it waits for real processes to time out
MARKER = r"\036nccl-inspector:"
HELLO = rf"""printf '{MARKER}{{"hello":1}}\n'"""
# What stands in for Python, and the cause that it leads to.
FAULTS = {
    "ends": ("exit 1", "before the agent started|could not start a step"),
    "silent": ("cat >/dev/null", "did not start in time"),
    "garbled": (rf"printf '{MARKER}junk\n'; cat >/dev/null", "garbled"),
    "floods": ("yes", "stray output"),
    "wrong-facts": (
        rf"""{HELLO}; sleep 0.5; printf '{MARKER}{{"reply":"probe","value":1}}\n'; cat >/dev/null""",
        "read",
    ),
    "stops-answering": (f"{HELLO}; cat >/dev/null", "stopped answering"),
}


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def failures(hosts):
    with visit(hosts, Options(timeout=4)) as session:
        return {host.name: host.facts for host in session.probe(send_traffic=False).snapshot.hosts}


@pytest.mark.parametrize(("transport", "command"), [("local", " -V`"), ("slurm", "`srun --overlap")])
def test_a_host_that_is_not_reached_over_ssh_is_never_told_of_it(transport, command, tmp_path, monkeypatch):
    program(tmp_path / "srun", 'while [ "$1" != /bin/sh ]; do shift; done; exec "$@"')
    program(tmp_path / "scontrol", "true")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    hosts = [
        Host(name, name, python=program(tmp_path / name, text), **{transport: True})
        for name, (text, _) in FAULTS.items()
    ]
    for name, failure in failures(hosts).items():
        assert any(words in failure.cause for words in FAULTS[name][1].split("|")), failure
        assert "ssh" not in (failure.cause + failure.fix).replace(str(tmp_path), "").lower()
        assert command in failure.fix or name == "stops-answering"


def test_a_missing_srun_is_no_reason_to_speak_of_ssh(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    failure = failures([Host("a", "a", slurm=True)])["a"]
    assert failure.cause == "srun is not on the PATH" and "ssh" not in failure.fix.lower()
