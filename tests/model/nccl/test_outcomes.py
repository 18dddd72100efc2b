"""The model against what the real NCCL did on each named scenario."""

import pytest

from inspector.model.fabric.paths import PathStatus
from inspector.model.fabric.segments import Fabric
from inspector.model.nccl.prediction import Model
from tests import lab
from tests.support import facts

STEP_OPERATIONS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "broadcast": "broadcast",
    "sendnext": "send_recv_neighbours",
    "sendprevious": "send_recv_neighbours",
    "alltoall": "all_to_all",
}
VERDICTS_OF_ERRNO = {
    110: {PathStatus.NO_CABLE, PathStatus.WRONG_PORT},
    101: {PathStatus.NO_ROUTE},
    61: {PathStatus.EMPTY_GID},
    22: {PathStatus.EMPTY_GID, PathStatus.ADDRESS_FAMILY},
}
CASES = [(name, version) for name in lab.names() for version in lab.load(name).expected]


@pytest.mark.parametrize(("name", "version"), CASES)
def test_the_prediction_agrees(name, version):
    scenario = lab.load(name, {"nccl": version})
    real, prediction = scenario.expected[version], Model(Fabric(facts.snapshot(scenario))).predict()
    steps = {step: STEP_OPERATIONS[step.partition(":")[0]] for step in scenario.settings["steps"]}
    stop = (real.stopped_at or "").split()[:1]

    if real.doubts or stop == ["init"]:
        assert set(prediction.operations.values()) == {"fails"}
    elif real.result == "failed":
        assert prediction.operations[steps[stop[0]]] == "fails"
        # An empty GID matches no subnet, so what times out is the default device's other port.
        verdicts = {pair.verdict for use in prediction.uses(steps[stop[0]]) for pair in use.hop.queue_pairs}
        assert all(verdicts & VERDICTS_OF_ERRNO[errno] for errno in real.errnos)
    else:
        assert all(use.status == "connects" for use in prediction.init_uses)
        for operation in steps.values():
            # The one scenario with only large all-reduces never reaches the Tree that fails.
            uses = [use for use in prediction.uses(operation) if name != "ring4-sar-large" or use.pattern == "ring"]
            assert prediction.operations[operation] == "tcp" or {use.status for use in uses} == {"connects"}
        assert ("tcp" in prediction.operations.values()) == name.endswith("hca-typo")

    if "NCCL_DEBUG_SUBSYS" in scenario.settings["env"] and len(set(prediction.versions.values())) == 1:
        predicted = prediction.overrides(tuple(steps.values()))[scenario.ranks[0].name]
        seen = set(map(tuple, real.overrides))
        assert seen == predicted if real.result == "ok" else seen <= predicted
