"""Advice suits the hosts that get it. All facts, measurements and logs are constructed."""

import pytest

from inspector.facts.run import STEPS, LiveRun, RankRun
from inspector.facts.snapshot import Unreached, Verbs
from tests.checks.catalogue import faults
from tests.checks.catalogue import scenes as s
from tests.checks.catalogue.failures import NO_MEMORY
from tests.checks.catalogue.scenes import failing, host_has, measured, sparks
from tests.support.constructed_logs import SPARK_PORTS


def gpus_are(name):
    return s.having(lambda host: host.gpus, None, {"name": name})


def registration_fails():
    log = [f"host:1:2 [0] ibvwrap.cc:9 NCCL WARN {NO_MEMORY}"]
    steps = dict.fromkeys(STEPS, "skipped") | {"init": "failed"}
    return LiveRun([RankRun(rank, f"host-{rank}", 0, steps, log=log) for rank in range(2)])


# Each takes the change that says which GPUs the hosts have.
SCENES = {
    "no device": lambda gpus: sparks("pair", gpus, host_has(1, devices=[], verbs=Verbs([]))),
    "a port is down": lambda gpus: sparks("ring4-sar-ring-cable-out", gpus),
    "registration in the run": lambda gpus: sparks("pair", gpus, live=registration_fails()),
    "registration in a link test": lambda gpus: measured(gpus, faults.writes_end("failed", "pyverbs", "open", "")),
    "a slow link": lambda gpus: measured(gpus, s.speed(13.0)),
    "a slow benchmark": lambda gpus: faults.timed(gpus, bus=lambda *_: 2e9, hop=lambda *_: 2e9),
}


def speaks_of_sparks(scene):
    findings = scene()
    assert findings
    return any("Spark" in finding.message + finding.fix for finding in findings)


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_only_sparks_get_advice_for_sparks(scene):
    assert [speaks_of_sparks(scene(gpus_are(name))) for name in ("NVIDIA GB10", "NVIDIA L40S")] == [True, False]


def test_a_log_of_other_devices_gets_none():
    assert [speaks_of_sparks(failing(NO_MEMORY, ports=ports)) for ports in (SPARK_PORTS, ["mlx5_0"])] == [True, False]


def test_copying_an_image_needs_no_ssh():
    _, scene, _ = faults.FAULTS["one tag is two images"]
    (fix,) = [finding.fix for finding in scene() if finding.code == "image-mismatch"]
    assert fix.splitlines()[1:] == [
        "  docker save -o image.tar job  # on host-0",
        "  docker load -i image.tar  # on host-3",
    ]


def test_hosts_that_fail_alike_are_named_in_the_fix():
    refused = Unreached("the connection was refused", "Start sshd on HOST.")
    (finding,) = sparks("ring3", s.having(lambda host: [host], None, {"facts": refused}))()
    assert finding.fix == "Start sshd on host-0.\nDo the same for host-1 and host-2."
