import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.collect.transports.ssh.rig import SSHD, Rig


@pytest.fixture(scope="session")
def sshd_can_run():
    if not os.path.exists(SSHD) or not shutil.which("ssh"):
        pytest.skip("needs the OpenSSH server and client")
    if os.getuid() == 0 and subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode:
        pytest.skip("as root, needs mount namespaces")


@pytest.fixture(params=["paramiko", "openssh"])
def client(request):
    return request.param


@pytest.fixture
def rig(sshd_can_run, client):
    # pytest's own folders are too long for the path of a socket.
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), client)
        yield rig
        rig.close()
