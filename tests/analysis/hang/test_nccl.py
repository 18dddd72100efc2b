"""The real NCCL's COLL lines and RAS service, on simulated hosts."""

import json
import os
import select
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.lab import Lab, load
from tests.support.constructed_dumps import blame, report

pytestmark = pytest.mark.lab

REDUCE = "allreduce:1024"
OTHER_VERSIONS = [pytest.param(version, marks=pytest.mark.slow) for version in ("2.27.7", "2.32.7")]


class Job:
    def __init__(self, lab, env):
        self.logs, meeting = (Path(tempfile.mkdtemp(dir=lab.directory)) for _ in range(2))
        logging = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,COLL", "NCCL_DEBUG_FILE": f"{self.logs}/%h.%p.log"}
        script, size = Path(__file__).with_name("nccl_job.py"), len(lab.scenario.ranks)
        self.ranks = [
            lab.popen(
                ["python3", "-B", script, str(rank), str(size), meeting],
                host=host.name,
                env=host.env | logging | env,
                stdin=subprocess.PIPE,
            )
            for rank, host in enumerate(lab.scenario.ranks)
        ]

    def tell(self, usual, stray=None, wait=True):
        """Rank 2 gets the `stray` words, if there are any."""
        for number, rank in enumerate(self.ranks):
            print(stray if number == 2 and stray is not None else usual, file=rank.stdin, flush=True)
        for rank in self.ranks if wait else ():
            assert select.select([rank.stderr], [], [], 90)[0], "a rank is stuck"
            assert rank.stderr.readline() == "done\n"


def resume(rank):
    """nsenter stops when its program does, and passes the signal on."""
    if rank.poll() is None:
        os.kill(rank.pid, signal.SIGCONT)


@contextmanager
def running(lab, env=None):
    job = Job(lab, env or {})
    try:
        job.tell(f"init allgather:1024 {REDUCE}")  # connects Ring and Tree, which a rank could not do alone
        yield job
    finally:
        for rank in job.ranks:
            rank.send_signal(signal.SIGKILL)
            resume(rank)
            rank.wait(60)


def ask(lab, *options):
    result = lab.inspect("hang", lab.hosts_yaml, "--json", *options)
    return result.returncode, json.loads(result.stdout)


def culprit(status, data):
    (finding,) = data["findings"]
    assert (status, finding["code"]) == (1, "rank-diverged")
    return data["kind"], finding["ranks"], finding["hosts"]


@pytest.fixture(scope="module")
def lab():
    with Lab("switch4") as lab:
        yield lab


@pytest.mark.parametrize(
    ("kind", "usual", "stray"),
    [
        ("other-root", "root:0", "root:1"),
        ("other-operation", "allgather:1024", "reducescatter:1024"),
        ("other-shape", REDUCE, "allreduce:2048"),
        ("extra-iteration", "", REDUCE),
        ("unmatched-send-recv", f"sendnext:1024 {REDUCE}", "sendnext:1024 Send:3"),
    ],
)
def test_coll_lines(lab, kind, usual, stray):
    with running(lab) as job:
        job.tell(usual, stray)
        result = report(job.logs)
    assert (blame(result), result.findings[0].hosts) == ((kind, [2]), ["host-2"])


@pytest.mark.parametrize("version", ["2.28.9", "2.30.7", *OTHER_VERSIONS])
def test_a_rank_one_collective_behind_and_then_a_stopped_one(version):
    with Lab(load("switch4", {"nccl": version})) as lab, running(lab) as job:
        job.tell(REDUCE, "")
        status, data = ask(lab)
        assert culprit(status, data) == ("never-arrived", [2], ["host-2"])
        first, as_text = data["first_divergent"], version == "2.27.7"  # which leaves out the all-gather
        assert (first["sequence"], first["operation"]) == (2 if as_text else 3, "all_reduce")
        assert ("counting only" in first["group"]) == as_text
        assert blame(report(job.logs)) == ("never-arrived", [2])

        job.tell("", REDUCE)
        job.ranks[1].send_signal(signal.SIGSTOP)
        status, data = ask(lab)
        assert culprit(status, data) == ("never-arrived", [1], ["host-1"])
        assert [gap["hosts"] for gap in data["unknown"] if "gives no answer" in gap["reason"]] == [["host-1"]]

        resume(job.ranks[1])
        job.tell(REDUCE)  # the questions did the job no harm


def test_ras_on_another_port_tells_idle_from_running_from_diverged(lab):
    address = "127.0.0.1:29000"
    with running(lab, {"NCCL_RAS_ADDR": address}) as job:
        status, data = ask(lab)
        assert (status, len(data["unknown"][0]["hosts"])) == (3, 4)
        assert "nothing listens" in data["unknown"][0]["reason"]

        job.tell(REDUCE, "root:0")
        assert culprit(*ask(lab, "-e", f"NCCL_RAS_ADDR={address}")) == ("other-operation", [2], ["host-2"])

    with running(lab) as job:
        status, data = ask(lab)
        assert (status, data["findings"], len(data["ranks"])) == (3, [], 4)
        job.tell(f"{REDUCE} pause:0.2 " * 300, wait=False)
        assert ask(lab)[0] == 0


@pytest.mark.slow
def test_ras_names_a_rank_that_closed_its_communicator(lab):
    with running(lab) as job:
        job.tell(REDUCE, "abort")
        assert culprit(*ask(lab))[1:] == ([2], ["host-2"])
