"""Standard streams that cannot be written, and arguments that are not UTF-8."""

import json
import os
import subprocess

import pytest

from inspector.facts import store
from tests.support.command import INSPECT, in_process, inspect
from tests.support.paths import RELEASED

pytestmark = pytest.mark.lab  # /dev/full is Linux's
READY = RELEASED / "format-1-cluster.json.gz"
NOT_UTF8 = os.fsdecode(b"a\xff")
# One for each way in which something reaches standard output.
PRINTING = [
    f"cluster {READY}",
    f"cluster {READY} --json",
    f"env {READY}",
    "demo --markdown",
    "--help",
    "--version",
    "--show-completion bash",
    "explain",
    "explain no-cable",
    "schema hosts",
]


def redirected(arguments, redirection):
    return subprocess.run(f"{INSPECT} {arguments} {redirection}", shell=True, capture_output=True, text=True)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("arguments", PRINTING)
def test_a_closed_pipe_is_no_verdict(arguments, closed_pipe):
    result = subprocess.run([INSPECT, *arguments.split()], stdout=closed_pipe, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 141 and "error" not in result.stderr.lower().replace("no error", "")


@pytest.mark.parametrize("arguments", PRINTING)
def test_a_full_disk_is_status_2(arguments):
    result = redirected(arguments, ">/dev/full")
    assert result.returncode == 2
    assert result.stderr.endswith("error: cannot write to standard output: No space left on device\n")


def test_a_closed_output_is_status_2_and_the_files_are_still_whole(tmp_path):
    result = redirected(f"cluster {READY} --save {tmp_path}/run.json", ">&-")
    assert (result.returncode, result.stderr) == (2, "error: cannot write to standard output: Bad file descriptor\n")
    saved_again = store.load(tmp_path / "run.json")
    for host in saved_again.snapshot.hosts:  # opening a run of the first release reads each host's network from its log
        assert [graph.network for graph in host.graphs] == ["IB"]
        host.graphs = []
    assert saved_again == store.load(READY)


@pytest.mark.parametrize(
    ("arguments", "redirection", "status"),
    [
        (f"env {READY} --json", "2>&-", 0),
        (f"env {READY} --json", "2>/dev/full", 2),
        (f"cluster {READY} --json", "2>/dev/full", 0),  # it has nothing to write there
        ("cluster missing.yaml", "2>&-", 2),
        ("cluster missing.yaml", "2>/dev/full", 2),
        ("cluster --no-such-option", "2>/dev/full", 2),
        (f"cluster {READY}", "<&- >&- 2>&-", 2),
    ],
)
def test_standard_error_that_cannot_be_written_never_spills_into_the_output(arguments, redirection, status):
    result = redirected(arguments, redirection)
    assert result.returncode == status
    assert json.loads(result.stdout) if "--json" in arguments else result.stdout == ""


def test_a_closed_pipe_on_standard_error_is_no_verdict(closed_pipe):
    assert subprocess.run([INSPECT, "env", READY], stdout=subprocess.DEVNULL, stderr=closed_pipe).returncode == 141


def test_a_non_blocking_pipe_gets_the_whole_output():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    subprocess.run(["head", "-c", "60000", "/dev/zero"], stdout=writing, check=True)  # nearly full
    with subprocess.Popen([INSPECT, "schema", "report"], stdout=writing) as process, open(reading, "rb") as pipe:
        os.close(writing)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(3)
        schema = json.loads(pipe.read()[60000:])
    assert process.returncode == 0 and "$defs" in schema


def test_completion_that_cannot_be_installed_is_bad_input():
    result = inspect("--install-completion", "bash", env=os.environ | {"HOME": "/dev/null"})
    assert result.returncode == 2 and result.stderr.startswith("error: cannot install the completion")


@pytest.mark.parametrize("redact", [[], ["--redact"]])
def test_a_value_that_is_not_utf8_is_saved_and_reported_in_every_form(redact, tmp_path):
    run, page, junit = tmp_path / "run.json", tmp_path / "page.html", tmp_path / "junit.xml"
    files = "--save", run, "--html", page, "--junit", junit
    result = in_process("cluster", READY, "-e", f"NCCL_DEBUG_FILE={NOT_UTF8}", "--json", *files, *redact)
    assert json.loads(result.stdout)["settings"][0]["values"]["NCCL_DEBUG_FILE"] == "a?"
    assert store.load(run).snapshot.hosts[0].env["NCCL_DEBUG_FILE"].value == "a?"
    assert "NCCL_DEBUG_FILE=&#39;a?&#39;" in page.read_text() and "<testsuite" in junit.read_text()
