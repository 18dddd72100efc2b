"""Whatever a `setup:` line starts in a container ends with the inspection, and the job there goes on."""

import json
import signal

import pytest

from tests.collect.remote.test_setup import BACKGROUND, STUCK, sleeping
from tests.lab import Lab, load
from tests.lab.containers import Podman
from tests.support.command import INSPECT, eventually, in_lab, only

pytestmark = [pytest.mark.lab, pytest.mark.parametrize("container", [{"name": "up"}, {"image": "job"}], ids=str)]


@pytest.fixture(scope="module")
def podman():
    with Lab(load("pair")) as lab:
        podman = Podman(lab)
        podman.image("host-1", "job")
        lab.popen(["podman", "run", "--name=up", "--network=host", "job", "sleep", "600"], host="host-1")
        assert eventually(lambda: "up" in podman("host-1", "ps", "--format", "{{.Names}}"))
        yield podman


@pytest.fixture
def lab(podman):
    yield podman.lab
    assert eventually(lambda: not sleeping(podman.lab, "host-1"), 10)
    assert eventually(lambda: podman("host-1", "ps", "--all", "--format", "{{.Names}}").split() == ["up"])
    assert "up" in podman("host-1", "ps", "--format", "{{.Names}}")


def use(lab, container, setup):
    lab.hosts_yaml.write_text(json.dumps({"hosts": ["host-1"], "container": container, "setup": setup}))


def test_a_line_that_does_not_finish(lab, container):
    use(lab, container, STUCK)
    finding = only(in_lab(lab, "verify", "--timeout=12")[1], "host-unreachable")
    assert "`setup:` line did not finish" in finding["message"] and "licence" in finding["evidence"][0]


def test_a_killed_controller(lab, container):
    use(lab, container, STUCK)
    process = lab.popen([INSPECT, "verify", lab.hosts_yaml, "--timeout=600"])
    assert eventually(lambda: len(sleeping(lab, "host-1")) == 6)
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=20)


def test_a_slow_line_with_background_children(lab, container):
    use(lab, container, f"{BACKGROUND} sleep 2.5")
    assert in_lab(lab, "verify")[0] == 0
