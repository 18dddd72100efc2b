"""Every command inside real containers on the lab's hosts."""

import json
import signal

import pytest
import yaml

from tests.lab import Lab, library, load
from tests.lab.accounts import put
from tests.lab.containers import Podman
from tests.support.command import eventually, found, in_lab, only

pytestmark = pytest.mark.lab

HOSTS = ["host-0", "host-1"]
FLAGS = "--network host --device /dev/infiniband --shm-size 2g"


@pytest.fixture(scope="module")
def podman():
    """The hosts have an old NCCL, and the image a new one."""
    with Lab(load("pair", {"nccl": "2.28.9"})) as lab:
        podman = Podman(lab)
        for host in HOSTS:
            podman.image(host, "job", {"LD_LIBRARY_PATH": path(podman, "2.30.7")})
        yield podman


@pytest.fixture(autouse=True)
def nothing_is_left(podman):
    yield
    assert eventually(lambda: not any(containers(podman, host) for host in HOSTS))


def path(podman, version):
    doubles = podman.lab.environment("host-0")["LD_LIBRARY_PATH"].split(":")[0]
    return f"{doubles}:{library(version).parent}"


def containers(podman, host):
    return podman(host, "ps", "--all", "--format", "{{.Names}}").split()


def use(podman, container, **keys):
    podman.lab.hosts_yaml.write_text(yaml.safe_dump({"hosts": HOSTS, "container": container, **keys}))
    return podman.lab


def notes(report):
    return " ".join(
        finding["message"] + " ".join(finding["evidence"])
        for finding in report["findings"]
        if finding["severity"] == "info"
    )


def test_the_images_library_is_the_one_that_runs_and_the_assumed_flags_are_stated(podman):
    status, report = in_lab(use(podman, {"image": "job"}), "cluster")
    assert (status, report["nccl_versions"], report["networks"], report["live_run"]) == (0, ["2.30.7"], ["IB"], "done")
    assert all(words in notes(report) for words in ("--network host", "--device /dev/infiniband", "assumes"))


def test_the_users_own_line_gives_the_flags_and_settings_and_keeps_its_token(podman):
    missing = podman.lab.directory / "models"
    line = (
        f"podman run -dit --name job -p 8000:8000 {FLAGS} -v {missing}:/models \\\n -e HF_TOKEN=hunter2 "
        "-e NCCL_IB_HCA==rocep1s0f1 --entrypoint false job vllm serve --api-key hunter2"
    )
    saved = podman.lab.directory / "run.json"
    status, report = in_lab(use(podman, {"run": line}), "cluster", "--save", saved)
    assert (status, report["ranks"][0]["devices"], missing.exists()) == (0, ["rocep1s0f1"], False)
    assert str(missing) in only(report, "container-flags")["evidence"][0]
    assert "hunter2" not in saved.read_text() and "assumes" not in json.dumps(report)


@pytest.mark.parametrize(
    ("dropped", "code", "flag"),
    [
        ("--device /dev/infiniband", "no-rdma-device", "--device /dev/infiniband"),
        ("--network host", "bootstrap-interface", "--network host"),
    ],
)
def test_a_flag_that_the_line_lacks_is_the_one_cause(podman, dropped, code, flag):
    status, report = in_lab(use(podman, {"run": f"podman run {FLAGS.replace(dropped, '')} job"}), "cluster")
    assert (status, found(report)) == (1, {code: HOSTS}) and f"\n  {flag}" in only(report, code)["fix"]


def test_a_compose_file_with_a_small_shm_and_a_low_lock_limit(podman):
    service = {
        "image": "limited",
        "network_mode": "host",
        "devices": ["/dev/infiniband"],
        "ulimits": {"memlock": 65536},
    }
    podman.image("host-0", "limited", {"DOUBLE_MEMLOCK_KIB": None})
    (podman.lab.directory / "compose.yaml").write_text(yaml.safe_dump({"services": {"job": service}}))
    _, report = in_lab(
        use(podman, {"compose": "compose.yaml"}, hosts=["host-0", {"name": "host-1", "container": "none"}]),
        "cluster",
        "--no-run",
    )
    assert found(report, "warning") == {"small-shm": ["host-0"], "memory-registration": ["host-0"]}
    assert only(report, "memory-registration")["evidence"] == ["host-0: ulimit -l is 64 KiB"]


