"""The agent's shell lines under each shell that is /bin/sh somewhere, and outside a session of their own."""

import shlex
import subprocess
import sys

import pytest

from inspector.agent import wire
from inspector.collect.remote import bundle, scripts
from inspector.inputs.inventory import Host
from tests.collect.transports.ssh.rig import eventually, running

pytestmark = [pytest.mark.lab, pytest.mark.parametrize("shell", ["dash", "bash --posix"])]
READ_LINE = shlex.quote('IFS= read -r line && eval "$line"')


def start(command, setup, home):
    pipe = subprocess.PIPE
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    process = subprocess.Popen(
        ["sh", "-c", command], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=environment, start_new_session=True
    )
    host = Host("a", "a", python=sys.executable, setup=setup)
    process.stdin.write(scripts.host_script(host, 60).encode())
    return process


def pid_in(path):
    assert eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


def test_the_agent_starts_after_setup_and_its_children_end_quietly(shell, tmp_path):
    process = start(f"exec {shell} -c {READ_LINE}", "sleep 60 & echo $! >~/child", tmp_path)
    messages = wire.decode(process.stdout)
    assert [next(messages)["setup"] for _ in range(3)] == ["login", "started", "done"]
    process.stdin.write(wire.PROCEED + bundle.payload())
    assert "hello" in next(messages) and running(pid_in(tmp_path / "child"))
    assert process.communicate(timeout=20) == (b"", b"") and process.returncode == 0
    assert eventually(lambda: not running(pid_in(tmp_path / "child")))


def test_a_group_that_the_shell_only_belongs_to_is_left_alone(shell, tmp_path):
    """Not every SSH server gives a command a session of its own."""
    server = f"sleep 60 >/dev/null 2>&1 & {shell} -c {READ_LINE}; kill $! && echo the sibling lived"
    process = start(server, "sleep 60 & echo $! >~/child; sleep 60", tmp_path)
    child = pid_in(tmp_path / "child")
    assert process.communicate(timeout=20)[0].endswith(b"the sibling lived\n")
    assert eventually(lambda: not running(child))
