import contextlib
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from inspector.collect.remote.connect import Connector
from inspector.collect.transports.ssh import failures
from inspector.inputs.inventory import Host
from tests.collect.transports.ssh.rig import free_port, running

pytestmark = pytest.mark.lab


@pytest.fixture
def listener(rig):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        rig.port = listener.getsockname()[1]
        yield listener


def test_refused(rig):
    rig.port = free_port()
    assert rig.failure().cause == "the connection was refused"


def test_a_name_that_does_not_resolve(rig):
    # An IPv6 literal under `inet` fails in the resolver with no query.
    rig.configure("HostName ::1", "AddressFamily inet")
    assert rig.failure().cause == "the name is unknown"


def test_a_server_that_stays_silent(rig, listener):
    start = time.monotonic()
    assert rig.failure(rig.connector(timeout=1.9)).cause == "the server accepted the connection but did not answer"
    assert time.monotonic() - start < 4


def test_packets_that_get_no_answer(rig, listener):
    # Linux drops new connections while the backlog is full.
    with socket.create_connection(listener.getsockname()):
        assert rig.failure(rig.connector(timeout=1.9)).cause == "the connection timed out"


def test_a_server_of_another_protocol(rig, listener):
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as peer:
                    peer.recv(100)
                    peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    threading.Thread(target=serve, daemon=True).start()
    assert "the port is sshd's" in rig.failure(rig.connector(timeout=1.5)).fix


@pytest.mark.parametrize("client", ["paramiko"])
def test_paramiko_prints_nothing(rig, listener):
    # In a process of its own, because pytest collects all logging.
    program = f"""
from inspector.inputs.inventory import *
from inspector.collect.remote.connect import *
try:
    Connector(1, False, None).open({rig.host()!r}, "true")
except Unreachable:
    print("unreachable", end="")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        listener.accept()[0].close()
        assert child.communicate(timeout=10)[0] == b"unreachable"


def test_connections_past_max_startups_are_retried(rig):
    rig.serve("MaxStartups 2")
    assert rig.run_many(6, rig.connector()) == ["ok\n"] * 6
    assert "past MaxStartups" in rig.log(rig.port)


def test_a_server_that_runs_no_command(rig):
    rig.serve("MaxSessions 0")
    assert rig.failure().cause == "the server refused to run a command"


def test_an_agent_that_hangs(rig):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(rig.folder / "stuck"))
        agent.listen()
        rig.configure(f"IdentityAgent {rig.folder}/stuck")
        assert rig.failure(rig.connector(timeout=1.9)).cause == "the login did not finish in time"


def test_a_bad_configuration(rig):
    rig.configure("Prot 22")
    error = rig.failure()
    assert error.cause == "the SSH configuration cannot be used" and "line 1" in error.detail
    assert "ssh.key" in rig.failure(key=str(rig.folder / "missing")).detail


def test_close_ends_an_open_in_progress(rig, listener):
    connector = rig.connector()
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(rig.failure, connector)
        with listener.accept()[0]:
            connector.close()
            assert "stopped" in opening.result(3).cause


def test_no_route_is_recognised():
    errors = "ssh: connect to host a port 22: No route to host\r\n"
    assert failures.from_ssh(errors, "a").cause == "there is no route to the host"


def test_a_local_command_that_ignores_everything_is_killed_with_its_children():
    connector = Connector(5, False, None)
    stream = connector.open(Host("localhost", "localhost", local=True), "trap '' TERM; sleep 60 & echo $!; wait")
    child = int(stream.receive(5))
    connector.close()
    assert not running(child)