def test_what_an_image_brings_along_or_lacks(podman):
    podman.image("host-0", "odd", files={"/etc/nccl.conf": "NCCL_IB_TC=106\n"})
    podman.image("host-1", "odd", {"LD_LIBRARY_PATH": library("2.28.9").parent})
    _, report = in_lab(use(podman, {"image": "odd"}), "cluster", "--no-run")
    assert found(report, "warning")["image-mismatch"] == HOSTS
    assert (only(report, "baked-conf")["hosts"], only(report, "baked-conf")["evidence"]) == (
        ["host-0"],
        ["NCCL_IB_TC=106"],
    )
    finding = only(report, "no-verbs-library")
    assert finding["hosts"] == ["host-1"] and "RUN apt-get" in finding["fix"]


def test_a_running_container_is_judged_by_what_its_entry_script_exported(podman):
    job = "import ctypes, time; ctypes.CDLL('libnccl.so.2'); print(flush=True); time.sleep(600)"
    entry = f'export NCCL_IB_HCA==rocep1s0f1 LD_LIBRARY_PATH={path(podman, "2.32.7")}; python3 -c "{job}"; true'
    # A preload maps libnccl into the entry shell too, which lacks what it exports.
    preload = f"--env=LD_PRELOAD={podman.lab.environment('host-0')['LD_PRELOAD']}:{library('2.32.7')}"
    started = [
        podman.lab.popen(
            ["podman", "run", "--name", "up", *FLAGS.split(), preload, "job", "sh", "-c", entry], host=host
        )
        for host in HOSTS
    ]
    try:
        assert all(process.stdout.readline() for process in started)
        status, report = in_lab(use(podman, {"name": "up"}), "cluster")
        assert (status, report["nccl_versions"], report["ranks"][0]["devices"]) == (0, ["2.32.7"], ["rocep1s0f1"])
        status, report = in_lab(use(podman, {"image": "job"}), "verify", "--running")
        assert (status, [process["settings"]["NCCL_IB_HCA"] for process in report["processes"]]) == (
            0,
            ["=rocep1s0f1"] * 2,
        )
        assert not any("inspector.agent" in line for host in HOSTS for line in podman.lab.processes(host))
    finally:
        for host in HOSTS:
            podman(host, "rm", "--force", "--time=0", "up")


def test_a_job_outside_the_container_keeps_the_gpu_busy():
    with Lab(load("pair", {"gpu_busy": True})) as lab:
        podman = Podman(lab)
        for host in HOSTS:
            podman.image(host, "job", {"DOUBLE_GPU_BUSY": "0"})
        status, report = in_lab(use(podman, {"image": "job"}), "cluster")
    assert (status, found(report, "warning")["gpu-busy"]) == (3, HOSTS)


def test_a_container_without_its_hosts_gpus(podman):
    for host in HOSTS:
        podman.image(host, "blind", {"DOUBLE_GPU_PRESENT": "0"})
    status, report = in_lab(use(podman, {"run": f"podman run {FLAGS} blind"}), "cluster")
    assert status == 1 and "nvidia.com/gpu=all" in only(report, "container-flags")["fix"]


@pytest.mark.parametrize(
    ("container", "keys", "cause"),
    [
        ({"image": "localhost/absent"}, {}, "podman has no image localhost/absent"),
        ({"name": "absent"}, {}, "the container absent does not exist"),
        ({"image": "job", "runtime": "absent"}, {}, "it has no absent"),
        ({"image": "job", "args": "--no-such-flag=1"}, {}, "did not start"),
        ({"image": "job"}, {"python": "/opt/venv/bin/python"}, "its container has no /opt/venv/bin/python"),
        ({"image": "job"}, {"setup": "false"}, "`setup:` line failed"),
    ],
)
def test_a_container_that_cannot_be_entered_is_one_finding(podman, container, keys, cause):
    status, report = in_lab(use(podman, {"runtime": "podman"} | container, **keys), "verify")
    assert status == 3 and cause in only(report, "host-unreachable")["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_throwaway_container_goes_when_the_controller_does(podman, number):
    lab = use(podman, {"image": "job"}, env={"DOUBLE_STALL": "all_reduce"})
    process = lab.popen(["inspect", "cluster", lab.hosts_yaml])
    assert any("all_reduce" in line for line in process.stderr)
    assert all(containers(podman, host) for host in HOSTS)
    process.send_signal(number)
    process.wait()


@pytest.mark.parametrize("victim", ["agent", pytest.param("container", marks=pytest.mark.slow)])
def test_no_container_outlives_a_death_on_its_host(podman, victim):
    lab = use(podman, {"image": "job"}, env={"DOUBLE_STALL": "all_reduce"})
    process = lab.popen(["inspect", "cluster", lab.hosts_yaml, "--json", "--timeout", "600"])
    assert any("all_reduce" in line for line in process.stderr)
    if victim == "agent":
        lab.kill("host-1", "KILL", "agent.main", only_first=True)
    else:
        podman("host-1", "kill", *containers(podman, "host-1"))
    report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, found(report), only(report, "host-unreachable")["hosts"]) == (3, {}, ["host-1"])


