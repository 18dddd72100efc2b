"""Two hosts with eight GPUs and eight rails each: sixteen ranks of the real NCCL."""

import pytest

from tests.lab import Lab
from tests.support.command import found, in_lab, leftovers

pytestmark = [pytest.mark.lab, pytest.mark.slow]
RAILS = range(8)
SCENARIO = {
    "profile": "hgx-8",
    "nccl": "2.30.7",
    "env": {"NCCL_SOCKET_IFNAME": "eno1", "NCCL_CROSS_NIC": "0"},
    "links": [[f"host-0:{rail}", f"host-1:{rail}"] for rail in RAILS],
    "hosts": {
        f"host-{at}": {"addresses": {f"mlx5_{rail}": f"10.{rail}.0.{at + 1}/24" for rail in RAILS}} for at in range(2)
    },
}


def test_isolated_rails_carry_what_was_predicted():
    with Lab(SCENARIO) as lab:
        status, report = in_lab(lab, "cluster", "--timeout", "300", timeout=1200)
        assert not leftovers(lab)
    assert (status, report["live_run"], found(report)) == (0, "done", {})
    assert [rank["host"] for rank in report["ranks"]] == ["host-0"] * 8 + ["host-1"] * 8
    assert {result for rank in report["ranks"] for result in rank["steps"].values()} == {"ok"}
    assert report["topology"]["kind"] in ("pair", "rails") and "fails" not in report["operations"].values()
