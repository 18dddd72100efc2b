"""A planted secret must reach no report, no saved run and no command line."""

import json
import os
import select
import threading
from contextlib import contextmanager

import pytest

from tests.lab import Lab, load
from tests.lab.accounts import put
from tests.lab.containers import Podman
from tests.support.command import INSPECT, eventually

pytestmark = pytest.mark.lab
SECRET = "hunter2hunter2"
MACHINES = ("controller", "host-0", "host-1")
FLAGS = "--network host --device /dev/infiniband --shm-size 2g"
CHATTY = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) void f() { fprintf(stderr, "logging in with %s\\n", getenv("OWN_TOKEN")); }
"""


@pytest.fixture(scope="module")
def lab():
    with Lab("pair") as lab:
        yield lab


@contextmanager
def watching(lab):
    """Collects what `ps` would show."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            seen.update(line for machine in MACHINES for line in lab.processes(machine))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
    assert any("inspector.agent.main" in line for line in seen)
    assert not [line for line in seen if SECRET in line]


def shown(lab, inventory, command, *arguments):
    """All that the command printed and saved."""
    lab.hosts_yaml.write_text(json.dumps({"hosts": MACHINES[1:], **inventory}))
    (saved := lab.directory / "run.json").unlink(missing_ok=True)
    with watching(lab):
        result = lab.inspect(command, lab.hosts_yaml, "--json", "--save", saved, *arguments)
    text = result.stdout + result.stderr + saved.read_text()
    assert text.count(SECRET) == 0, text.partition(SECRET)[0][-200:]
    return result.returncode, text


def test_settings_from_every_source_and_a_library_that_prints_its_environment(lab):
    planted = {"HF_TOKEN": SECRET, "NCCL_NET_PSK": SECRET, "NCCL_passwd": SECRET, "NCCL_URL": f"s3://me:{SECRET}@store"}
    lines = "".join(f"{name}={value}\n" for name, value in planted.items())
    put(lab.directory / ".env", lines)
    put(lab.home("host-0") / ".nccl.conf", lines)
    put(lab.home("host-0") / "echo.c", CHATTY)
    lab.on("host-0", ["gcc", "-shared", "-fPIC", "echo.c", "-o", "echo.so"]).check_returncode()
    env = planted | {"NCCL_NET_PLUGIN": str(lab.home("host-0") / "echo.so")}
    setup = f"set -x; export OWN_TOKEN={SECRET} NCCL_PROXY=http://me:{SECRET}@proxy"
    job = f"HF_TOKEN={SECRET} torchrun --nnodes 2 --nproc-per-node 1 train.py --api-key {SECRET}"
    status, text = shown(lab, {"env": env, "env_file": ".env", "setup": setup, "job": job}, "cluster")
    assert status == 0 and "logging in with REDACTED" in text


def test_a_setup_line_that_the_shell_echoes(lab):
    setups = [f"export HF_TOKEN={SECRET}; )", f"export HF_TOKEN= {SECRET}x; T_KEY={SECRET}; $T_KEY"]
    hosts = [{"name": host, "setup": setup} for host, setup in zip(MACHINES[1:], setups, strict=True)]
    lab.hosts_yaml.write_text(json.dumps({"hosts": hosts}))
    result = lab.inspect("cluster", lab.hosts_yaml, "--json", "--save", "run.json")
    text = result.stdout + result.stderr + (lab.directory / "run.json").read_text()
    assert SECRET not in text and "HF_TOKEN=REDACTED" in text and "REDACTED: command not found" in text


def test_the_environment_and_arguments_of_a_running_job(lab):
    env = {"HF_TOKEN": SECRET, "NCCL_AUTH_KEY": SECRET, "NCCL_URL": f"https://a/?token={SECRET}", "NCCL_ALGO": "Ring"}
    job = "import ctypes, sys; ctypes.CDLL('libnccl.so.2'); print(flush=True); sys.stdin.read()"
    process = lab.popen(["python3", "-c", job, "--api-key", SECRET], host="host-0", env=env, stdin=-1)
    process.stdout.readline()
    lab.hosts_yaml.write_text(json.dumps({"hosts": ["host-0"]}))
    result = lab.inspect("verify", lab.hosts_yaml, "--running", "--json", "--save", "run.json")
    process.communicate()
    assert json.loads(result.stdout)["processes"][0]["settings"]["NCCL_ALGO"] == "Ring"
    assert SECRET not in result.stdout + result.stderr + (lab.directory / "run.json").read_text()


def test_a_containers_line_arguments_and_compose_file(lab):
    podman = Podman(lab)
    for host in MACHINES[1:]:
        podman.image(host, "job", {"BAKED_TOKEN": SECRET})
        # Polling could miss a short call.
        put(lab.home(host) / "runtime/podman", '#!/bin/sh\necho "$@" >>~/calls; exec podman "$@"\n')
    put(lab.directory / "job.env", f"HF_TOKEN={SECRET}\nOTHER={SECRET}\n")
    service = {"image": "job", "network_mode": "host", "devices": ["/dev/infiniband"], "env_file": "job.env"}
    service |= {"environment": {"WANDB_API_KEY": SECRET, "DSN": SECRET}, "command": f"serve --api-key {SECRET}"}
    put(lab.directory / "compose.yaml", json.dumps({"services": {"job": service}}))
    line = f"HF_TOKEN={SECRET} podman run {FLAGS} -e HF_TOKEN -e DSN={SECRET} -l note={SECRET} job serve --key {SECRET}"
    arguments = f"-e hf_token={SECRET} --env-merge API_TOKEN={SECRET} --mount type=tmpfs,dst=/a,password={SECRET}"
    containers = [{"run": line, "args": arguments}, {"compose": "compose.yaml"}]
    hosts = [
        {"name": host, "container": container | {"runtime": "~/runtime/podman"}}
        for host, container in zip(MACHINES[1:], containers, strict=True)
    ]
    _, text = shown(lab, {"hosts": hosts}, "cluster")
    assert '"live_run": "done"' in text and "--env-merge: it seems to hold a secret" in text
    for host in MACHINES[1:]:
        calls = (lab.home(host) / "calls").read_text()
        assert "run --rm" in calls and SECRET not in calls
        assert eventually(lambda host=host: not podman(host, "ps", "--all", "--quiet"))


@pytest.mark.parametrize("client", ["paramiko", "openssh"])
def test_a_passphrase_typed_at_the_terminal(client):
    with Lab(load("pair")) as lab:
        lab.run(["ssh-keygen", "-p", "-a1", "-N", SECRET, "-f", lab.home() / ".ssh/id_ed25519"]).check_returncode()
        lab.hosts_yaml.write_text(json.dumps({"hosts": MACHINES[1:], "ssh": {"client": client}}))
        keyboard, terminal = os.openpty()
        command = ["setsid", "--ctty", "--wait", INSPECT, "cluster", lab.hosts_yaml, "--no-run", "--save", "run.json"]
        with watching(lab), open(keyboard, "r+b", buffering=0) as user, open(terminal):
            process = lab.popen(command, stdin=terminal)
            assert select.select([user], [], [], 60)[0] and b"passphrase" in user.read(4096)
            user.write(SECRET.encode() + b"\n")
            output = "".join(process.communicate(timeout=60)) + user.read(4096).decode()
        assert process.returncode == 0 and SECRET not in output + (lab.directory / "run.json").read_text()
