"""What the product must say about each job of torch_job.py, whether it has just run or was recorded."""

import json
from typing import NamedTuple

from tests.support.command import in_process


class JobAnswer(NamedTuple):
    fault: str
    command: str
    inputs: str  # of the job's folder
    verdict: str
    errors: dict[str, list[int]]  # the ranks at fault, by code

    def __str__(self):
        return f"{self.fault}-{self.command}-{self.inputs.replace(' ', '+')}"


JOB_ANSWERS = [
    JobAnswer("none", "logs", "job.log nccl", "ready", {}),
    JobAnswer("duplicate-gpu", "logs", "job.log nccl", "not-ready", {"step-failed": [0, 1, 2]}),
    JobAnswer("out-of-memory", "logs", "job.log nccl", "not-ready", {"step-failed": [1]}),
    JobAnswer("absent", "hang", "dumps", "not-ready", {"rank-diverged": [1]}),
    JobAnswer("absent", "hang", "job.log", "not-ready", {"rank-diverged": [1]}),
    JobAnswer("absent", "hang", "nccl", "not-ready", {"rank-diverged": [1]}),
    JobAnswer("operation", "hang", "dumps", "not-ready", {"rank-diverged": [1]}),
    JobAnswer("operation", "hang", "nccl", "not-ready", {"rank-diverged": [1]}),
]


def check_job(folder, answer):
    paths = [folder / answer.fault / name for name in answer.inputs.split()]
    report = json.loads(in_process(answer.command, *paths, "--json").stdout)
    errors = {finding["code"]: finding["ranks"] for finding in report["findings"] if finding["severity"] == "error"}
    assert (report["verdict"], errors) == (answer.verdict, answer.errors)
