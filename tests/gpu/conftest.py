import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.collect.transports.ssh.rig import SSHD, Rig
from tests.gpu.machine import Cluster, Gpu
from tests.support.command import eventually, found, only

MOST_HOSTS = 3


@pytest.fixture(scope="session")
def gpu():
    """Holds the GPU for all of a worker's tests. Another worker's ranks would make it look busy."""
    with open(Path(tempfile.gettempdir(), f"nccl-fabric-inspector-gpu-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Gpu()


@pytest.fixture(scope="session")
def servers(gpu, tmp_path_factory):
    assert os.path.exists(SSHD), "the gpu tier needs OpenSSH's server"
    # Root in an unprivileged container can make no mount namespace, and sshd then uses the real /run/sshd.
    private = os.getuid() != 0 or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
    if not private:
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
    # Container images put the driver's libraries on LD_LIBRARY_PATH, which sshd does not pass on. The home is the
    # rig's, so a torch that was installed with --user must be found without it.
    environment = {"PYTHONUSERBASE": str(Path.home() / ".local"), **os.environ}
    names = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONUSERBASE")
    inherited = [f'"{name}={environment[name]}"' for name in names if name in environment]
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), "paramiko")
        try:
            setting = f"SetEnv HOME={folder} {' '.join(inherited)}"
            ports = [rig.serve(setting, private=private) for _ in range(MOST_HOSTS)]
            rig.configure()
            if gpu.pids_when_idle:
                refuse_to_disturb_a_job(Cluster(rig, ports, tmp_path_factory.mktemp("guard")))
            yield rig, ports
        finally:
            rig.close()


def refuse_to_disturb_a_job(cluster):
    """Stop the tier unless what computes on the GPU is a desktop: some of the tests use --force."""
    cluster.describe(1)
    _, report = cluster.run("cluster", "--runner", "ctypes")
    if "gpu-busy" in found(report, "warning"):
        pytest.fail(f"the gpu tier needs an idle GPU: {only(report, 'gpu-busy')['evidence']}")


@pytest.fixture
def cluster(servers, gpu, tmp_path):
    assert eventually(gpu.is_idle), "another job is using the GPU"
    return Cluster(*servers, tmp_path)
