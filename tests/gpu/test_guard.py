"""The guard on a GPU that is really in use."""

import subprocess

import pytest

from tests.gpu.machine import job_python
from tests.support.command import eventually, found, only

pytestmark = pytest.mark.gpu
# It holds a CUDA context until its input ends, under a name of its own.
HOLD_THE_GPU = """
import ctypes, sys
ctypes.CDLL(None).prctl(15, b"holds-the-gpu")
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
print(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), flush=True)
sys.stdin.read()
"""


def test_a_job_is_named_and_left_alone_unless_forced(cluster, gpu):
    cluster.describe(2)
    with subprocess.Popen(
        [job_python(), "-c", HOLD_THE_GPU], env=gpu.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b"0\n" and eventually(lambda: not gpu.is_idle())
        sees_our_pids = job.pid in gpu.compute_pids()  # in a container, the driver may give the host's
        status, report = cluster.run("cluster", "--runner", "ctypes")
        forced_status, forced = cluster.run("cluster", "--runner", "ctypes", "--force")
        assert job.poll() is None
    finding = only(report, "gpu-busy")
    assert (status, report["live_run"], finding["hosts"]) == (3, "not-done", ["host-0", "host-1"])
    assert (f"holds-the-gpu (pid {job.pid})" if sees_our_pids else "pid ") in finding["evidence"][0]
    assert (forced_status, forced["live_run"]) == (0, "done") and "gpu-busy" not in found(forced, "warning")
