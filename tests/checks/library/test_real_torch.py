"""PyTorch's CUDA wheel, which imports without a GPU. It is a download of gigabytes."""

import shutil
import subprocess
import sys

import pytest

from tests.checks.library.test_loaders import exported, versions
from tests.lab import library
from tests.support.command import only

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", "torch==2.14.1"], check=True)
    yield folder / "bin/python"
    shutil.rmtree(folder)


def test_the_wheels_copy_wins_over_the_library_path_and_both_fixes_work(verify, python):
    def check(env):
        return verify("--timeout", "100", python=python, env=env)

    status, report = check({"LD_PRELOAD": library("2.28.9")})
    assert status == 1 and "newer NCCL" in only(report, "nccl-unloadable")["fix"]

    env = {"LD_LIBRARY_PATH": str(library("2.32.7").parent)}
    status, report = check(env)
    assert (status, versions(report)) == (1, {"torch": "2.30.7", "name": "2.32.7"})
    assert report["ranks"][0]["nccl_path"].startswith(str(python.parents[1]))
    finding = only(report, "nccl-shadowed")

    status, report = check(exported(finding, **env))
    assert (status, report["nccl_versions"], only(report, "nccl-shadowed")["severity"]) == (0, ["2.32.7"], "warning")

    subprocess.run(next(line for line in finding["fix"].splitlines() if "pip install" in line), shell=True, check=True)
    status, report = check(env)
    assert (status, report["nccl_versions"], report["findings"]) == (0, ["2.32.7"], [])