def test_sudo_is_asked_without_a_prompt(podman):
    """The lab has no second user, so this sudo lets one host through and refuses the other."""
    refuse = "echo 'sudo: a password is required' >&2; exit 1"
    for host, action in zip(HOSTS, ['[ "$1" = -n ] && shift && exec "$@"', refuse], strict=True):
        put(podman.lab.home(host) / "bin/sudo", f"#!/bin/sh\n{action}\n")
        put(podman.lab.home(host) / ".bashrc", "PATH=~/bin:$PATH\n")
    status, report = in_lab(use(podman, {"image": "job", "runtime": "podman", "sudo": True}), "verify")
    finding = only(report, "host-unreachable")
    assert (status, report["ranks"][0]["nccl_version"], finding["hosts"]) == (3, "2.30.7", ["host-1"])
    assert "`sudo -n podman` is refused" in finding["message"]


@pytest.mark.slow
def test_dockers_own_client_takes_every_command(podman):
    """It needs `docker`. Podman serves the engine's API, since no Docker engine can run in the lab."""
    services = [
        podman.lab.popen(["podman", "system", "service", "-t0", "unix:///run/user/1000/api"], host=host)
        for host in HOSTS
    ]
    try:
        for host in HOSTS:
            put(podman.lab.home(host) / ".bashrc", "export DOCKER_HOST=unix:///run/user/1000/api\n")
            assert eventually(podman.lab.path(host, "/run/user/1000/api").exists)
        # The client takes --device only from a server that names its operating system, which podman 4.3 does not.
        flags = FLAGS.replace("--device /dev/infiniband", "-v /dev/infiniband:/dev/infiniband")
        line = f"docker run {flags} --gpus all --ipc private --cap-add IPC_LOCK --privileged=false job"
        status, report = in_lab(use(podman, {"run": line}), "cluster")
        assert (status, report["nccl_versions"], report["live_run"]) == (0, ["2.30.7"], "done"), str(report["findings"])
        for host in HOSTS:
            podman(host, "run", "--detach", "--name=up", *FLAGS.split(), "job", "sleep", "600")
        status, report = in_lab(use(podman, {"name": "up", "runtime": "docker"}), "cluster")
        assert (status, report["nccl_versions"], report["live_run"]) == (0, ["2.30.7"], "done"), str(report["findings"])
        _, report = in_lab(use(podman, {"image": "absent", "runtime": "docker"}), "verify")
        assert "docker pull absent" in only(report, "host-unreachable")["fix"]
    finally:
        for host, service in zip(HOSTS, services, strict=True):
            service.terminate()
            podman(host, "rm", "--force", "--ignore", "--time=0", "up")


def test_podman_reads_the_dotenv_block_back(podman):
    lab = use(podman, "none", env={"NCCL_IB_HCA": "absent", "NCCL_SOCKET_IFNAME": "absent"})
    block = json.loads(lab.inspect("env", lab.hosts_yaml, "--json", "--engine", "torchrun").stdout)["common"]
    (lab.directory / "block.env").write_text(
        lab.inspect("env", lab.hosts_yaml, "--format", "dotenv", "--engine", "torchrun").stdout
    )
    lines = podman("host-0", "run", "--rm", "--env-file", lab.directory / "block.env", "job", "env").splitlines()
    assert block and {f"{name}={value}" for name, value in block.items()} <= set(lines)


@pytest.mark.parametrize("flag", ["-v $BUILD/libnccl.so.2:/usr/lib/libnccl.so.2", "-e NCCL_IB_HCA=$NCCL_IB_HCA"])
def test_what_only_the_users_shell_knows_leaves_the_verdict_unknown(podman, flag):
    status, report = in_lab(use(podman, {"run": f"podman run {flag} job"}), "verify")
    assert status == 3 and "shell" in report["unknown"][0]["reason"]


def test_an_export_in_the_command_decides_the_library(podman):
    command = f"export LD_LIBRARY_PATH={library('2.32.7').parent}:$LD_LIBRARY_PATH; serve"
    _, report = in_lab(use(podman, {"run": f"podman run job sh -c '{command}'"}), "verify", "--require", "2.31")
    assert (
        report["nccl_versions"] == ["2.32.7"]
        and "\n  ENV LD_LIBRARY_PATH=/opt/" in only(report, "nccl-version-required")["fix"]
    )
