"""The results of one host's link tests."""

from typing import Literal

from msgspec import Struct, field

Stage = Literal["open", "connect", "write", "compare"]


class Side(Struct, frozen=True):
    """A port, with the GID index that it was tested with."""

    host: str
    device: str
    port: int
    gid_index: int


class PathMtu(Struct):
    """Datagrams that may not be fragmented, from one of this host's netdevs to a peer's."""

    netdev: str
    host: str
    host_netdev: str
    largest: int  # the largest IP packet that arrived; 0 if none did
    arrived_on: str | None = None
    answers_arp: bool | None = None  # asked only where nothing arrived; over IPv6 it is neighbour discovery


class Write(Struct):
    """An RDMA write in each direction over one queue pair."""

    outcome: Literal["ok", "failed", "not-done"]
    tool: Literal["pyverbs", "perftest"] | None = None  # only pyverbs compares the bytes
    stage: Stage | None = None  # at which it stopped
    detail: str = ""
    errno: int | None = None


class Speed(Struct):
    out: float | None = None  # Gb/s, from the first side to the second
    back: float | None = None
    latency: float | None = None  # microseconds, one way
    stalled: bool = False  # perftest connected, and its writes failed
    detail: str = ""  # why a figure is missing

    @property
    def slower(self) -> float | None:
        """Return the speed of the slower direction, or None if neither was measured."""
        return min((speed for speed in (self.out, self.back) if speed is not None), default=None)


class LinkTest(Struct):
    first: Side
    second: Side
    write: Write
    speed: Speed | None = None  # None if it was not asked for, or the write failed


class Pcie(Struct):
    speed: str | None = None
    width: int | None = None


class PortReading(Struct):
    device: str
    port: int
    slot: Pcie  # the most that the device's slot can do
    trained: Pcie
    moved: dict[str, int] = {}  # the error and flap counters that rose during the tests


class LinkTests(Struct):
    """All that the link tests measured on one host."""

    listen_error: str = field(default="", name="deaf")  # why it could not listen for beacons
    mtus: list[PathMtu] = []
    dials: dict[str, dict[str, str]] = {}  # by host and address: why TCP did not connect, or "" if it did
    busy: list[str] = []  # why the RDMA tests were not run on it
    tests: list[LinkTest] = []  # of the links whose first side is here
    ports: list[PortReading] = []
