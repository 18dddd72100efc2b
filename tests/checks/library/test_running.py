"""--running, on real processes of this machine."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest

from inspector.collect.endpoint import base_url
from inspector.errors import InputError
from tests.checks.library.builds import compile_library, nccl
from tests.support.command import found, only
from tests.support.constructed_logs import SPARK_PORTS, Process, lines_of
from tests.support.servers import server

pytestmark = pytest.mark.lab

JOB = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[2:]]; print(flush=True); sys.stdin.read()"
# As setproctitle does: the title is written over the command line and the first environment.
RETITLED = """
import ctypes, os, sys
if os.fork():
    os.wait()
else:
    ctypes.CDLL(sys.argv[2])
    first, _, _, last = map(int, open("/proc/self/stat").read().split()[47:51])
    ctypes.memmove(first, b"Engine::Worker".ljust(last - first, b"\\0"), last - first)
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def name():
    return f"job-{uuid.uuid4().hex}"


@pytest.fixture
def start(name):
    with ExitStack() as stack:

        def start(*libraries, code=JOB, title=name, **env):
            command = [sys.executable, "-S", "-c", code, title, *libraries]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, env={"PATH": os.defpath, **env}, **pipes))
            assert process.stdout.readline()
            return process

        yield start


def test_the_matching_process_is_read_and_no_token_is(verify, start, name, tmp_path):
    own, plugin = nccl(tmp_path, "2.30.7"), compile_library(tmp_path / "libnccl-net.so", "int plugin;")
    process = start(
        own, plugin, title=f"{name} --api-key hunter2", NCCL_ALGO="Ring", HF_TOKEN="hunter2", OTHER="hunter2"
    )
    start(nccl(tmp_path / "other", "2.28.9"), title="another job")
    status, report = verify("--running", name, "--save", tmp_path / "run.json")
    (row,) = report["processes"]
    assert (status, row["pid"], row["settings"]) == (0, process.pid, {"NCCL_ALGO": "Ring"})
    assert [(library["nccl_path"], library["nccl_version"]) for library in row["libraries"]] == [(str(own), "2.30.7")]
    assert "hunter2" not in json.dumps(report) + (tmp_path / "run.json").read_text()


@pytest.mark.parametrize("change", ["deleted", "replaced", "relinked"])
def test_an_upgrade_under_a_running_job_is_found(verify, start, name, tmp_path, change):
    old = nccl(tmp_path, "2.28.9", file="libnccl.so.2.28.9")
    (link := tmp_path / "libnccl.so.2").symlink_to(old.name)
    start(link)
    new = nccl(tmp_path, "2.30.7", file="libnccl.so.2.30.7")
    if change == "relinked":
        link.unlink()
        link.symlink_to(new.name)
    else:
        old.unlink() if change == "deleted" else new.rename(old)
    status, report = verify("--running", name)
    assert status == 1 and "Restart" in only(report, "nccl-shadowed")["fix"]
    assert "2.30.7" not in report["nccl_versions"]
    assert report["processes"][0]["libraries"][0]["state"] == ("deleted" if change == "deleted" else "replaced")


def test_versions_and_settings_are_compared_across_processes(verify, start, name, tmp_path):
    new, old = nccl(tmp_path / "new", "2.30.7"), nccl(tmp_path / "old", "2.28.9")
    start(new, NCCL_ALGO="Ring", NCCL_IB_HCA="a")
    start(new, NCCL_ALGO="ring", NCCL_IB_HCA="b")
    odd = start(old)
    status, report = verify("--running", name, "--require", ">=2.30")
    assert (status, set(found(report))) == (1, {"nccl-version-mismatch", "nccl-version-required", "setting-mismatch"})
    assert f"localhost pid {odd.pid}: NCCL_ALGO is not set" in only(report, "setting-mismatch")["evidence"]


@pytest.mark.parametrize(("variable", "status"), [("LD_PRELOAD", 0), ("VLLM_NCCL_SO_PATH", 1)])
def test_two_copies_are_a_fault_only_when_both_get_calls(verify, start, name, tmp_path, variable, status):
    new, old = nccl(tmp_path / "new", "2.30.7"), nccl(tmp_path / "old", "2.28.9")
    start(old, new, **{variable: str(new)})
    result, report = verify("--running", name)
    assert (result, report["nccl_versions"]) == (status, ["2.30.7"])
    assert only(report, "nccl-shadowed")["severity"] == ("error" if status else "warning")


def test_a_worker_with_a_title_of_its_own_is_found_with_its_parents_settings(verify, start, name, tmp_path):
    start(nccl(tmp_path, "2.30.7"), code=RETITLED, NCCL_ALGO="Ring")
    status, text = verify("--running", name, env={"NCCL_ALGO": "Ring", "NCCL_IB_MERGE_NICS": "0"}, as_json=False)
    assert status == 0 and "\n  NCCL_ALGO=Ring\n" in text and "NCCL_IB_MERGE_NICS=0, but" in text


