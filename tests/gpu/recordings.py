"""Redacted runs from real GPUs. The `gpu` tier leaves one, and every later test run replays those that were kept."""

import json
import re
from pathlib import Path

from inspector.facts import store
from inspector.facts.run import STEPS
from tests.support.command import found, in_process

FOLDER = Path(__file__).with_name("recorded")


def path_for(gpu_name, nccl_version):
    return FOLDER / f"{re.sub('[^a-z0-9]+', '-', gpu_name.lower())}-nccl-{nccl_version}.json.gz"


def check(path):
    """Assert that a run of healthy hosts is redacted, and is still judged ready."""
    assert store.load(path).redacted
    report = json.loads(in_process("cluster", path, "--json").stdout)
    assert (report["verdict"], report["live_run"], found(report), report["differences"]) == ("ready", "done", {}, [])
    assert {rank["steps"][step] for rank in report["ranks"] for step in STEPS} == {"ok"}
