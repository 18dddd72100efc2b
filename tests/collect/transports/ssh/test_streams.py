"""What a Stream promises, locally and through both clients."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from inspector.inputs.inventory import Host
from tests.collect.transports.ssh.rig import eventually, read_all, running

pytestmark = [pytest.mark.lab, pytest.mark.parametrize("client", ["local", "paramiko", "openssh"])]


@pytest.fixture
def host(rig):
    return Host("localhost", "localhost", local=True) if rig.client == "local" else rig.host()


def test_bytes_pass_unchanged_in_both_directions_at_once(rig, host):
    data = os.urandom(5 << 20)
    stream = rig.connector().open(host, "cat")
    assert stream.receive(0.05) is None
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(stream.send, data, 20)
        echoed = bytearray()
        while len(echoed) < len(data) and (chunk := stream.receive(10)):
            echoed += chunk
        sending.result()
    assert echoed == data


def test_a_flood_of_errors_blocks_nothing_and_its_end_is_kept(rig, host):
    stream = rig.connector().open(host, "head -c 5000000 /dev/zero >&2; echo last >&2; echo out")
    assert read_all(stream) == "out\n"
    assert stream.receive(0) == b""
    assert stream.errors().endswith("last\n") and len(stream.errors()) < 10_000


def test_send_and_close_do_not_wait_for_a_command_that_does_not_read(rig, host):
    stream = rig.connector().open(host, "while echo; do sleep 0.2; done")
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        stream.send(bytes(20 << 20), 0.2)
    stream.close()
    stream.close()
    assert time.monotonic() - start < 5
    with pytest.raises(OSError):
        stream.send(b"late", 1)


def test_close_ends_the_input_and_wakes_the_reader(rig, host):
    connector = rig.connector()
    stream = connector.open(host, f"cat > {rig.folder}/part && mv {rig.folder}/part {rig.folder}/whole")
    stream.send(b"goodbye", 5)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(stream.receive, 30)
        connector.close()
        assert reading.result(5) == b""
    assert eventually((rig.folder / "whole").exists)
    assert (rig.folder / "whole").read_text() == "goodbye"


def test_the_command_ends_when_the_controller_is_killed(rig, host):
    program = f"""
import sys, time
from inspector.inputs.inventory import *
from inspector.collect.remote.connect import Connector
stream = Connector(20, False, None).open({host!r}, "echo $$; exec cat")
print(int(stream.receive(10)), "paramiko" in sys.modules, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as controller:
        try:
            pid, imported = controller.stdout.readline().split()
            assert running(int(pid))
        finally:
            controller.send_signal(signal.SIGKILL)
    assert imported == str(rig.client == "paramiko")
    assert eventually(lambda: not running(int(pid)))
