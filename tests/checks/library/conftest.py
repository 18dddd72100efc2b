import json
import os

import pytest
import yaml

from tests.support.command import inspect


@pytest.fixture
def verify(tmp_path):
    """Runs the command on this machine with these inventory keys, and gives its status and report."""

    def run(*arguments, as_json=True, **keys):
        (tmp_path / "hosts.yaml").write_text(
            yaml.safe_dump(json.loads(json.dumps({"hosts": ["localhost"], **keys}, default=str)))
        )
        clean = {"PATH": os.defpath, "HOME": str(tmp_path), "LANG": "C.UTF-8"}
        result = inspect("verify", tmp_path / "hosts.yaml", *arguments, *["--json"] * as_json, env=clean)
        return result.returncode, json.loads(result.stdout) if as_json else result.stdout

    return run
