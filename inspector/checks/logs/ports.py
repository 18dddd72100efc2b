"""The RDMA ports that a logged process was given."""

import re
from collections.abc import Iterable

from inspector.analysis.logs import events
from inspector.analysis.logs.job import Job, Line, Process

# A DGX Spark's cable is two devices, one in each PCI domain.
FIRST_HALF, SECOND_HALF = re.compile(r"rocep1s0f\d"), re.compile(r"roceP2p1s0f\d")


def device_lines(processes: Iterable[Process]) -> list[Line]:
    return [(process, line) for process in processes for line in process.log.of(events.Devices).values()]


def runs_on_spark(job: Job, process: Process) -> bool:
    return job.on_sparks or any(map(FIRST_HALF.fullmatch, process.log.devices.values()))
