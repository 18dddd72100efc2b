"""Whatever a `setup:` line or a login starts for an inspection ends with it."""

import json
import signal

import pytest

from tests.lab import Lab, load
from tests.lab.accounts import put
from tests.support.command import INSPECT, eventually, in_lab, leftovers, only

pytestmark = pytest.mark.lab

# In the shell's own group, deaf to signals, in another group, in another session, and with no environment.
BACKGROUND = (
    "sleep 771 & (trap '' HUP TERM; sleep 772) & timeout 999 sleep 773 & (setsid sleep 774 &); env -i sleep 775 &"
)
STUCK = f"{BACKGROUND} echo waiting for the licence; sleep 777"


@pytest.fixture(scope="module")
def shared_lab():
    with Lab(load("pair")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    for name in (".bashrc", ".bash_profile"):
        (shared_lab.home("host-1") / name).unlink(missing_ok=True)


def use(lab, transport, **keys):
    """Return the machine on which the host's commands run."""
    if transport == "local":
        lab.hosts_yaml.write_text(json.dumps({"hosts": ["localhost"], **keys}))
        return "controller"
    lab.hosts_yaml.write_text(json.dumps({"hosts": ["host-1"], "ssh": {"client": transport}, **keys}))
    return "host-1"


def sleeping(lab, machine):
    return {line.strip() for line in lab.processes(machine) if line.startswith("sleep 77")}


def start_stuck(lab, transport, timeout=600):
    machine = use(lab, transport, setup=STUCK)
    process = lab.popen([INSPECT, "verify", lab.hosts_yaml, "--json", f"--timeout={timeout}"])
    assert eventually(lambda: len(sleeping(lab, machine)) == 6)
    return process


def nothing_is_left(lab):
    eventually(lambda: not leftovers(lab) and not lab.processes("controller"), 5)
    assert (leftovers(lab), lab.processes("controller")) == ({}, [])


every_transport = pytest.mark.parametrize("transport", ["paramiko", "openssh", "local"])


@every_transport
def test_a_line_that_does_not_finish_is_the_cause_and_is_ended(lab, transport):
    process = start_stuck(lab, transport, timeout=8)
    finding = only(json.loads(process.communicate(timeout=30)[0]), "host-unreachable")
    assert process.returncode == 3 and "`setup:` line did not finish" in finding["message"]
    assert "Python" not in finding["message"] and "waiting for the licence" in finding["evidence"][0]
    nothing_is_left(lab)


@every_transport
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_ends_with_the_controller(lab, transport, number):
    process = start_stuck(lab, transport)
    process.send_signal(number)
    process.communicate(timeout=20)
    nothing_is_left(lab)


@every_transport
def test_background_children_end_after_a_run_that_went_well(lab, transport):
    use(lab, transport, setup=BACKGROUND)
    _, report = in_lab(lab, "verify")
    assert "host-unreachable" not in json.dumps(report)
    nothing_is_left(lab)


@pytest.mark.parametrize(("ending", "cause"), [("false", "line failed"), ("exit 0", "it ended the shell")])
def test_background_children_do_not_delay_the_news_of_a_failure(lab, ending, cause):
    use(lab, "paramiko", setup=f"{BACKGROUND} {ending}")
    _, report = in_lab(lab, "verify", "--timeout=600", timeout=30)
    assert cause in only(report, "host-unreachable")["message"]
    nothing_is_left(lab)


def test_a_line_may_take_its_time_and_wait_for_its_own_children(lab):
    use(lab, "paramiko", setup="set -eu; sleep 2.5 & wait")
    assert in_lab(lab, "verify")[0] == 0


def test_it_ends_at_the_deadline_on_a_host_that_is_cut_off(lab):
    process = start_stuck(lab, "paramiko", timeout=8)
    lab.cut("host-1")
    try:
        process.communicate(timeout=30)
        assert eventually(lambda: not sleeping(lab, "host-1"), 10)
    finally:
        lab.mend("host-1")
    assert eventually(lambda: not leftovers(lab))


def test_a_profile_that_blocks_is_told_from_the_line_itself(lab):
    put(lab.home("host-1") / ".bash_profile", "sleep 777\n")
    use(lab, "openssh", setup="true")
    _, report = in_lab(lab, "verify", "--timeout=8")
    assert "bash -lc true" in only(report, "host-unreachable")["fix"]
    nothing_is_left(lab)


@pytest.mark.parametrize(
    ("bashrc", "transport", "keys", "status"),
    [
        ("sleep 777 &", "openssh", {}, 0),
        ("timeout 999 sleep 777 &", "paramiko", {"python": "absent"}, 3),
        ("sleep 777 & sleep 778", "paramiko", {}, 3),
    ],
)
def test_what_a_start_up_file_starts_ends_too(lab, bashrc, transport, keys, status):
    put(lab.home("host-1") / ".bashrc", bashrc + "\n")
    use(lab, transport, **keys)
    assert in_lab(lab, "verify", "--timeout=10")[0] == status
    nothing_is_left(lab)


def test_the_users_other_processes_and_another_inspection_are_left_alone(lab):
    bystander = lab.popen(["sleep", "779"], host="host-1")
    assert eventually(lambda: sleeping(lab, "host-1"))
    use(lab, "paramiko", setup="sleep 777")
    other = lab.popen([INSPECT, "verify", lab.hosts_yaml, "--timeout=600"])
    try:
        assert eventually(lambda: len(sleeping(lab, "host-1")) == 2)
        use(lab, "paramiko", setup=BACKGROUND)
        assert in_lab(lab, "verify")[0] == 0
        assert sleeping(lab, "host-1") == {"sleep 777", "sleep 779"}
    finally:
        for process in (other, bystander):
            process.terminate()
            process.communicate(timeout=20)
    nothing_is_left(lab)
