"""What a job's own start does before NCCL loads: the image's BASH_ENV, and vLLM's compatibility switch."""

import subprocess

import pytest
import yaml

from inspector.agent import cuda_compat
from inspector.agent.container_runtime import read_only
from inspector.facts import store
from tests.lab import Lab, cache, load
from tests.lab.accounts import put
from tests.lab.containers import Podman
from tests.support.command import eventually, in_lab, only

HOSTS = ["host-0", "host-1"]
FLAGS = "--network host --device /dev/infiniband --shm-size 2g"
OLD_DRIVER = """
int cuInit(void) { return 35; }
int cuGetErrorString(int status, const char **text) { *text = "the driver is too old"; return 0; }
"""
# As in NGC's images, the script makes a link in the container, and the library is found through that.
START_UP = """
echo Checking the driver
read -r nothing
ln -s {compat} /tmp/compat
export LD_LIBRARY_PATH=/tmp/compat:$LD_LIBRARY_PATH
[ ! -e /etc/more ] || . /etc/more
"""


def build_old_driver(folder):
    """Build a libcuda whose cuInit fails. It takes all else from the stand-in, which the lab's preload needs."""
    stand_in = (cache.doubles() / "libcuda.so.1").read_bytes()
    (folder / "librest.so.1").write_bytes(stand_in.replace(b"libcuda.so.1\0", b"librest.so.1\0"))
    link = ["-Wl,--no-as-needed", folder / "librest.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(["gcc", "-shared", *link, "-xc", "-"], input=OLD_DRIVER.encode(), check=True)


@pytest.fixture(scope="module")
def podman():
    """The image `ngc` finds a libcuda that is too old, unless the folder `compat` comes first on its path."""
    with Lab(load("pair")) as lab:
        podman = Podman(lab)
        old, podman.compat = lab.directory / "shared/old", lab.directory / "shared/compat"
        old.mkdir()
        podman.compat.mkdir()
        build_old_driver(old)
        (podman.compat / "libcuda.so.1").symlink_to(cache.doubles() / "libcuda.so.1")
        podman.path = f"{old}:{lab.environment('host-0')['LD_LIBRARY_PATH']}"
        for host in HOSTS:
            files = {"/etc/bash.bashrc": START_UP.format(compat=podman.compat)}
            podman.image(host, "ngc", {"BASH_ENV": "/etc/bash.bashrc", "LD_LIBRARY_PATH": podman.path}, files)
        yield podman
        assert eventually(lambda: not any(podman(host, "ps", "--all", "--quiet") for host in HOSTS))


def inspect(podman, container, *arguments, hosts=HOSTS[:1], **keys):
    podman.lab.hosts_yaml.write_text(yaml.safe_dump({"hosts": hosts, "container": container, **keys}))
    return in_lab(podman.lab, "cluster", *arguments)


def driver_is_too_old(report):
    return any("the driver is too old" in gap["reason"] for gap in report["unknown"])


def with_more(podman, script, flags=""):
    """Return a container in which the image's script goes on with these lines."""
    put(podman.lab.directory / "more", script)
    return {"run": f"podman run {FLAGS} -v {podman.lab.directory}/more:/etc/more {flags} ngc"}


@pytest.mark.lab
def test_the_images_script_makes_an_old_driver_work(podman):
    status, report = inspect(podman, {"image": "ngc"}, hosts=HOSTS)
    assert (status, report["live_run"]) == (0, "done")
    assert any("after its start-up script /etc/bash.bashrc" in finding["message"] for finding in report["findings"])
    status, report = inspect(podman, {"image": "ngc"}, env={"BASH_ENV": ""})
    assert status != 0 and driver_is_too_old(report)


@pytest.mark.lab
@pytest.mark.parametrize("keys", [{}, {"setup": "true"}], ids=str)
def test_it_extends_a_path_that_the_flags_give(podman, keys):
    line = f"podman run {FLAGS} -e LD_LIBRARY_PATH={podman.path} ngc"
    status, report = inspect(podman, {"run": line}, **keys)
    assert (status, report["live_run"]) == (0, "done")


@pytest.mark.lab
@pytest.mark.parametrize(
    ("tail", "is_read"),
    [
        ("--entrypoint python3 ngc job.py", False),
        ("ngc sh -c true", False),
        ("--entrypoint bash ngc -c true", True),
        ("ngc sh -c 'bash job'", True),
        ("--entrypoint= ngc sleep infinity", True),
    ],
)
def test_it_is_run_only_if_the_job_would_run_it(podman, tail, is_read):
    status, report = inspect(podman, {"run": f"podman run {FLAGS} {tail}"}, "--no-run")
    assert (status == 0, driver_is_too_old(report)) == (is_read, not is_read)


@pytest.mark.lab
def test_a_compose_service_that_replaces_the_entry_point(podman):
    service = {"image": "ngc", "network_mode": "host", "entrypoint": ["python3"], "command": "job.py"}
    (podman.lab.directory / "compose.yaml").write_text(yaml.safe_dump({"services": {"job": service}}))
    _, report = inspect(podman, {"compose": "compose.yaml"}, "--no-run")
    assert driver_is_too_old(report) and any("starts no bash" in finding["message"] for finding in report["findings"])


@pytest.mark.lab
def test_the_commands_export_comes_after_it(podman):
    line = f"podman run {FLAGS} ngc bash -c 'export LD_LIBRARY_PATH=/mine:$LD_LIBRARY_PATH; serve'"
    saved = podman.lab.directory / "run.json"
    inspect(podman, {"run": line}, "--no-run", "--save", saved)
    assert store.load(saved).snapshot.hosts[0].known.environment["LD_LIBRARY_PATH"].startswith("/mine:/tmp/compat:")


@pytest.mark.lab
def test_it_changes_nothing_on_the_host_and_leaves_nothing_running(podman):
    data = podman.lab.directory / "data"
    data.mkdir()
    flags = f"-v {data}:/data --mount type=bind,src={data},dst=/bound"
    script = "touch /data/a /bound/b; setsid sleep 777 & export NCCL_ALGO=Ring"
    status, report = inspect(podman, with_more(podman, script, flags))
    assert status == 0 and "Ring" in str(report["settings"])
    assert not list(data.iterdir())
    assert eventually(lambda: "sleep 777" not in podman.lab.processes("host-0"))


@pytest.mark.lab
def test_a_script_of_the_users_is_not_run(podman):
    container = with_more(podman, "exit 1", "-e BASH_ENV=/etc/more")
    status, report = inspect(podman, container, "--no-run")
    assert status == 3 and any(
        "/etc/more, which may be a script of yours" in gap["reason"] for gap in report["unknown"]
    )


@pytest.mark.lab
def test_a_setting_that_it_replaces_leaves_the_verdict_unknown(podman):
    status, report = inspect(podman, with_more(podman, "export NCCL_ALGO=Tree", "-e NCCL_ALGO=Ring"), "--no-run")
    assert status == 3 and "replaces your NCCL_ALGO" in report["unknown"][0]["reason"]


@pytest.mark.lab
@pytest.mark.parametrize(("last", "cause"), [("exit 1", "ended the shell"), ("sleep 600", "did not finish")])
def test_a_script_that_does_not_get_through_is_named(podman, last, cause):
    status, report = inspect(podman, with_more(podman, f"echo no licence, TOKEN=hunter2hunter2; {last}"))
    finding = only(report, "host-unreachable")
    assert status == 3 and f"/etc/bash.bashrc {cause}" in finding["message"]
    assert "no licence, TOKEN=REDACTED" in finding["evidence"][0]


@pytest.mark.lab
@pytest.mark.parametrize(("switch", "works"), [("1", True), ("0", False)])
def test_vllms_switch_in_the_command(podman, switch, works):
    variables = f"VLLM_ENABLE_CUDA_COMPATIBILITY={switch} VLLM_CUDA_COMPATIBILITY_PATH={podman.compat}"
    status, report = inspect(podman, {"run": f"podman run {FLAGS} ngc sh -c '{variables} vllm serve'"}, hosts=HOSTS)
    assert (status == 0, report["live_run"] == "done", driver_is_too_old(report)) == (works, works, not works)


@pytest.mark.lab
def test_vllms_switch_finds_the_folder_of_torchs_cuda(podman):
    packages = podman.lab.directory / "shared/packages"
    put(packages / "torch/__init__.py", "")
    put(packages / "torch/version.py", "__version__ = '2.9.0'\ncuda = '12.9'\n")
    local = podman.lab.directory / "local"
    (local / "cuda-12.9").mkdir(parents=True)
    (local / "cuda-12.9/compat").symlink_to(podman.compat)
    flags = f"-v {local}:/usr/local -e BASH_ENV= -e PYTHONPATH={packages} -e VLLM_ENABLE_CUDA_COMPATIBILITY=true"
    saved = podman.lab.directory / "run.json"
    inspect(podman, {"run": f"podman run {FLAGS} {flags} ngc"}, "--no-run", "--save", saved)
    (host,) = store.load(saved).snapshot.hosts
    assert host.gpus and host.known.environment["LD_LIBRARY_PATH"].startswith("/usr/local/cuda-12.9/compat:")


def test_vllm_prefers_its_variable_to_condas_folder(tmp_path):
    (tmp_path / "cuda-compat").mkdir()
    on = {"VLLM_ENABLE_CUDA_COMPATIBILITY": " True", "CONDA_PREFIX": str(tmp_path)}
    assert cuda_compat.compat_folder(on | {"VLLM_CUDA_COMPATIBILITY_PATH": str(tmp_path)}, 1) == str(tmp_path)
    assert cuda_compat.compat_folder(on | {"VLLM_CUDA_COMPATIBILITY_PATH": "/absent"}, 1) == f"{tmp_path}/cuda-compat"
    assert cuda_compat.compat_folder(on | {"VLLM_ENABLE_CUDA_COMPATIBILITY": "yes"}, 1) is None


@pytest.mark.parametrize(
    ("flag", "given", "used"),
    [
        ("--volume", "/a:/b", "/a:/b:ro"),
        ("--volume", "cache:/b:rw,z", "cache:/b:z,ro"),
        ("--volume", "/a:/b:ro", "/a:/b:ro"),
        ("--volume", "/a:/devel", "/a:/devel:ro"),
        ("--volume", "/dev/shm:/dev/shm", "/dev/shm:/dev/shm"),
        ("--volume", "/scratch", "/scratch"),
        ("--mount", "type=bind,src=/a,dst=/b,readonly=false", "type=bind,src=/a,dst=/b,readonly"),
        ("--mount", "type=tmpfs,dst=/b", "type=tmpfs,dst=/b"),
        ("--volumes-from", "other:rw", "other:ro"),
        ("--device", "/a:/b", "/a:/b"),
    ],
)
def test_mounts_are_made_read_only(flag, given, used):
    assert read_only(flag, given) == used


@pytest.mark.lab
def test_a_block_that_the_script_would_undo_is_not_ready(podman):
    container = with_more(podman, "export NCCL_SOCKET_IFNAME=eth0\n")
    podman.lab.hosts_yaml.write_text(yaml.safe_dump({"hosts": HOSTS, "container": container}))
    result = podman.lab.inspect("env", podman.lab.hosts_yaml)
    assert result.returncode == 3 and "sets NCCL_SOCKET_IFNAME too" in " ".join(result.stderr.split())
