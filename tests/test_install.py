"""The built package works away from the checkout."""

import subprocess
import sys
import sysconfig

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.lab


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_demo(source, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    target = f"git+file://{ROOT}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", target, cwd=tmp_path)
    imported = run("venv/bin/python", "-c", "import inspector; print(inspector.__file__)", cwd=tmp_path)
    assert imported.startswith(str(tmp_path)) and sysconfig.get_path("purelib") not in imported
    assert "subnet-routing-off" in run("venv/bin/inspect", "demo", "--save", "run.json", cwd=tmp_path)
    assert "## Fix" in run("venv/bin/nccl-inspect", "explain", "rank-order", cwd=tmp_path)
    assert "NCCL_ALGO=Ring" in run("venv/bin/inspect", "env", "run.json", cwd=tmp_path)
    probed = subprocess.run(
        ["venv/bin/inspect", "cluster", "--hosts", "localhost", "--no-run"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "Ranks, as predicted" in probed.stdout and "could not be" not in probed.stdout.replace(
        "GPUs could not be", ""
    )
