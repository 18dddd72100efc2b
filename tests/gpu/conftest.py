import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.collect.transports.ssh.rig import Rig
from tests.gpu.machine import Cluster, gpu_is_idle
from tests.support.command import eventually

MOST_HOSTS = 3


@pytest.fixture(scope="module")
def gpu():
    """Holds the GPU for one file of tests. Another worker's ranks would make it look busy."""
    if not shutil.which("nvidia-smi"):
        pytest.fail("the gpu tier needs an NVIDIA GPU and nvidia-smi")
    with open(Path(tempfile.gettempdir(), f"nccl-fabric-inspector-gpu-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def idle_gpu(gpu):
    assert eventually(gpu_is_idle), "another job is using the GPU"


@pytest.fixture(scope="module")
def servers(gpu):
    # Container images put the driver's libraries on LD_LIBRARY_PATH, which sshd does not pass on.
    inherited = [f'"{name}={os.environ[name]}"' for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ]
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), "paramiko")
        ports = [rig.serve(f"SetEnv HOME={folder} {' '.join(inherited)}") for _ in range(MOST_HOSTS)]
        rig.configure()
        yield rig, ports
        rig.close()


@pytest.fixture
def cluster(servers, idle_gpu, tmp_path):
    return Cluster(*servers, tmp_path)
