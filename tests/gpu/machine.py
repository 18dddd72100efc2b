"""The machine's real GPU, and hosts that share it.

Each host is an sshd on loopback with an NCCL_HOSTID of its own. NCCL then takes the ranks for separate machines, and
joins them over sockets.
"""

import json
import os
import shutil
import subprocess

import yaml

from tests.support.command import inspect

OVER_SOCKETS = {"NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
FIRST_GPU_ONLY = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
ASK_TORCH = """
import json, torch
gpu = torch.cuda.get_device_properties(0)
print(json.dumps({
    "version": torch.__version__,
    "cuda": torch.version.cuda,
    "nccl": ".".join(map(str, torch.cuda.nccl.version()[:3])),
    "name": gpu.name,
    "capability": 10 * gpu.major + gpu.minor,
    "integrated": bool(gpu.is_integrated),
}))
"""


def job_python():
    """Return the interpreter that has a CUDA torch. The tests' own need not."""
    return shutil.which(os.environ.get("GPU_PYTHON", "python3"))


def nvidia_smi(*arguments):
    """Return the lines that nvidia-smi prints about the first GPU."""
    return subprocess.check_output(["nvidia-smi", *arguments, "-i", "0"], text=True).splitlines()


def query_gpu(*fields):
    (row,) = nvidia_smi(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    return dict(zip(fields, row.split(", "), strict=True))


def active_nvlinks():
    """nvidia-smi may fail on a GPU that has none."""
    status = subprocess.run(["nvidia-smi", "nvlink", "--status", "-i", "0"], capture_output=True, text=True)
    return sum("GB/s" in line for line in status.stdout.splitlines())


class Gpu:
    """The first GPU, as nvidia-smi and torch see it. What computes on it at the start, such as a desktop, may stay."""

    def __init__(self):
        self.environment = os.environ | FIRST_GPU_ONLY
        self.pids_when_idle = self.compute_pids()
        advice = "name an interpreter that has a CUDA torch in GPU_PYTHON"
        assert job_python(), advice
        asked = subprocess.run([job_python(), "-c", ASK_TORCH], env=self.environment, capture_output=True, text=True)
        assert asked.returncode == 0, f"{advice}:\n{asked.stderr}"
        self.torch = json.loads(asked.stdout.splitlines()[-1])

    def compute_pids(self):
        return [int(line) for line in nvidia_smi("--query-compute-apps=pid", "--format=csv,noheader") if line.isdigit()]

    def is_idle(self):
        # They are counted, because processes of other PID namespaces can share a pid.
        return len(self.compute_pids()) <= len(self.pids_when_idle)


class Cluster:
    """Writes a hosts.yaml for some of the sshd servers, and runs the installed command on it."""

    def __init__(self, rig, ports, folder):
        self.rig, self.ports, self.folder = rig, ports, folder
        self.hosts_yaml = folder / "hosts.yaml"
        self.saved_run = folder / "run.json"

    def describe(self, count, env=OVER_SOCKETS, host_env=None):
        """`env` is for every host, and `host_env` adds to it by host name."""
        hosts = []
        for number, port in enumerate(self.ports[:count]):
            name = f"host-{number}"
            own = {"NCCL_HOSTID": name} | (host_env or {}).get(name, {})
            hosts.append({"name": name, "address": f"127.0.0.1:{port}", "env": own})
        inventory = {
            "hosts": hosts,
            "ssh": {"config": str(self.rig.config)},
            "python": job_python(),
            "env": FIRST_GPU_ONLY | env,
        }
        self.hosts_yaml.write_text(yaml.safe_dump(inventory))

    def run(self, command, *arguments):
        """Return the exit status and the JSON report, which is also kept in the test's folder."""
        result = inspect(command, self.hosts_yaml, "--json", *arguments)
        assert result.stdout, result.stderr
        number = len(list(self.folder.glob("report-*.json")))
        (self.folder / f"report-{number}.json").write_text(result.stdout)
        return result.returncode, json.loads(result.stdout)

    def run_and_save(self, command, *arguments):
        return self.run(command, *arguments, "--save", self.saved_run)