def test_no_job_is_not_ready(verify, name):
    status, report = verify("--running", name)
    assert status == 3 and "no process that matches" in report["unknown"][0]["reason"]


@pytest.mark.parametrize("file", ["libnccl.so.2", "libnccl-local.so.2.27.3", "patched.so"])
def test_a_preload_serves_under_any_name_and_through_a_link(verify, start, name, tmp_path, file):
    nccl(tmp_path / "own", "2.27.3", file=file)
    (tmp_path / "link").symlink_to("own")
    start(nccl(tmp_path / "wheel", "2.28.9"), LD_PRELOAD=str(tmp_path / "link" / file))
    status, report = verify("--running", name)
    assert (status, report["nccl_versions"]) == (0, ["2.27.3"])


def test_a_launcher_need_not_have_its_workers_settings(verify, start, name, tmp_path):
    worker = f"[sys.executable, '-S', '-c', {JOB!r}, *sys.argv[1:]], env={{'NCCL_ALGO': 'Ring'}}"
    start(
        nccl(tmp_path, "2.30.7"),
        code=f"import ctypes, subprocess, sys; ctypes.CDLL(sys.argv[2]); subprocess.run({worker})",
    )
    status, report = verify("--running", name)
    assert (status, len(report["processes"]), report["findings"]) == (0, 2, [])


def test_a_shells_settings_do_not_pass_for_a_workers(verify, start, name, tmp_path):
    (tmp_path / "worker.py").write_text(RETITLED.replace("os.fork()", "False"))
    shell = (
        f"['sh', '-c', 'NCCL_IB_DISABLE=1 \"$@\"; true', 'sh', sys.executable, '{tmp_path}/worker.py', *sys.argv[1:]]"
    )
    start(nccl(tmp_path, "2.30.7"), code=f"import os, sys; os.execv('/bin/sh', {shell})")
    status, report = verify("--running", name)
    assert status == 3 and "SPT_NOENV" in report["unknown"][0]["reason"]


@pytest.mark.parametrize("variable", ["TF_NCCL_LIB", "VLLM_NCCL_SO_PATH"])
def test_a_variable_that_the_job_ignores_is_an_error(verify, start, name, tmp_path, variable):
    new, old = nccl(tmp_path / "new", "2.30.7"), nccl(tmp_path / "old", "2.28.9")
    start(old, **{variable: str(new)})
    status, report = verify("--running", name)
    assert status == 1 and variable in only(report, "nccl-shadowed")["message"]
    assert verify("--running", name, "--engine", "sglang")[0] == 0


def test_a_variable_that_the_job_follows_is_no_error(verify, start, name, tmp_path):
    new = str(nccl(tmp_path, "2.30.7"))
    start(new, TF_NCCL_LIB=new, VLLM_NCCL_SO_PATH=new)
    assert verify("--running", name)[0] == 0


@pytest.mark.parametrize(
    ("behaviour", "status"),
    [("serves", 0), ("only-chats", 0), ("hangs", 1), ("fails", 1), ("aborts", 1), ("wants-key", 3), ("redirects", 3)],
)
def test_a_request_shows_whether_every_rank_is_alive(verify, start, name, tmp_path, behaviour, status):
    start(nccl(tmp_path, "2.30.7"))
    with server(behaviour) as url:
        result, report = verify("--running", name, "--endpoint", f"{url}/health", "--timeout", 4)
    assert (result, list(found(report))) == (status, ["request-failed"] if status == 1 else [])
    assert (report["request"]["tokens"] == 2) == (status == 0)


def test_one_command_gives_what_a_maintainer_asks_for(verify, start, name, tmp_path):
    start(nccl(tmp_path, "2.30.7"))
    ranks = [Process(rank, 2, f"octopus{rank}", version="2.30.7").init(ports=SPARK_PORTS) for rank in range(2)]
    (tmp_path / "job.log").write_text("\n".join(lines_of(ranks)))
    with server("serves") as url:
        options = ["--endpoint", url, "--log", tmp_path / "job.log", "--markdown", "--redact"]
        status, text = verify("--running", name, *options, as_json=False)
    assert status == 0 and "octopus" not in text
    assert all(words in text for words in ("2.30.7", "Rank 1 on", "NET/IB", "finished a request: 2 tokens"))


@pytest.mark.parametrize("url", ["ftp://a", "http://", "http://u:hunter2@a", "http://a:99999", "a b", "http://[::1"])
def test_an_endpoint_that_is_no_address_is_refused(url):
    with pytest.raises(InputError, match="--endpoint") as error:
        base_url(url)
    assert "hunter2" not in str(error.value)
