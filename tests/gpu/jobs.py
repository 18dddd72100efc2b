"""Starts torch_job.py under the real torchrun."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.collect.transports.ssh.rig import free_port
from tests.gpu.machine import FIRST_GPU_ONLY, OVER_SOCKETS, job_python
from tests.support.command import eventually

RANKS = 3


def start(fault, folder, env=None):
    """Return torchrun's process. It leaves job.log, NCCL's logs in nccl/ and the flight recorder's in dumps/."""
    for part in ("nccl", "dumps", "marks"):
        (folder / part).mkdir(parents=True)
    recording = {
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV,NET,COLL",
        "NCCL_DEBUG_FILE": f"{folder}/nccl/%h.%p.log",
        "NCCL_RAS_ENABLE": "0",  # several jobs run at once
        "TORCH_FR_BUFFER_SIZE": "2000",
        "TORCH_NCCL_DUMP_ON_TIMEOUT": "1",
        "TORCH_FR_DUMP_TEMP_FILE": f"{folder}/dumps/trace_",
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "2000",  # or a rank that has timed out lingers for a minute
    }
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [job_python(), *torchrun, *rendezvous, Path(__file__).with_name("torch_job.py"), fault, folder / "marks"]
    environment = os.environ | FIRST_GPU_ONLY | OVER_SOCKETS | recording | (env or {})
    with open(folder / "job.log", "w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)


def stop(torchrun):
    torchrun.terminate()  # it passes the signal on to its ranks, and kills those that stay
    torchrun.wait(60)


@contextmanager
def running(fault, folder, env=None):
    """A job whose ranks have all connected."""
    torchrun = start(fault, folder, env)
    try:
        connected = eventually(lambda: len(list((folder / "marks").iterdir())) == RANKS, 60)
        assert connected, (folder / "job.log").read_text()
        yield
    finally:
        stop(torchrun)
